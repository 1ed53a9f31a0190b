import contextlib
import json
import os
import re
import secrets
import shutil
import time
from argparse import ArgumentParser
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from django.conf import settings
from django.core.management import CommandError
from tqdm import tqdm

from portal.client import ClientError, checks, sweep_file
from portal.client.session import Session
from portal.config.site import LOOPBACK
from portal.up import locks
from queues.management.base import NodeglassCommand, printable
from queues.schema.fields import Json
from queues.units import with_unit

EVERY_S = 2
# 1 is a sweep that was not submitted or followed, and 2 is argparse's.
FAILED, REGRESSED, MISSED = 3, 4, 5
_WAIT = "exits with 3 on a failure, 4 on a regression, 5 on a missed target"
_LISTED = 20
_BAR = "{n}/{total} runs |{bar:20}| {elapsed}{postfix}"
_URL = re.compile(
    r"https?://([\w-]+(\.[\w-]+)*\.?|\[[0-9a-f:]+\])(:(?P<port>[0-9]{1,5}))?(/[\w./~-]*)?"
)


class Command(NodeglassCommand):
    help = (
        "Submit a sweep from a YAML file to a running Nodeglass. A token goes in NODEGLASS_TOKEN."
    )
    user_errors = (ClientError,)

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("file", type=Path, metavar="FILE")
        add("--url", help="by default NODEGLASS_URL, or else the `up` that runs here")
        add("--key", help="with the same key again, it follows the same sweep and submits nothing")
        add("--json", dest="as_json", action="store_true", help="a JSON object instead of text")
        either = parser.add_mutually_exclusive_group().add_argument
        either("--wait", action="store_true", help=_WAIT)
        either(
            "--dry-run",
            action="store_true",
            help="only show its configurations, cost and first script",
        )
        either("--test-only", action="store_true", help="only have Slurm test its first script")
        either("--check", action="store_true", help="only try its software, with one small job")

    def handle(self, *, file: Path, url: str | None, **how: Any) -> None:
        body, key = sweep_file.read(file), how["key"] or secrets.token_hex(16)
        with contextlib.closing(Session(*_instance(url), self.warn)) as self.api:
            self.api.request("GET", "/templates", params={"per_page": 1})
            body = sweep_file.with_files(body, file.parent, self.upload)
            if how["dry_run"]:
                self.preview(body, how["as_json"])
            elif how["test_only"]:
                self.ask_slurm(body, how["as_json"])
            elif how["check"]:
                self.check_software(body, key, how["as_json"])
            else:
                self.submit(body, key, how)

    def warn(self, text: str) -> None:
        self.stderr.write(printable(text), style_func=str)

    def upload(self, name: str, data: bytes) -> int:
        return int(self.api.request("POST", "/uploads", files={"files": (name, data)})["id"])

    def preview(self, body: Json, as_json: bool) -> None:
        plan = self.api.request("POST", "/sweeps/preview", json=body)
        if as_json:
            self.stdout.write(json.dumps(plan))
            return
        cost = f"{plan['gpu_hours']:,.1f} GPU-hours and {plan['cpu_hours']:,.1f} CPU-hours"
        refusals = [point["refusal"] for point in plan["points"] if point["refusal"]]
        self.stdout.write(f"Runs: {plan['run_count']:,}, of at most {cost}.")
        remarks = [f"Refused ({refusals.count(why)}): {why}" for why in dict.fromkeys(refusals)]
        remarks += dict.fromkeys(text for point in plan["points"] for text in point["warnings"])
        self.write(*remarks[:_LISTED], plan["obstacle"] or "", *plan["script"].splitlines())

    def ask_slurm(self, body: Json, as_json: bool) -> None:
        while not (test := self.api.request("POST", "/sweeps/test-only", json=body))["answered_at"]:
            time.sleep(EVERY_S)
        if as_json:
            self.stdout.write(json.dumps(test))
        else:
            self.write(*(test["message"] or "").splitlines())
        if test["is_accepted"] is None:
            raise CommandError("Slurm could not be asked.")
        if not test["is_accepted"]:
            raise CommandError("Slurm's test refuses it.")
        self.warn("Slurm's test accepts it.")

    def check_software(self, body: Json, key: str, as_json: bool) -> None:
        check = checks.run(self.api, body, key, self.warn)
        if as_json:
            self.stdout.write(json.dumps(check))
        else:
            self.write(*checks.lines(check))
        if check["outcome"] != "passed":
            raise CommandError(check["summary"], returncode=FAILED)
        self.warn(check["summary"])

    def submit(self, body: Json, key: str, how: dict[str, Any]) -> None:
        sweep = self.api.request(
            "POST", "/sweeps", json=body, headers={"Idempotency-Key": quote(key)}
        )
        self.warn(f"Sweep {sweep['id']}: {sweep['url']}")
        for why, count in list(sweep["refused_points"].items())[:_LISTED]:
            self.warn(f"Configurations left out ({count}): {why}")
        if not how["wait"]:
            self.stdout.write(json.dumps(sweep) if how["as_json"] else str(sweep["id"]))
            return
        sweep = self.follow(sweep)
        results = list(self.api.items(f"/sweeps/{sweep['id']}/results"))
        if how["as_json"]:
            self.stdout.write(json.dumps({**sweep, "results": results}))
        else:
            self.describe(sweep, results)
        self.check_outcome(sweep, results)

    def follow(self, sweep: Json) -> Json:
        """Polls the sweep until it ends or pauses itself. A log gets a line for each change."""
        is_shown, said = self.stderr.isatty(), ""
        width, height = shutil.get_terminal_size()  # tqdm would hide in a terminal without a size
        style: Json = {"leave": False, "ncols": width, "nrows": height, "bar_format": _BAR}
        with tqdm(total=sum(sweep["runs"].values()), disable=not is_shown, **style) as bar:
            while True:
                bar.total = sum(sweep["runs"].values())
                bar.n = bar.total - sweep["open_run_count"]
                counts = ", ".join(f"{n} {state}" for state, n in sorted(sweep["runs"].items()))
                note = sweep["waits_for"] or ("paused" if sweep["state"] == "paused" else "")
                bar.set_postfix_str(printable(status := f"{counts}; {note}".removesuffix("; ")))
                if not is_shown and said != (said := status):
                    self.warn(f"[{bar.n}/{bar.total}] {status}")
                if sweep["finished_at"] or (sweep["state"] == "paused" and sweep["message"]):
                    return sweep
                try:
                    time.sleep(EVERY_S)
                    sweep = self.api.request("GET", f"/sweeps/{sweep['id']}")
                except KeyboardInterrupt:
                    self.warn(f"The sweep goes on: {sweep['url']}")
                    raise

    def describe(self, sweep: Json, results: list[Json]) -> None:
        figures = sweep["figures"]
        shown = [key for key in figures if any(key in one["figures"] for one in results)][:4]
        rows = []
        for one in results:
            status = ", ".join(f"{n} {name}" for name, n in one["outcomes"].items())
            found = one["figures"]
            cells = (
                with_unit(found[k], figures[k]["unit"] or "") if k in found else "" for k in shown
            )
            rows.append((one["label"] or one["point"], status, *cells, _change(one, figures)))
        labels = (figures[key]["label"].upper() for key in shown)
        self.write_table(("CONFIGURATION", "RUNS", *labels, "AGAINST THE BASELINE"), rows)
        said = [
            (finding["grade"] not in ("bad", "doubtful"), one["label"], finding["text"])
            for one in results
            for finding in one.get("findings", ())
            if finding["basis"] != "none"
        ]
        said.sort(key=lambda entry: entry[0])
        for _, label, text in said[:_LISTED]:
            self.warn(f"{label}: {text}" if label else text)

    def check_outcome(self, sweep: Json, results: list[Json]) -> None:
        total = sum(sweep["runs"].values())
        if missing := total - sweep["runs"].get("succeeded", 0):
            latest = (run for run in self.api.items("/runs", sweep=sweep["id"]) if run["is_latest"])
            failed = [run for run in latest if run["state"] != "succeeded" and run["message"]]
            for run in failed[:_LISTED]:
                self.warn(f"Run {run['id']}, {run['cause'] or run['state']}: {run['message']}")
            said = f"Runs that did not succeed: {missing} of {total}. {sweep['message'] or ''}"
            raise CommandError(said.strip(), returncode=FAILED)
        changes = [one["change"] for one in results if one["change"]]
        reasons = [one.get("why_no_baseline") for one in results if not one["change"]]
        if reasons:
            self.warn(
                f"Configurations without a baseline: {len(reasons)}. Pin one on a sweep's page."
            )
        for reason in list(dict.fromkeys(filter(None, reasons)))[:_LISTED]:
            self.warn(reason)
        if missed := sum(one.get("meets_targets") is False for one in results):
            said = f"Configurations that did not meet their targets: {missed} of {len(results)}."
            raise CommandError(said, returncode=MISSED)
        if worse := sum(change["is_regression"] for change in changes):
            raise CommandError(
                f"Configurations that regressed: {worse} of {len(results)}.", returncode=REGRESSED
            )


