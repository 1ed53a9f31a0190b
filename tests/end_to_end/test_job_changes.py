"""Changes and signals on real Slurm, which judges what came of them."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone

from queues.collector import cycle
from tests.support.confirming import JobForm
from tests.support.machine import eventually

TRAPS = """
trap 'echo script >> got.$SLURM_JOB_ID' USR1
srun bash -c 'trap "echo step >> got.$SLURM_JOB_ID" USR1; : >> got.$SLURM_JOB_ID
    while :; do sleep 600 & wait $!; done' &
while :; do sleep 600 & wait $!; done
"""


@pytest.fixture
def slurm(lab, tmp_path_factory):
    backend = lab.backend("alice", tmp_path_factory.mktemp("s"))
    yield backend
    backend.disconnect()


@pytest.fixture
def submit(lab):
    made = []

    def submitting(options="", **script):
        made.append(lab.submit("alice", "-t10", "-o/dev/null", *options.split(), **script))
        return made[-1]

    yield submitting
    lab.run("scancel", "--quiet", *map(str, made))
    listed = ",".join(map(str, made))
    eventually(lambda: not lab.run("squeue", "-h", "-j", listed, "-t", "PD,R,CG"))


@pytest.fixture
def form(cluster, web, workers):
    def opening(job_id, verb="change"):
        cycle.collect(cluster, ["settings", "partitions", "nodes", "jobs"])
        cluster.refresh_asked_at = timezone.now() + timedelta(hours=1)
        cluster.save()
        return JobForm(web, workers, job_id, verb)

    return opening


def shown(lab, job):
    return dict(re.findall(r"(\S+?)=(\S*)", lab.run("scontrol", "show", "job", str(job))))


def said(page):
    return page.text("h1"), page.text("#answers .whole")


def received(lab, job):
    return lab.run("sh", "-c", f"cat got.{job} || echo not yet", user="alice").split()


def running(lab, job):
    raw = eventually(lambda: lab.run("squeue", "-h", "-t", "R", "-j", str(job), "-o", "%A").split())
    eventually(lambda: all(received(lab, one) == [] for one in raw))
    eventually(lambda: ".0" in lab.run("sacct", "-n", "-j", str(job), "-o", "JobID"))
    return sorted(map(int, raw))


def test_each_field_sets_what_was_meant(lab, submit, form, web):
    first, job = submit("-H"), submit("-H -n2 -c2 --mem=1G")
    web.cookies["zone"] = "Asia/Tokyo"
    answer = form(job).send(
        JobName="it's JobId=1",
        TimeLimit="2h30m",
        Partition="gpu",
        QOS="high",
        ReservationName="alice_now",
        CPUsPerTask="3",
        MinMemoryNode="1.5 GB",
        Gres="2",
        Licenses="matlab",
        Features="x86",
        ReqNodeList="gpu03",
        ExcNodeList="gpu02, gpu01",
        Dependency=f"afterok:{first}",
        StartTime="2031-01-20 12:30",
        Nice="7",
        other="comment=two words\nTimeMin=1h",
    )
    outcome, words = said(answer)
    assert outcome == "Change: done", words
    assert "Earliest start: 2031-01-20 12:30 (was at once)." in words
    expected = (
        "JobName=it's TimeLimit=02:30:00 TimeMin=01:00:00 Partition=gpu QOS=high Nice=7 NumCPUs=6 "
        "Reservation=alice_now CPUs/Task=3 MinMemoryNode=1.50G Licenses=matlab Features=x86 "
        "ReqNodeList=gpu03 ExcNodeList=gpu[01-02] EligibleTime=2031-01-20T03:30:00 Comment=two "
        f"Dependency=afterok:{first}(unfulfilled)"
    )
    found = shown(lab, job)
    assert [pair for pair in expected.split() if tuple(pair.split("=")) not in found.items()] == []
    assert found["TresPerNode"].endswith("gpu:2")
    emptied = ("ReservationName", "Licenses", "Features", "ReqNodeList", "ExcNodeList")
    blanks = dict.fromkeys((*emptied, "Dependency", "StartTime", "Nice"), "")
    answer = form(job).send(**blanks | {"ExcNodeList": "none"})  # which 22.05 does not show
    assert said(answer)[0] == "Change: done", said(answer)[1]
    left = {name: shown(lab, job).get(name, "(null)") for name in ("Reservation", *emptied[1:])}
    assert set(left.values()) <= {"(null)", ""}, left


def test_a_signal_reaches_the_trap_that_it_was_meant_for(lab, submit, form):
    (job,) = running(lab, submit("--mem=100M", body=TRAPS))
    page = form(job, "signal")
    assert said(page.send()) == ("Signal: done", "It was signalled: USR1 to the steps.")
    eventually(lambda: received(lab, job) == ["step"])
    page.send(reach="batch")
    eventually(lambda: received(lab, job) == ["step", "script"])
    page.send(reach="full")
    eventually(lambda: set(received(lab, job)[2:]) == {"step", "script"})


@pytest.mark.long
@pytest.mark.parametrize(
    ("options", "typed", "given"),
    [
        ("-c2 --mem=1G", {"NumTasks": "4"}, "cpu=8 mem=1G node=1"),
        ("-n2 -c4 --mem=1G", {"CPUsPerTask": "2"}, "cpu=4 mem=1G"),
        ("-n2 --mem-per-cpu=1G", {"CPUsPerTask": "4"}, "cpu=8 mem=8G"),
        ("-c2 --mem=1G", {"NumNodes": "2"}, "cpu=4 mem=2G node=2"),
        ("-N2 -c2 --mem=1G", {"NumNodes": "1"}, "cpu=2 mem=1G node=1"),
        ("-N2 --ntasks-per-node=2 --mem=1G", {"NumNodes": "1"}, "cpu=2 mem=1G node=1"),
        ("-c2 --mem=1G", {"MinMemoryCPU": "300 MB"}, "mem=600M"),
        ("-c2 --mem-per-cpu=1G", {"MinMemoryNode": "3 GB"}, "mem=3G"),
        ("--mem=1G", {"Partition": "gpu", "Gres": "1"}, "gres/gpu=1"),
        ("--mem=1G -pgpu --gpus=2", {"TresPerJob": "1"}, "gres/gpu=1"),
        ("--mem=1G -pgpu --gres=gpu:a100:1", {"Gres": "2 A100"}, "gres/gpu:a100=2"),
    ],
)
def test_the_job_gets_its_new_resources(lab, submit, form, options, typed, given):
    where = "--reservation=alice_now" if "gpu" in f"{options}{typed}" else ""
    job = submit(f"-H {where} {options}")
    outcome, words = said(form(job).send(**typed))
    assert outcome == "Change: done", words
    assert ("MinMemoryCPU" in typed or "per-cpu" in options) or form(job).shown["MinMemoryNode"]
    lab.run("scontrol", "release", str(job), user="alice")
    eventually(lambda: lab.state_of(job) == "RUNNING", 90)
    tres = lab.run("squeue", "-h", "-j", str(job), "-O", "tres-alloc:200").strip()
    assert set(given.split()) <= set(tres.split(","))


def test_the_answer_tells_what_slurm_applied_before_it_refused(lab, submit, form):
    job = submit("-H -J old")
    page = form(job)
    outcome, words = said(page.send(TimeLimit="5", Features="none_such", JobName="new"))
    assert outcome == "Change: partly done"
    assert "Time limit: 5 min (was 10 min). Features: still none, not none_such." in words
    assert "Name: still old, not new." in words
    assert (shown(lab, job)["TimeLimit"], shown(lab, job)["JobName"]) == ("00:05:00", "old")
    page = form(job)
    outcome, words = said(page.send(TimeLimit="300 days"))
    assert (outcome, "up to its partition’s limit" in words) == ("Change: refused", True)
    assert said(page.send(Account="physics"))[0] == "Change: refused"
    assert said(page.send(Account="vision", Partition="h100"))[0] == "Change: done"
    assert shown(lab, job)["Account"] == "vision"


@pytest.mark.parametrize(
    ("typed", "requested"),
    [
        ({"CPUsPerTask": "4"}, "cpu=8,mem=2G"),
        ({"MinMemoryCPU": "1 GB"}, "cpu=2,mem=2G"),
    ],
)
def test_the_totals_follow_resources_although_another_setting_is_refused(
    lab, submit, form, typed, requested
):
    job = submit("-H -n2 --mem-per-cpu=256M")
    outcome, words = said(form(job).send(**typed, Features="none_such"))
    assert (outcome, "not known" in words) == ("Change: partly done", False), words
    assert requested in lab.run("scontrol", "show", "job", str(job))


def test_a_job_of_one_cpu_is_asked_whether_its_memory_grows_with_more(lab, submit, form):
    job = submit("-H --mem-per-cpu=512M")
    page = form(job)
    assert "whether its memory is per node or per CPU" in page.send(CPUsPerTask="4").text()
    assert said(page.send(CPUsPerTask="4", MinMemoryNode=""))[0] == "Change: done"
    assert "cpu=4,mem=2G" in lab.run("scontrol", "show", "job", str(job))
    assert form(job).shown["MinMemoryCPU"] == "512 MiB"


@pytest.mark.parametrize("name", ["QOS", "ReqNodeList", "ExcNodeList", "Licenses"])
def test_resources_that_slurm_did_not_reach_stay_as_they_were(lab, submit, form, name):
    job = submit("-H -n2")
    outcome, _ = said(form(job).send(NumTasks="4", **{name: "nosuch"}))
    assert outcome in ("Change: refused", *("Change: not confirmed",) * (name != "QOS"))
    assert (shown(lab, job)["NumTasks"], shown(lab, job)["NumCPUs"]) == ("2", "2")


def test_only_the_waiting_tasks_of_an_array_are_changed(lab, submit, form):
    array = submit("-H -a1-5%1 --mem=100M")
    assert said(form(array).send(NumNodes="1-2"))[0] == "Change: done"
    lab.run("scontrol", "release", str(array), user="alice")
    eventually(lambda: lab.run("squeue", "-h", "-t", "R", "-j", str(array)))
    assert "Nothing was sent" in said(form(array).send(NumNodes="2", MinMemoryCPU=""))[1]
    outcome, words = said(form(array).send(TimeLimit="5", StartTime="in 1d", ArrayTaskThrottle="3"))
    assert (outcome, "Tasks at once: 3 (was 1)." in words) == ("Change: done", True), words
    listed = lab.run("squeue", "-h", "-j", str(array), "-o", "%K %l").splitlines()
    assert sorted(listed) == ["1 10:00", "2-5%3 5:00"]


def test_one_component_is_changed(lab, submit, form):
    job = submit("-H --mem=100M : -t10 --mem=100M")
    assert said(form(job + 1).send(NumNodes="2", MinMemoryCPU=""))[0] == "Change: done"
    assert "first component" in said(form(job).send(NumNodes="2", MinMemoryCPU=""))[1]
    assert said(form(job).send(MinMemoryNode="1 GB"))[0] == "Change: done"
    listed = lab.run("squeue", "-h", "-j", str(job), "-o", "%i %D %m").splitlines()
    assert sorted(listed) == [f"{job}+0 1 1G", f"{job}+1 2 100M"]


@pytest.mark.long
def test_a_signal_reaches_one_task_once(lab, submit, form):
    array = submit("-a1-4%2 --mem=100M", body=TRAPS)
    eventually(lambda: len(running(lab, array)) == 2)
    first, second = running(lab, array)
    outcome, words = said(form(first, "signal").send())
    if lab.version < "24.05":
        assert (outcome, "ten times" in words) == ("Signal: not done", True)
    else:
        eventually(lambda: received(lab, first) == ["step"])
    assert (received(lab, second), shown(lab, f"{array}_3")["JobState"]) == ([], "PENDING")
    lab.run("scontrol", "update", f"JobId={array}", "ArrayTaskThrottle=0")
    eventually(lambda: received(lab, array) == [], 90)  # the last task has the array's id
    assert said(form(array, "signal").send(reach="batch"))[0] == "Signal: done"
    eventually(lambda: received(lab, array) == ["script"])
    assert received(lab, second) == []


def test_a_job_is_paused_and_goes_on_and_one_without_steps_says_so(lab, submit, form):
    job = submit("--mem=100M")
    eventually(lambda: "batch" in lab.run("sacct", "-n", "-j", str(job), "-o", "JobID"))
    page = form(job, "signal")
    outcome, words = said(page.send())
    assert (outcome, "no running step" in words) == ("Signal: not confirmed", True)
    for signal, state in (("STOP", "STOPPED"), ("CONT", "RUNNING")):
        assert said(page.send(signal=signal, reach="full"))[0] == "Signal: done"
        eventually(lambda state=state: lab.state_of(job) == state)
    assert said(page.send(signal="TERM", reach="batch"))[0] == "Signal: done"
    eventually(lambda: lab.state_of(job) not in ("RUNNING", "COMPLETING"))
    assert said(page.send(signal="INT"))[1] == "It has ended, and was not signalled."


@pytest.mark.long
def test_a_job_that_waits_again_at_the_last_moment_is_left_alone(
    lab, slurm, submit, form, monkeypatch
):
    job, act = submit("--mem=100M"), slurm.act
    eventually(lambda: lab.state_of(job) == "RUNNING")

    def late(*arguments):
        lab.run("scontrol", "requeuehold", str(job))
        eventually(lambda: lab.state_of(job) == "PENDING")
        return act(*arguments)

    monkeypatch.setattr(slurm, "act", late)
    answer = form(job, "signal").send(signal="TERM", reach="full")
    assert said(answer) == ("Signal: not done", "It is waiting, and was not signalled.")
    assert lab.state_of(job) == "PENDING"


@pytest.mark.long
def test_a_heterogeneous_job_is_signalled_as_a_whole(lab, submit, form):
    body = TRAPS.replace("srun", "srun --het-group=1").replace("$SLURM_JOB_ID", "$J")
    job = submit("--mem=100M : -t10 --mem=100M", body=f"export J=$SLURM_JOB_ID{body}")
    eventually(lambda: received(lab, job) == [], 90)
    eventually(lambda: "+1.0" in lab.run("sacct", "-n", "-j", str(job), "-o", "JobID"))
    assert said(form(job + 1, "signal").send())[0] == "Signal: done"
    eventually(lambda: received(lab, job) == ["step"])
