"""What we store, against what real Slurm says."""

from dataclasses import replace

import pytest

from queues.backends.slurm.connect import rest_backend
from queues.scheduler.backend import ReadResult
from tests.support import agreement, oracle
from tests.support.lab import HOSTILE_NAMES, Lab
from tests.support.machine import eventually


def assert_agrees(instance, lab, cluster="lab"):
    def steady_view():
        """The backfill scheduler marks nodes as planned whenever it likes."""
        before = oracle.slurms_view(lab)
        instance.output("collect", cluster)
        return before == oracle.slurms_view(lab) and before

    slurms = eventually(steady_view, 90)
    jobs = instance.show("jobs", cluster)
    oracle.assert_agreement(instance.show("nodes", cluster), jobs, slurms)
    return jobs


@pytest.mark.parametrize("route", [Lab.locally, Lab.over_ssh])
def test_every_node_job_and_gpu_agrees_with_slurms_json(instance, lab, route):
    instance.use_lab(route(lab, "carol"))
    instance.env |= {"SQUEUE_USERS": "root", "SQUEUE_STATES": "CD", "TZ": "Asia/Tokyo"}
    jobs = assert_agrees(instance, lab)
    assert {job["name"] for job in jobs} >= HOSTILE_NAMES
    assert "to the user carol" in instance.output("doctor")
    assert instance.processes() == []


def test_slurmrestd_gives_the_records_that_the_commands_give(instance, lab, tmp_path):
    instance.configure(lab.by_rest("carol", tmp_path / "token"))
    assert "lab: 11 nodes" in instance.output("collect")
    rest = rest_backend(rest=lab.rest_url, token_file=str(tmp_path / "token"))
    text = lab.backend("carol", instance.runtime_dir)
    try:
        theirs, ours = eventually(lambda: agreement.steady(text, rest), 90)
        assert [one.is_operator(u) for one in (text, rest) for u in ("portal", "bob")] == [
            True,
            False,
        ] * 2
    finally:
        text.disconnect()
    last = lab.id_of("pending-array-sparse")  # later jobs are those of other tests
    for records in (theirs, ours):
        for kind in ("jobs", "history"):
            records[kind] = {key: job for key, job in records[kind].items() if job.job_id <= last}
    assert agreement.unexplained(theirs, ours, lab.version) == {}


def test_a_job_that_imitates_another_changes_nothing_of_it(instance, lab):
    """The parts of one submission share a submit time, which makes the forgery believable."""
    instance.use_lab(lab.over_ssh("carol"))
    with lab.running_job("bob", "--mem=1G") as last:
        fake = (
            "JOB_GRES=gpu:h100:1 Nodes=gpu02 CPU_IDs=0-1 Mem=1 GRES=gpu:h100:1(IDX:0) MinCPUsNode=1"
        )
        forged = "".join(
            f"x {fake}\nJobId={last + n} JobName=y UserId=bob(2002) " for n in (1, 2, 3)
        )
        part = ("-p", "gpu", "--gres=gpu:h100:1", "-J", forged, "--comment", forged)
        with lab.running_job("bob", *part, ":", *part):
            jobs = assert_agrees(instance, lab)
    assert sum(job["name"] == forged for job in jobs) == 2


def test_suspended_jobs_and_jobs_on_single_threads_agree_too(instance, lab):
    instance.use_lab(lab.over_ssh("carol"))
    with lab.running_job("bob", "-p", "gpu", "--gres=gpu:v100:1", "--nice=50") as job_id:
        lab.run("scontrol", "suspend", str(job_id))
        with lab.running_job("bob", "-N2", "-c3", "--threads-per-core=1"):
            assert_agrees(instance, lab)
        assert "suspended" in {
            gpu["status"] for node in instance.show("nodes") for gpu in node["gpus"]
        }


@pytest.mark.parametrize("how", ["pause", "stop"])
def test_without_slurmdbd_the_map_is_still_read(instance, lab, how):
    instance.use_lab(lab.over_ssh("carol") + 'timeout = "5s"\n')
    with lab.outage(how, "slurmdbd"):
        done = instance.command("collect")
    assert done.returncode == 1
    assert "usage): Slurm's accounting database does not answer" in done.stderr
    assert len(instance.show("nodes")) == 11


@pytest.mark.long
def test_pages_stay_up_through_outages_and_recover_by_themselves(instance, lab):
    instance.use_lab(lab.over_ssh("carol")).up("--demo")
    eventually(lambda: "gpu01" in instance.get("/clusters/lab/"))
    for how, said in (
        ("pause", "Socket timed out"),
        ("stop", "Unable to contact slurm controller"),
    ):
        with lab.outage(how):
            # A lesser source may be the first to fail.
            eventually(lambda: "lab cannot be read" in instance.get("/jobs/?cluster=lab"), 90)
            eventually(lambda said=said: said in instance.get("/clusters/lab/"), 90)
            for path, kept in (
                ("/", "H100"),
                ("/clusters/lab/", "gpu01"),
                ("/jobs/?cluster=lab", "gpu-mig"),
            ):
                page = instance.get(path)
                assert "lab cannot be read" in page
                assert kept in page
            assert "is-stale" not in instance.get("/clusters/demo/")
        eventually(lambda: "cannot be read" not in instance.get("/clusters/lab/"), 90)


def test_gpus_beside_a_reservation_of_cores_are_usable_as_slurm_then_proves(instance, lab):
    instance.configure(lab.over_ssh("carol"))
    terms = ("users=bob", "nodes=gpu05", "corecnt=2", "starttime=now", "duration=60")
    lab.run("scontrol", "create", "reservation", "reservationname=cores", *terms)
    try:
        instance.output("collect")
        (node,) = (node for node in instance.show("nodes") if node["name"] == "gpu05")
        assert [gpu["status"] for gpu in node["gpus"]] == ["shared", "usable"]
        with lab.running_job("carol", "-p", "gpu", "--gres=gpu:l40s:1"):
            pass
    finally:
        lab.run("scontrol", "delete", "reservationname=cores")


def test_placements_asked_for_by_id_are_those_of_the_whole_list(lab, monkeypatch, tmp_path):
    backend = lab.backend("portal", tmp_path)
    running = [job for job in backend.jobs().records if job.state == "RUNNING"]
    listed = backend.placements(running)
    monkeypatch.setattr("queues.backends.slurm.text.backend.BY_ID_SHARE", 2)
    monkeypatch.setattr("queues.backends.slurm.text.placements.MAX_REREADS", 0)
    gone = replace(running[0], job_id=999_999, display_id="999999")
    backend.take_calls()
    assert backend.placements([gone, *running]) == listed
    assert len(listed) == len(running) > 10
    assert [call.failed for call in backend.take_calls()] == [
        False,
        True,
    ]  # its settings, and those


def test_a_job_that_has_left_the_queue_is_found_in_accounting(lab, monkeypatch, tmp_path):
    backend = lab.backend("carol", tmp_path)
    since, job_id = backend.clock(), lab.submit("carol", "-J", "find-me", body="exit 131")
    monkeypatch.setattr(backend, "jobs", lambda *_: ReadResult([]))

    def ended():
        job = backend.find("find-me", since=since, in_accounting=True)
        return job and job.ended_at and job

    job, printed = eventually(ended, 90), 3 if lab.version < "25.11" else 131
    assert (job.job_id, job.state, job.exit_code) == (job_id, "FAILED", printed)
    assert job.is_exit_code_in_doubt
