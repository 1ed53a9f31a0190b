"""Sweeps, budgets, nodes and the collector are told of once too."""

import re
from dataclasses import replace

from django.utils import timezone

from launcher import tasks as runs
from launcher.models import Run, Sweep
from launcher.results import baselines
from portal.models import Subscription, Topic
from queues.scheduler.records import LimitRecord
from tests.support.notifying import PAGE


def test_a_sweep_is_one_job_and_ends_or_regresses_once(
    subscribe, slurm, mail, workers, collect, wait
):
    bob = subscribe("bob")

    def measure(answer):
        bob.send("/benchmarks/custom/", action="submit", token=answer, repeats=3, title="T")
        for run in Run.objects.filter(state="queued"):
            times = dict.fromkeys(("started_at", "ended_at"), timezone.now())
            slurm.change_job(run.job_id, state="COMPLETED", nodelist="n1", user="bob", **times)
            slurm.files[run.log_path] = f"answer: {answer}\nnodeglass: done\n"
        wait(seconds=16)
        collect()
        with workers():
            runs.follow_runs()
        return mail()

    assert measure(100) == ["1 sweep ended, 1 job started"]
    baselines.pin(bob.user, Sweep.objects.get())
    bob.send(PAGE, topics=[Topic.SWEEP_REGRESSED], channels=["mail"], address="bob@example.org")
    assert measure(101) == []
    (subject,) = measure(50)
    assert subject.endswith("(T) has ended: 3 succeeded. Configurations that regressed: 1")


def test_a_budget_that_runs_out_soon_is_told_to_its_members_once(subscribe, slurm, mail):
    def use(minutes):
        limit = LimitRecord(name="GrpTRESMins", resource="cpu", value=60_000, used=minutes)
        slurm.associations[0] = replace(slurm.associations[0], limits=(limit,))

    use(0)
    subscribe("bob")
    subscribe("carol")
    assert mail(days=1) == []
    use(12_000)
    (subject,) = mail(days=1)
    assert re.fullmatch(r"alpha: .*ml has 800 of 1,000 CPU-hours left, until about .*", subject)
    use(60_000)
    assert mail(days=1) == []


def test_admins_hear_of_each_outage_once_and_users_never(subscribe, slurm, mail, chat):
    for name in ("dana", "sam"):
        subscribe(name, [Topic.NODE_DOWN], ["webhook:ops"])
    bob = subscribe("bob")
    Subscription.objects.filter(owner=bob.user).update(topics={Topic.NODE_DOWN: 0})
    for state, reason in (("DOWN", "fan"), ("DOWN", "fan ordered"), ("IDLE", ""), ("DOWN", "disk")):
        slurm.add_node("n1", state=state, reason=reason)
        assert mail() == []
    link = "https://hpc.example.org/clusters/alpha/nodes/n1/"
    assert chat == [f"alpha: Node n1 is down: {why} {link}" for why in ("fan", "disk")]


def test_a_stale_collector_is_told_once(subscribe, slurm, mail):
    subscribe("dana", [Topic.STALE])
    slurm.go_down()
    assert mail(minutes=5) == []
    (subject,) = mail(minutes=6)
    assert re.match(r"alpha: It has not been read for 11 min.*controller does not answer", subject)
    assert mail(hours=1) == []
