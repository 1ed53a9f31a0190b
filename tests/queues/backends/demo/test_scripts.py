import json
from types import SimpleNamespace

import pytest

from queues.backends.demo import sbatch
from queues.backends.demo.backend import DemoBackend
from queues.failures.finder import find_cause
from queues.scheduler import output_paths, states
from queues.scheduler.actions import ActionType
from queues.scheduler.backend import BackendError
from queues.scheduler.scripts import SbatchCall
from queues.scheduler.submissions import Outcome


@pytest.fixture
def demo(backend, project, clock):
    def send(*flags, sample="", body="true"):
        copy = None if sample else f"#!/bin/bash\n{body}\n".encode()
        path = f"{project}/{sample or 'own'}.sbatch"
        call = SbatchCall(home="", folder=str(project), path=path, copy=copy, flags=flags)
        return backend.submit_script(call)

    def submit(*flags, **script):
        result = send(*flags, **script)
        assert result.outcome == Outcome.ACCEPTED, result.message
        return result.job_id

    def wait(job_id, seconds=60):
        clock.now += seconds
        return backend.queued(job_id)[0]

    def log(job, pattern=None):
        path = output_paths.candidates(pattern or job.output_path, job)[0]
        return backend.read_file(path, 1 << 22).text

    def own(name=""):
        return [j for j in backend.jobs().records if j.user == "you" and name in ("", j.name)]

    return SimpleNamespace(send=send, submit=submit, wait=wait, log=log, own=own)


def test_a_script_is_simulated_and_never_run(demo, backend, project):
    job_id = demo.submit(body=f"touch {project}/ran")
    assert demo.wait(job_id, 0).state == "RUNNING"
    job = demo.wait(job_id)
    assert (job.state, job.name, job.directory) == ("COMPLETED", "own.sbatch", str(project))
    assert not (project / "ran").exists()
    assert b"touch" in backend.job_script(job_id, "", job.submitted_at, in_accounting=True).script


def test_each_sample_script_asks_for_what_its_job_has(demo, backend):
    for job in {job.name: job for job in demo.own()}.values():
        kept = backend.job_script(job.job_id, job.display_id, job.submitted_at, in_accounting=True)
        assert backend.read_file(kept.command, 9999).data == kept.script
        again = demo.wait(demo.submit("--hold", sample=job.name), 0)
        assert (again.tres, again.time_limit_s) == (job.tres, job.time_limit_s)


def test_every_log_says_that_it_is_simulated_and_why_its_job_failed(demo):
    causes = set()
    for job in (job for job in demo.own() if job.started_at):
        assert "simulated" in demo.log(job)
        cause = find_cause([demo.log(job)], state=job.state, job_id=job.job_id)
        assert bool(cause) == (job.state in states.FAILURES)
        causes |= {cause.type} if cause and job.array_job_id else set()
    assert len(causes) >= 3
    assert ":8888/lab?token=" in demo.log(demo.own("jupyter")[-1])


def test_a_log_only_grows(demo):
    job_id = demo.submit()
    texts = [demo.log(demo.wait(job_id, 13)) for _ in range(4)]
    assert len(set(texts)) == 4
    assert all(texts[-1].startswith(text) for text in texts)


@pytest.mark.parametrize(
    ("sample", "state", "flag"),
    [("tokenize", "OUT_OF_MEMORY", "--mem=16G"), ("build-index", "TIMEOUT", "--time=20")],
)
def test_more_memory_or_time_cures_a_sample(demo, sample, state, flag):
    assert demo.wait(demo.submit(sample=sample)).state == state
    assert demo.wait(demo.submit(flag, sample=sample)).state == "COMPLETED"


def test_an_edit_cures_the_loader(demo, project):
    job = demo.wait(demo.submit("--error=%j/errors", sample="test-loader"))
    assert "configs/laoder.yaml" in demo.log(job, job.error_path)
    assert "Traceback" not in demo.log(job)
    script = project / "test-loader.sbatch"
    script.write_text(script.read_text().replace("laoder", "loader"))
    assert demo.wait(demo.submit(sample="test-loader")).state == "COMPLETED"


