"""Feeding a sweep to Slurm, and what its owner can do meanwhile."""

from collections import Counter

import pytest

from launcher.models import Run, Sweep
from queues.scheduler.backend import NotConnected
from queues.scheduler.records import LimitRecord, QosRecord
from queues.scheduler.submissions import Outcome, SubmitResult
from tests.support.fake import now
from tests.support.forms import save_settings

OK = "answer: 1"


@pytest.fixture
def start(post, tick):
    def starting(count=5, **more):
        post("custom", **{"variables": f"N={{1..{count}}}", "concurrency": 2, **more})
        tick()
        return Sweep.objects.first()

    return starting


@pytest.fixture
def act(web, workers):
    def acting(action, **more):
        with workers():
            sweep = Sweep.objects.last()
            return web.post(f"/sweeps/{sweep.pk}/change/", {"action": action, **more})

    return acting


def states():
    return Counter(Run.objects.filter(is_latest=True).values_list("state", flat=True))


def in_queue(slurm):
    return sum(job.state == "PENDING" for job in slurm.all_jobs.values())


def test_runs_go_out_as_others_end_and_each_goes_once(start, slurm, end, tick):
    sweep, seen = start(), []
    for _ in range(3):
        seen.append(in_queue(slurm))
        end(OK)
        tick()
    sweep.refresh_from_db()
    assert (seen, states(), sweep.stage) == ([2, 2, 1], {"succeeded": 5}, "finished")
    assert len({sent.directory for sent in slurm.submissions}) == len(slurm.submissions) == 5
    assert "find" not in slurm.calls


def test_a_submit_limit_counts_my_other_jobs_and_sweeps(start, slurm, tick, visit):
    slurm.qos = [QosRecord(name="normal", limits=(LimitRecord(name="MaxSubmitJobsPU", value=3),))]
    other = slurm.add_job(qos="normal")
    slurm.add_job(qos="normal", user="bob")
    first = start(concurrency=9)
    start(token="second")
    assert len(slurm.submissions) == 2
    assert "allows 3 queued jobs per user" in visit(first.get_absolute_url()).text("#pace")
    slurm.change_job(other.job_id, state="COMPLETED", ended_at=now())
    tick()
    assert len(slurm.submissions) == 3


def test_a_queue_that_turns_out_to_be_full_loses_no_run(start, slurm, tick):
    full = SubmitResult(
        outcome=Outcome.REJECTED, message="AssocGrpSubmitJobsLimit", may_pass_later=True
    )
    slurm.receipts = [(full, False)] * 10
    start(concurrency=1)
    for _ in range(10):
        tick(seconds=31)
    assert (states(), len(slurm.submissions)) == ({"queued": 1, "planned": 4}, 11)


def test_it_carries_on_after_an_outage(start, slurm, tick):
    slurm.failures["submit"] = NotConnected("ssh failed")
    start()
    tick(hours=3)
    slurm.come_back()
    tick(minutes=1)
    assert states() == {"queued": 2, "planned": 3}


def test_it_pauses_itself_when_all_is_refused(start, slurm, tick, visit):
    slurm.receipts = [
        (SubmitResult(outcome=Outcome.REJECTED, message="No such account"), False)
    ] * 99
    sweep = start(50)
    tick()
    assert states() == {"refused": 5, "planned": 45}
    assert "No such account" in visit(sweep.get_absolute_url()).text("#message")


def test_pause_resume_and_cancel(start, act, slurm, end, tick):
    sweep = start()
    act("pause")
    end(OK)
    tick()
    assert states() == {"succeeded": 2, "planned": 3}
    act("resume")
    assert in_queue(slurm) == 2
    act("cancel")
    tick()
    tick()
    sweep.refresh_from_db()
    assert (states(), in_queue(slurm)) == ({"succeeded": 2, "cancelled": 3}, 0)
    assert sweep.finished_at


def test_a_sweep_is_cancelling_until_its_jobs_have_ended(start, act, tick):
    stages = [start().stage]
    for step in (lambda: act("pause"), lambda: act("cancel"), lambda: (tick(), tick())):
        step()
        stages.append(Sweep.objects.get().stage)
    assert stages == ["going", "paused", "cancelling", "cancelled"]


@pytest.mark.parametrize(
    ("state", "log", "attempts"),
    [
        ("PREEMPTED", "", 3),
        ("NODE_FAIL", "", 3),
        ("FAILED", "RendezvousConnectionError: no", 2),
        ("FAILED", "Watchdog caught collective operation timeout", 2),
        ("FAILED", "CUDA out of memory", 1),
        ("TIMEOUT", "", 1),
        ("FAILED", "Segmentation fault", 1),
    ],
)
def test_only_passing_causes_are_retried_and_not_for_ever(start, end, tick, state, log, attempts):
    start(1)
    for _ in range(5):
        end(log, state)
        tick()
    assert [run.attempt for run in Run.objects.all()] == list(range(1, attempts + 1))
    assert len({run.directory for run in Run.objects.all()}) == attempts


