import os
import re
import subprocess
import sys
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import psutil
import pytest

from queues.backends.demo.backend import DemoBackend
from queues.scheduler.backend import BackendError
from queues.scheduler.files import FileChunk
from queues.scheduler.submissions import Outcome, StagedFile, Submission

ROOT = Path(__file__).parents[4]
LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)
PROGRAM = StagedFile(
    "check.py", (ROOT / "launcher/benchmarks/node-check/node_check.py").read_bytes()
)
SIZES = "\n".join(f"{n}={{{{ {n} }}}}" for n in ("cpus", "memory_mib", "seconds", "disk_mib"))
NODE_CHECK = f"{SIZES}\npython3 check.py $cpus $memory_mib $seconds $disk_mib"
SLEEPER = f"{SIZES}\nsleep 30 & echo $!; wait"


def submission(backend, body=NODE_CHECK, name="node-check-1", options=(), **values):
    values = {"cpus": 1, "memory_mib": 64, "seconds": 1, "disk_mib": 8} | values
    options = (
        *("partition=cpu", "account=nlp", "qos=normal", "nodes=1", "ntasks=1", "time=5"),
        *(f"cpus-per-task={values['cpus']}", f"mem={values['memory_mib']}M", *options),
    )
    header = "".join(f"#SBATCH --{option}\n" for option in options)
    body = re.sub(r"\{\{ (\w+) \}\}", lambda match: str(values[match[1]]), body)
    directory = f"{backend.describe().login_home}/runs/{name}"
    return Submission(
        name=name,
        script=f"#!/bin/bash\n{header}{body}\n",
        directory=directory,
        log_path=f"{directory}/job.log",
        files=(PROGRAM,),
    )


