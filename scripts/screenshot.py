"""Makes the manual's pictures from the demo: .venv/bin/python scripts/screenshot.py [NAME]...

It needs the test extra (scripts/install test) and Chromium, and looks best with the font Inter.
"""

import contextlib
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, expect, sync_playwright

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from tests.support.browsing import await_preview  # noqa: E402
from tests.support.instance import Instance  # noqa: E402
from tests.support.machine import eventually  # noqa: E402

DEMO = "/clusters/demo/"
SWEEP = "/benchmarks/node-check/?cpus_per_task=1,2&seconds=1&disk=32M&repeats=3&concurrency=1"
SWEEP += "&title=One core and two&figure-targets=CPU, one core >= 300 MB/s"
WIDTH, TALLEST = 1440, 1100


def job(instance: Instance, query: str, **wanted: str) -> str:
    """Returns the page of the first job whose fields match these patterns."""
    jobs = json.loads(instance.get(f"/api/v1/jobs?{query}"))["items"]
    for one in jobs:
        if all(re.search(pattern, str(one[key])) for key, pattern in wanted.items()):
            return f"{DEMO}jobs/{one['job_id']}/"
    return ""


def pages(instance: Instance) -> dict[str, tuple[str, str]]:
    """Returns each picture's page, and what the page must show before it is taken."""
    failed = eventually(lambda: job(instance, "mine=true&state=failed", gpus="^[1-9]"), 120)
    pending = job(instance, "mine=true&state=waiting", reason="QOS|Assoc")
    return {
        "map-light": (DEMO, "#outlook .lane"),
        "map-dark": (DEMO, "#outlook .lane"),
        "fit": ("/fit/?gpus=h100:4&time=2h", "main"),
        "why": (pending, "#life"),
        "failure": (failed, "#evidence"),
        "usage": (eventually(lambda: job(instance, "mine=true&state=idle"), 120), "#usage svg"),
        "submit": (f"{failed}again/", "#submit"),
        "home": ("/", "#live-table :text('GPU out of memory')"),
        "rewind": (f"{DEMO}?at=3h ago", "#sections .cell"),
        "today": ("/admin/today/", "main"),
        "maintenance": (f"{DEMO}maintenance/?nodes=h100-[01-08]&start=in 2h&duration=4h", "main"),
        "sweep-form": (SWEEP, "#submit"),
        "sweep": (SWEEP, "#submit"),
        "account": (f"{DEMO}accounts/nlp/", "main svg"),
    }


def photograph(page: Page, name: str) -> None:
    if name == "account":
        expect(page.locator("main")).not_to_contain_text("is being read", timeout=900_000)
    if name == "sweep":
        await_preview(page)
        page.locator("#submit").click()
        expect(page.locator("#sweep-state")).to_have_text("Finished", timeout=300_000)
    page.add_style_tag(content=":root { --sans: Inter, system-ui, sans-serif }")
    for path in page.locator("#facts code").all():  # The demo's home is in a temporary folder.
        path.evaluate("code => code.textContent = code.textContent.replace(/.*home/, '/home/you')")
    if name.startswith("map"):
        page.locator("#sections .cell.mine").nth(13).hover()
    part = page.locator("#usage" if name == "usage" else "body").bounding_box()
    clip = {**part, "height": min(part["height"], TALLEST)}
    page.screenshot(clip=clip, full_page=True, path=ROOT / "docs" / "pictures" / f"{name}.png")


with (
    tempfile.TemporaryDirectory() as folder,
    contextlib.closing(Instance(Path(folder))) as instance,
    sync_playwright() as playwright,
):
    instance.up("--demo")
    eventually(lambda: "My limits" in instance.get(DEMO))
    chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    browser = playwright.chromium.launch(executable_path=chromium)
    for name, (path, awaited) in pages(instance).items():
        if name in (sys.argv[1:] or [name]):
            page = browser.new_page(
                viewport={"width": WIDTH, "height": TALLEST},
                color_scheme="dark" if name.endswith("dark") else "light",
                bypass_csp=True,
            )
            page.goto(instance.link)
            page.goto(instance.url + path)
            page.locator(awaited).first.wait_for(timeout=120_000)
            photograph(page, name)
            page.close()