def test_a_retry_avoids_the_node_that_failed(start, slurm, end, tick):
    slurm.add_node("n2")
    start(1)
    end(
        "srun: error: Node failure on n2\n*** JOB 1 ON n1 CANCELLED AT 1 DUE TO NODE FAILURE",
        "NODE_FAIL",
    )
    tick()
    assert "#SBATCH --exclude=n2\n" in slurm.submissions[1].script


def test_reruns_go_by_cause_and_more_time_stops_at_the_limit(start, act, slurm, end, tick, visit):
    slurm.add_partition("main", max_time_s=900)
    sweep = start(4, concurrency=4)
    good, slow, large, broken = Run.objects.all()
    end(OK, runs=[good])
    end("", "TIMEOUT", [slow])
    end("CUDA out of memory", "FAILED", [large])
    end("", "FAILED", [broken])
    tick()
    assert visit(sweep.get_absolute_url()).all("#reruns button") == [
        "Rerun the 1 failed",
        "Rerun the 1 timed out, with more time",
    ]
    for action in ("rerun timed-out", "rerun failed", "rerun failed"):
        act(action)
    again = Run.objects.filter(attempt__gt=1)
    assert [(run.point, run.values["time"], run.state) for run in again] == [
        (2, 900, "queued"),
        (4, 600, "queued"),
    ]
    assert visit(slow.get_absolute_url()).all("#attempts li") == [
        "Repeat 1, attempt 1Timed out",
        "Repeat 1, attempt 2Pending",
    ]


def test_a_sweep_keeps_the_template_that_it_was_sent_with(
    post, settings, tmp_path, tick, slurm, visit
):
    settings.TEMPLATE_FOLDER = tmp_path
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/template.toml").write_text('title = "Mine"\nsummary = ""')
    (tmp_path / "mine/job.sh.j2").write_text("echo first")
    assert visit("/benchmarks/").text("#new-mine") == "Mine"
    page = post("mine").url
    (tmp_path / "mine/job.sh.j2").unlink()
    tick()
    assert "echo first" in slurm.submissions[0].script
    assert visit(page).text("#run-state") == "Pending"
    assert "It has no job.sh.j2." in visit("/benchmarks/").text(".notice")


def test_only_a_finished_sweep_can_be_deleted(start, act, end, tick):
    start(1)
    act("delete")
    assert Run.objects.exists()
    end(OK)
    tick()
    act("delete")
    assert not Sweep.objects.exists()


def test_it_recurs_once_per_interval_and_not_over_itself(start, web, end, tick):
    sweep = start(2)
    end(OK)
    tick()
    save_settings(web, sweep, every_days=1)
    counts = []
    for span in ({"hours": 23}, {"days": 3}, {"minutes": 1}, {"days": 1}):
        tick(**span)
        counts.append(sweep.recurrences.count())
    sweep.refresh_from_db()
    assert counts == [0, 1, 1, 1]
    assert "still going" in sweep.message
    assert states() == {"succeeded": 2, "queued": 2}


def test_trying_one_run_again_leaves_a_paused_sweep_paused(start, act, end, tick):
    start()
    act("pause")
    end("", "FAILED")
    tick()
    act("rerun failed")
    assert states() == {"planned": 5}


def test_a_run_at_the_longest_time_is_not_sent_to_time_out_again(start, act, slurm, end, tick):
    slurm.add_partition("main", max_time_s=600)
    start(1)
    end("", "TIMEOUT")
    tick()
    act("rerun timed-out")
    assert (Run.objects.count(), "longest time" in Sweep.objects.get().message) == (1, True)


def test_a_sweep_on_a_cluster_that_was_removed_can_be_ended(start, act, settings):
    start()
    settings.CLUSTERS = {}
    act("cancel")
    assert states() == {"unknown": 2, "cancelled": 3}


def test_a_sweep_opens_and_ends_after_its_reader_has_gone(start, end, tick, visit):
    sweep = start(1)
    spec = 'reader = "gone:read"\n' + sweep.template_files["template.toml"]
    sweep.change(template_files={**sweep.template_files, "template.toml": spec})
    end(OK)
    tick()
    assert "No module named" in visit(Run.objects.get().get_absolute_url()).text("#cause")