def until(condition):
    deadline = time.monotonic() + 30
    while not (answer := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return answer


def sighting(backend, job):
    return backend.find(job.name, since=LONG_AGO, in_accounting=True)


def outcome(backend, job):
    until(lambda: sighting(backend, job).ended_at)
    return sighting(backend, job).state, sighting(backend, job).exit_code


def log(backend, job):
    return backend.read_file(job.log_path, 10_000).text


def sleeping_process(backend, job):
    return psutil.Process(int(until(lambda: log(backend, job))))


def has_stopped(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE  # an orphan is for init to reap
    except psutil.NoSuchProcess:
        return True


def test_the_node_check_really_runs(backend):
    job = submission(backend, options=["nodelist=cpu-36"])
    receipt = backend.submit(job)
    assert receipt.outcome == Outcome.ACCEPTED
    (row,) = [each for each in backend.jobs().records if each.job_id == receipt.job_id]
    (place,) = backend.placements([row])[receipt.job_id]
    assert (row.state, row.user, place.node, place.cpus) == ("RUNNING", "you", "cpu-36", 1)
    assert outcome(backend, job) == ("COMPLETED", 0)
    assert len(re.findall(r"^\w+: [0-9.]+ [MG]B/s$", log(backend, job), re.MULTILINE)) == 5


def test_a_failure_keeps_its_exit_code(backend):
    backend.submit(job := submission(backend, f"{SIZES}\nexit 3"))
    assert outcome(backend, job) == ("FAILED", 3)


def test_a_job_starts_in_its_directory_without_our_environment(backend, monkeypatch):
    monkeypatch.setenv("SERVER_SECRET", "leaked")
    backend.submit(job := submission(backend, f'{SIZES}\necho "$PWD ${{SERVER_SECRET-clean}}"'))
    outcome(backend, job)
    assert log(backend, job) == f"{job.directory} clean\n"


def test_cancel_ends_the_processes_and_leaves_no_children(backend):
    before = set(psutil.Process().children())
    receipt = backend.submit(job := submission(backend, SLEEPER))
    process = sleeping_process(backend, job)
    assert os.getsid(process.pid) == os.getsid(0)
    assert os.getpgid(process.pid) != os.getpgid(0)
    backend.cancel(receipt.job_id, job.name)
    until(lambda: has_stopped(process) and set(psutil.Process().children()) <= before)
    assert sighting(backend, job).state == "CANCELLED"


def test_the_time_limit_ends_a_job(backend, clock):
    backend.submit(job := submission(backend, SLEEPER))
    process = sleeping_process(backend, job)
    clock.now += 310
    until(lambda: has_stopped(process))
    assert sighting(backend, job).state == "TIMEOUT"


def test_jobs_take_turns(backend):
    first = submission(backend, SLEEPER)
    second, third = (submission(backend, SIZES, f"node-check-{n}") for n in (2, 3))
    ids = [backend.submit(job).job_id for job in (first, second, third)]
    backend.cancel(ids[1], second.name)
    assert [sighting(backend, job).state for job in (first, third)] == ["RUNNING", "PENDING"]
    backend.cancel(ids[0], first.name)
    assert outcome(backend, third) == ("COMPLETED", 0)


def test_a_job_fails_and_stops_when_its_submitter_dies(backend, tmp_path, clock):
    job = submission(backend, SLEEPER)
    program = (
        "import pathlib, sys; from queues.backends.demo.backend import DemoBackend;"
        "from queues.scheduler.submissions import StagedFile, Submission;"
        f"DemoBackend(pathlib.Path({str(tmp_path)!r}), True, clock=lambda: {clock.now})"
        f".submit({job!r}); sys.stdin.read()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program], cwd=ROOT, stdin=subprocess.PIPE
    ) as owner:
        until(lambda: sighting(backend, job))
        process = sleeping_process(backend, job)
        assert sighting(backend, job).state == "RUNNING"
        owner.kill()
    assert sighting(backend, job).state == "NODE_FAIL"
    until(lambda: has_stopped(process))


def test_accounting_remembers_a_job_that_left_the_queue(backend, clock):
    backend.submit(job := submission(backend, SIZES))
    outcome(backend, job)
    clock.now += 86_400
    assert backend.find(job.name, since=LONG_AGO, in_accounting=False) is None
    assert sighting(backend, job).state == "COMPLETED"


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"name": "nccl-1"}, "only be previewed"),
        ({"cpus": 5}, "allows 4 CPUs"),
        ({"memory_mib": 2049}, "allows 2048 MiB"),
        ({"seconds": 11}, "allows 10 seconds"),
        ({"disk_mib": 513}, "allows 512 MiB"),
        ({"seconds": "many"}, "whole number"),
        ({"body": "true"}, "built-in Node check"),
        ({"options": ["gpus-per-node=1"]}, "no GPU"),
        ({"options": ["nodes=2"]}, "one node"),
        ({"options": ["time=61"]}, "Lower the time limit"),
        ({"options": ["partition=bio"]}, "Choose cpu"),
        ({"options": ["account=bio"]}, "Choose nlp"),
        ({"options": ["qos=large"]}, "Choose normal or low"),
        ({"options": ["reservation=paper-deadline"]}, "Leave it out"),
        ({"options": ["nodelist=cpu-14"]}, "another node"),
    ],
)
def test_a_refusal_says_what_to_change(backend, changes, advice):
    receipt = backend.submit(job := submission(backend, **changes))
    assert receipt.outcome == Outcome.REJECTED
    assert advice in receipt.message
    assert sighting(backend, job) is None
    assert not Path(job.directory).exists()


def test_a_site_demo_runs_nothing(tmp_path):
    backend = DemoBackend(state_dir=tmp_path, run_jobs=False)
    receipt = backend.submit(submission(backend))
    assert receipt.outcome == Outcome.REJECTED
    assert "runs no jobs" in receipt.message


def test_a_job_must_stay_under_the_demo_home(backend, tmp_path):
    job = replace(submission(backend), log_path=str(tmp_path / "elsewhere.log"))
    assert backend.submit(job).outcome == Outcome.REJECTED


def test_read_file_gives_the_end_of_a_file(backend):
    home = Path(backend.describe().login_home)
    (home / "log").write_text("0123456789")
    assert backend.read_file(str(home / "log"), 4) == FileChunk(
        data=b"6789", start=6, size_bytes=10
    )
    assert backend.read_file(str(home / "absent"), 4) is None


@pytest.mark.parametrize("path", ["../outside", "link"])
def test_read_file_stays_under_the_demo_home(backend, tmp_path, path):
    home = Path(backend.describe().login_home)
    (tmp_path / "outside").write_text("private")
    (home / "link").symlink_to(tmp_path / "outside")
    with pytest.raises(BackendError, match="only files under"):
        backend.read_file(f"{home}/{path}", 100)