def _change(result: Json, figures: Json) -> str:
    if not (change := result["change"]):
        return ""
    verdict = ", a regression" if change["is_regression"] else ""
    return f"{figures[change['figure']]['label']} {change['share']:+.1%}{verdict}"


def _instance(url: str | None) -> tuple[str, str]:
    """Returns the server's address and a token. A local personal instance supplies both."""
    url = (url or os.environ.get("NODEGLASS_URL", "")).strip().rstrip("/").removesuffix("/api/v1")
    token = os.environ.get("NODEGLASS_TOKEN", "").strip()
    if not url and not settings.SITE.url:
        if not (port := locks.running_port(settings.CONFIG.home)):
            raise ClientError("Nodeglass is not running here. Start `nodeglass up`, or give --url.")
        url = f"http://127.0.0.1:{port}"
        token = token or (settings.LOGIN_TOKEN if settings.PERSONAL else "")
    url = url or settings.SITE.url
    if not (parts := _URL.fullmatch(url)) or int(parts["port"] or 0) > 65535:
        raise ClientError("The address must be like https://nodeglass.example.org.")
    if url.startswith("http:") and urlsplit(url).hostname not in LOOPBACK:
        raise ClientError(f"{url} would get the token unencrypted. Use https.")
    if not re.fullmatch(r"[!-~]+", token):
        raise ClientError("Make a token on your profile page, and put it in NODEGLASS_TOKEN.")
    return url, token
