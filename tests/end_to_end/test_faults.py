"""The fault drill. With -s it tells what it does; NODEGLASS_SEED chooses another order."""

import contextlib
import os
import random
import time

import pytest

from tests.support.drill.faults import Faults
from tests.support.drill.rig import Plan, Rig
from tests.support.drill.submitter import Submitter
from tests.support.drill.witness import Witness
from tests.support.machine import eventually

HOUR = 3600
PLANS = [
    pytest.param(Plan(24, "postgresql", 2 * HOUR, hurried=True), id="short"),
    pytest.param(Plan(200, "postgresql", 2 * HOUR), id="postgresql", marks=pytest.mark.long),
    pytest.param(Plan(200, "sqlite", -2 * HOUR), id="sqlite", marks=pytest.mark.long),
]


@pytest.fixture(params=PLANS)
def rig(request, version, tmp_path):
    with contextlib.ExitStack() as stack:
        yield Rig(request.param, version, tmp_path, stack)


def settle(check, seconds):
    """What has not settled by then is named by the witness."""
    deadline = time.monotonic() + seconds
    while check() and time.monotonic() < deadline:
        time.sleep(1)


def test_a_sweep_and_own_scripts_come_through_every_fault(rig):
    lab, instance, plan = rig.lab, rig.instance, rig.plan
    seed = int(os.environ.get("NODEGLASS_SEED", 1))
    chance = random.Random(seed)
    submitter = Submitter(rig, seed)
    faults = Faults(rig, chance, submitter)
    lasting = [lab.submit("alice", *more) for more in ([], [], [], ["--hold"], ["--hold"])]
    rig.start()
    began, others = time.monotonic(), []

    def say(text):
        print(f"{time.monotonic() - began:5.0f} s  {text}", flush=True)

    with Witness(rig) as witness, faults.second_beat(), submitter:
        rig.sweep(plan.runs)
        for name, fault in faults.all():
            if len(witness.runs("planned")) < 4:  # so that every fault meets a sweep
                rig.sweep(12)
            # Not ours, and gone from the queue before long: only accounting may tell of it.
            others.append(lab.submit("alice", body=f"exit {chance.randrange(2)}"))
            time.sleep(chance.uniform(0, 1 if plan.hurried else 10))
            say(f"{name}, with {len(witness.open_runs())} runs to go")
            fault()
        say("the last fault is over")
        submitter.stop()
        settle(witness.open_runs, 240 if plan.hurried else 1200)
        settle(witness.open_submissions, 400)
        say("the runs and the submissions have settled")
        eventually(lambda: not witness.unaccounted(others), 120)
        settle(witness.holes, 90 if plan.hurried else 900)
        say("history has settled")
        submitter.reload_every_page()

    runs, jobs = witness.runs(), witness.accounted()
    resent = sum(run[5] > 1 for run in runs)
    say(f"seed {seed}: {len(runs)} runs, {resent} sent again, {len(jobs)} jobs in accounting")
    own_jobs, doubtful = witness.own_jobs(), witness.submissions("unconfirmed")
    say(
        f"{submitter.forms} forms of own scripts made {len(witness.submissions())} submissions "
        f"and {len(own_jobs)} jobs: {len(witness.submissions('submitted'))} submitted, "
        f"{len(witness.submissions('refused', 'expired'))} not sent, {len(doubtful)} not "
        f"confirmed, of which {len(own_jobs.keys() & doubtful.values())} have a job"
    )
    wrongs = witness.wrongs() | witness.wrongs_of_scripts(submitter.told)
    wrongs = {kind: found for kind, found in wrongs.items() if found}
    assert not wrongs, str(wrongs)
    assert len(runs) >= plan.runs
    assert resent >= 1
    assert witness.submissions("submitted")
    assert doubtful  # One worker died just before sbatch, which nothing can prove.
    assert set(lasting) <= {job["job_id"] for job in instance.show("jobs")}
    eventually(lambda: not rig.rows("SELECT id FROM launcher_sweep WHERE finished_at IS NULL"), 60)
    eventually(lambda: not rig.rows("SELECT name FROM queues_source WHERE failures > 0"), 120)
    assert "Finished" in instance.get("/benchmarks/")
    say("every source is read again")

    instance.stop()
    assert [process.cmdline() for process in instance.processes()] == []
    eventually(lambda: not lab.run("sh", "-c", "pgrep -af '[c]lients/|[s]shd.*alice' || true"), 70)
