"""`nodeglass submit`, with the API behind it and no network between."""

import contextlib
import http.server
import json
import re
import threading
import time

import httpx
import pytest
from django.core.management import CommandError
from django.core.management.base import OutputWrapper
from django.test import Client

from launcher.models import Run, Sweep
from launcher.results import baselines
from portal.client.session import Session
from queues.jobs import will_run
from queues.scheduler.submissions import Outcome, SubmitResult, WillRunRecord

SWEEP = "template: custom\nrepeats: 3\nparameters:\n  time: 1:30:00\n  cpus_per_task: [1, 2]\n"


@pytest.fixture
def submit(api, slurm, collect, command, tmp_path, monkeypatch, tick, end):
    def forward(_, request):
        headers = {
            k: v for k, v in request.headers.items() if not k.startswith(("content", "accept"))
        }
        kind, path = request.headers.get("content-type"), request.url.raw_path.decode()
        answer = Client().generic(request.method, path, request.read(), kind, headers=headers)
        if request.method == "POST" and submitting.lost_answers:
            submitting.lost_answers -= 1
            raise httpx.ReadTimeout("timed out")
        return httpx.Response(answer.status_code, content=answer.content)

    def send_tests():
        for test in will_run.unsent():
            will_run.send(test)

    def submitting(text, *arguments, log="answer: 100", state="COMPLETED"):
        monkeypatch.setattr(time, "sleep", lambda _: (end(log, state), tick(), send_tests()))
        (file := tmp_path / "sweep.yaml").write_bytes(
            text.encode() if isinstance(text, str) else text
        )
        return command("submit", file, *arguments)

    slurm.add_node("n1")
    collect()
    submitting.lost_answers = 0
    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", forward)
    monkeypatch.setenv("NODEGLASS_URL", "http://localhost/")
    monkeypatch.setenv("NODEGLASS_TOKEN", f"{api.secret}\r\n")
    return submitting


def test_it_waits_and_prints_each_points_figures(submit):
    said = submit(SWEEP, "--wait")
    assert "[6/6] 6 succeeded" in said
    assert "cpus per task 2 3 succeeded 100" in " ".join(said.split())
    assert "Configurations without a baseline: 2" in said
    assert Run.objects.first().values["time"] == 5400


def test_a_failure_is_exit_status_3(submit):
    with pytest.raises(CommandError, match="did not succeed: 6 of 6") as failure:
        submit(SWEEP, "--wait", log="CUDA out of memory", state="FAILED")
    assert failure.value.returncode == 3


def test_a_sweep_that_pauses_itself_is_not_waited_for(submit, slurm):
    slurm.receipts = [(SubmitResult(outcome=Outcome.REJECTED, message="no"), False)] * 20
    with pytest.raises(CommandError, match="paused itself") as failure:
        submit("template: custom\nrepeats: 20\n", "--wait")
    assert failure.value.returncode == 3


def test_a_regression_is_exit_status_4(submit, owner):
    submit(SWEEP, "--wait")
    baselines.pin(owner, Sweep.objects.get())
    report = json.loads(submit(SWEEP, "--wait", "--json", log="answer: 99").splitlines()[-1])
    assert [one["change"]["share"] for one in report["results"]] == [-0.01, -0.01]
    with pytest.raises(CommandError, match="regressed: 2 of 2") as failure:
        submit(SWEEP, "--wait", log="answer: 80")
    assert failure.value.returncode == 4


def test_a_point_without_a_baseline_is_told_of_with_the_reason(submit, owner):
    submit("template: custom\nparameters: {memory: [1G, 2G]}\n", "--wait")
    baselines.pin(owner, Sweep.objects.get())
    said = submit("template: custom\nparameters: {memory: 4G}\n", "--wait", log="answer: 1")
    assert "Configurations without a baseline: 1." in said
    assert "differs in Memory per node (1 GiB there, 4 GiB here)." in said


def test_a_lost_answer_or_the_same_key_submits_nothing_twice(submit):
    submit.lost_answers = 1
    assert "Trying again" in submit(SWEEP)
    for _ in range(2):
        submit(SWEEP, "--key", "build é")
    assert Sweep.objects.count() == 2


def test_a_dry_run_submits_nothing(submit):
    assert "Runs: 6, of at most 0.0 GPU-hours and 13.5 CPU-hours" in submit(SWEEP, "--dry-run")
    assert not Sweep.objects.exists()


def test_files_beside_it_reach_the_job(submit, slurm, tmp_path):
    (tmp_path / "run.sh").write_bytes(b"echo one\r\n")
    (tmp_path / "work/src").mkdir(parents=True)
    (tmp_path / "work/src/a.py").write_text("pass")
    parameters = "parameters:\n  commands: {file: run.sh}\n  files: {upload: work}\n"
    submit(f"template: custom\n{parameters}", "--wait")
    files = {file.path: file.data for file in slurm.submissions[0].files}
    assert (files["nodeglass-run.sh"], files["src/a.py"]) == (b"echo one\n", b"pass")