def test_an_array_with_gaps_keeps_its_throttle(demo, backend):
    job_id = demo.submit("--array=2,8,14-15%1")
    shown = {job.display_id.partition("_")[2]: job.task_count for job in backend.queued(job_id)}
    assert shown == {"2": 1, "[8,14-15%1]": 3}
    demo.wait(job_id, 120)
    assert [job.state for job in backend.queued(job_id)] == ["COMPLETED"] * 4


def test_dependencies_follow_how_a_job_ends(demo):
    first = demo.submit(body="exit 3")
    ok, not_ok = (demo.submit(f"--dependency={kind}:{first}") for kind in ("afterok", "afternotok"))
    assert demo.wait(not_ok, 0).dependency == f"afternotok:{first}(unfulfilled)"
    assert demo.wait(first, 90).exit_code == 3
    assert demo.wait(ok, 0).reason == "DependencyNeverSatisfied"
    assert demo.wait(not_ok, 0).state == "COMPLETED"


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--partition=nowhere", "Invalid partition"),
        ("--partition=bio", "Invalid partition"),
        ("--account=bio", "Choose nlp"),
        ("--qos=large", "Choose normal or low"),
        ("--gpus=1", "node configuration"),
        ("--mem=9T", "node configuration"),
        ("--nodes=500", "node configuration"),
        ("--constraint=none", "node configuration"),
        ("--partition=debug --time=61", "at most 1 h"),
        ("--time=UNLIMITED", "time limit"),
        ("--array=0-999", "200 tasks"),
        ("--dependency=afterok:1", "no other job 1"),
        ("--output=../../world-1.json", "output file under"),
        ("--chdir=/", "folder under"),
        ("--no-such-option", "no-such-option"),
    ],
)
def test_a_refusal_says_why(demo, flags, said):
    result = demo.send(*flags.split())
    assert (result.outcome, said in result.message) == (Outcome.REJECTED, True), result.message


def test_the_queue_is_bounded(demo):
    for _ in range(sbatch.MAX_QUEUED):
        demo.submit("--hold")
    assert "at most" in demo.send().message


def test_a_site_demo_takes_no_script(tmp_path):
    call = SbatchCall(home="", folder=f"{tmp_path}/home", path="a", copy=b"#!/bin/sh\n")
    assert "no jobs" in DemoBackend(tmp_path, run_jobs=False).submit_script(call).message


def test_a_waiting_job_can_be_changed_and_a_refusal_changes_nothing(demo, backend):
    job_id = demo.submit("--hold", sample="tokenize")
    settings = "TimeLimit=00:30:00 'JobName=a b' Partition=debug MinMemoryNode=16384"
    backend.act(ActionType.CHANGE, str(job_id), settings, "PENDING")
    with pytest.raises(BackendError, match="time limit"):
        backend.act(ActionType.CHANGE, str(job_id), "JobName=c TimeLimit=02:00:00", "PENDING")
    job = demo.wait(job_id, 0)
    assert (job.name, job.partition, job.time_limit_s) == ("a b", "debug", 1800)
    backend.act(ActionType.RELEASE, str(job_id))
    assert demo.wait(job_id).state == "COMPLETED"


def test_a_signal_is_logged_or_ends_the_job(demo, backend):
    job_id = demo.submit()
    backend.act(ActionType.SIGNAL, str(job_id), "USR1 batch", "RUNNING")
    assert "SIGUSR1" in demo.log(demo.wait(job_id, 5))
    backend.act(ActionType.SIGNAL, str(job_id), "TERM full", "RUNNING")
    assert demo.wait(job_id, 0).exit_signal == 15


def test_a_log_outlasts_a_night(demo, clock):
    job = demo.wait(demo.submit(), 0)
    clock.now += 12 * 3600
    assert "Done." in demo.log(job)


def test_a_world_of_an_earlier_release_goes_on(demo, backend, tmp_path):
    before = backend.jobs()
    world = json.loads((tmp_path / "world-1.json").read_text())
    del world["scripts"]
    world["jobs"][0]["name"] = "kept"
    (tmp_path / "world-1.json").write_text(json.dumps(world))
    assert backend.jobs().records[0].name == "kept"
    assert backend.jobs().records[1:] == before.records[1:]