def test_a_file_from_windows_is_the_same(submit):
    saved = SWEEP.replace("\n", "\r\n").replace("template", "Template").encode("utf-8-sig")
    assert submit(saved, "--dry-run", "--json") == submit(SWEEP, "--dry-run", "--json")


def test_a_file_in_utf_16_is_refused_with_the_cure(submit):
    with pytest.raises(CommandError, match=r"\.yaml is not text\. Save it as UTF-8"):
        submit(SWEEP.encode("utf-16"))


def test_null_is_blank_unless_it_is_in_quotes(submit):
    submit("template: custom\naccount: null\ntitle: 'null'\nparameters: {reservation: ~}")
    assert (Sweep.objects.get().title, Sweep.objects.get().typed["reservation"]) == ("null", "")


def test_a_terminal_gets_a_bar_instead_of_lines(submit, monkeypatch, capsys):
    monkeypatch.setattr(OutputWrapper, "isatty", lambda _: True)
    assert "[6/6]" not in submit(SWEEP, "--wait")
    counts = re.findall(r"(\S+) runs \|", capsys.readouterr().err)
    assert (counts[0], counts[-1]) == ("0/6", "6/6")


@pytest.mark.parametrize(
    ("text", "arguments", "words"),
    [
        ("repeats: 2", (), "names no template"),
        ("template: custom\n\tx: 1", (), "Indent with spaces"),
        ("template: custom\nnodes: 2", (), "nodes: There is no such key.* under parameters"),
        ("template: custom\nrepeats: 2\nRepeats: 3", (), "sets repeats twice"),
        ("template: custom\nparameters: {time: soon}", (), "time: "),
        ("template: custom\nparameters: {commands: {file: gone}}", (), "gone cannot be read"),
        ("template: custom\nparameters: {commands: {a: b}}", (), "commands must be a value"),
        (SWEEP, ("--url", "http://example.org"), "unencrypted"),
        (SWEEP, ("--url", "http://localhost:99999"), "must be like https"),
        (SWEEP, ("--url", "https://127.0.0.256"), "cannot be used"),
        (SWEEP, ("--url", "example.org"), "must be like https"),
        (SWEEP, ("--url", "http://localhost/elsewhere"), "not as Nodeglass does"),
    ],
)
def test_a_mistake_is_named(submit, text, arguments, words):
    with pytest.raises(CommandError, match=words) as failure:
        submit(text, *arguments)
    assert (failure.value.returncode, Sweep.objects.count()) == (1, 0)


def test_slurm_can_test_the_first_script(submit, slurm):
    slurm.will_run_answer = WillRunRecord(is_accepted=True, message="sbatch: It is free.")
    assert submit(SWEEP, "--test-only") == "sbatch: It is free.\nSlurm's test accepts it.\n"
    slurm.will_run_answer = WillRunRecord(is_accepted=False, message="sbatch: error: No.")
    with pytest.raises(CommandError, match="Slurm's test refuses it"):
        submit(SWEEP.replace("[1, 2]", "3"), "--test-only")
    assert not Sweep.objects.exists()


def test_waiting_fails_on_a_target_that_is_not_met(submit):
    submit("template: custom\ntargets: answer >= 100\n", "--wait")
    with pytest.raises(CommandError, match="did not meet their targets: 1 of 1") as raised:
        submit("template: custom\ntargets: [answer >= 1, answer > 100]\n", "--wait")
    assert raised.value.returncode == 5


def test_a_target_that_cannot_be_read_is_named_by_its_key(submit):
    with pytest.raises(CommandError, match=r"targets.*There is no metric speed"):
        submit("template: custom\ntargets: speed >= 1\n")


def test_a_check_submits_no_sweep_and_fails_on_a_problem(submit):
    log = "nodeglass: job 1 starts on n1\nnodeglass: {}\nnodeglass: done\n"
    assert "OK         It is there." in submit(
        SWEEP, "--check", log=log.format("good It is there.")
    )
    with pytest.raises(CommandError, match="problem") as raised:
        submit(SWEEP, "--check", log=log.format("bad It is missing."))
    assert raised.value.returncode == 3
    assert [sweep.is_check for sweep in Sweep.objects.all()] == [True, True]


def test_no_connection_is_used_twice_since_the_server_may_be_closing_it():
    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            body = json.dumps({"port": self.client_address[1]}).encode()
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        with contextlib.closing(Session(url, "token", pytest.fail)) as api:
            ports = {api.request("GET", "/port")["port"] for _ in range(2)}
        server.shutdown()
    assert len(ports) == 2
