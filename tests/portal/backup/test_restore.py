"""What a restore holds back. tests/end_to_end/test_backup.py has the round trips."""

from datetime import timedelta

import pytest
from django.utils import timezone

from launcher import tasks
from launcher.models import Run, Sweep
from launcher.running import recurrence, sweeps
from portal.backup import rows
from portal.models import Notice
from queues.collector import cycle
from queues.management.base import NodeglassCommand
from queues.models import Cluster
from tests.support.forms import submit

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def back_up(command, tmp_path):
    """Makes a backup, and returns what loses the database and restores it."""

    def backing_up():
        command("backup", file := tmp_path / "backup.tar.gz")

        def restoring():
            command("flush", "--no-input")
            assert rows.is_empty()
            return command("restore", file)

        return restoring

    return backing_up


@pytest.fixture
def tick(cluster, wait, workers):
    def ticking(times=1):
        for _ in range(times):
            wait(seconds=16)
            cycle.collect(Cluster.objects.get())
            tasks.follow_runs()

    return ticking


@pytest.fixture
def sweep(web, slurm, tick):
    """Of four runs, one at a time, of which the first is with Slurm."""
    slurm.add_node("n1")
    tick()
    typed = {"commands": "echo answer: $N", "variables": "N={1..4}", "concurrency": 1}
    submit(web, "/benchmarks/custom/", **typed)
    tick()
    return Sweep.objects.get()


@pytest.fixture
def end_next(slurm, tick):
    """The job that is with Slurm ends, and gives its own id as its answer."""

    def ending():
        run = Run.objects.get(state=Run.State.QUEUED)
        slurm.change_job(run.job_id, state="COMPLETED", nodelist="n1", ended_at=timezone.now())
        slurm.files[run.log_path] = f"answer: {run.job_id}\nnodeglass: done\n"
        tick(2)

    return ending


def test_after_a_restore_mid_sweep_each_run_has_its_own_job_once(
    sweep, slurm, back_up, end_next, tick
):
    restore = back_up()
    end_next()
    end_next()
    assert "are now paused: 1" in restore()
    tick(2)
    assert len(slurm.submissions) == 3
    sweeps.resume(sweep)
    tick(2)
    end_next()
    end_next()
    assert len({one.name for one in slurm.submissions}) == len(slurm.submissions) == 4
    assert [(run.job_id, run.figures) for run in Run.objects.all()] == [
        (job_id, {"answer": job_id}) for job_id in (101, 102, 103, 104)
    ]
    assert [run.output.script for run in Run.objects.all()] == [
        one.script for one in slurm.submissions
    ]


def test_cancelling_a_restored_sweep_ends_the_job_that_was_sent_after_the_backup(
    sweep, slurm, back_up, end_next, tick
):
    restore = back_up()
    end_next()
    restore()
    sweeps.cancel(sweep)
    tick(3)
    assert [job.state for job in slurm.all_jobs.values()] == ["COMPLETED", "CANCELLED"]
    assert Sweep.objects.get().stage == "cancelled"


def test_a_restored_run_cannot_take_a_job_that_the_old_instance_sends_later(
    sweep, slurm, back_up, end_next, tick
):
    names = [run.job_name for run in sweep.runs.all()]
    back_up()()
    tick()
    slurm.add_job(name=names[1], state="FAILED", ended_at=timezone.now())
    sweeps.resume(sweep)
    end_next()
    second = Run.objects.get(point=2)
    assert second.state == Run.State.QUEUED
    assert second.job_name not in names
    assert second.directory.endswith(second.job_name)


def test_a_turn_that_came_after_the_backup_is_not_taken_again(sweep, back_up, end_next, tick, wait):
    for _ in range(4):
        end_next()
    recurrence.schedule(sweep, 1)
    restore = back_up()
    wait(hours=25)
    tick()
    assert sweep.recurrences.count() == 1
    assert f"Sweep {sweep.pk}, 'Custom {sweep.pk}', recurs next on" in restore()
    tick()
    assert sweep.recurrences.count() == 0
    wait(hours=24)
    tick()
    assert sweep.recurrences.count() == 1


def test_times_that_were_set_by_a_clock_far_ahead_hold_nothing_up(sweep, end_next):
    later = timezone.now() + timedelta(days=3650)
    sweep.change(every_days=7, next_at=later)
    sweep.runs.update(due_at=later)
    end_next()
    assert [run.state for run in sweep.runs.all()][:2] == ["succeeded", "queued"]
    assert Sweep.objects.get().next_at == sweep.created_at + timedelta(days=7)


def test_one_that_is_cut_short_in_its_last_migration_sends_nothing_again(
    owner, back_up, monkeypatch
):
    def interrupt(_):
        raise KeyboardInterrupt

    for state in (Run.State.SUCCEEDED, Run.State.READY):
        sweep = Sweep.objects.create(owner=owner, key=state, title=state, typed={})
        Run.objects.create(sweep=sweep, point=1, tag=state, state=state)
    Notice.objects.create(owner=owner, destination="ines@example.org", key="k", text="Hello")
    restore = back_up()
    monkeypatch.setattr(NodeglassCommand, "prepare_database", interrupt)
    with pytest.raises(KeyboardInterrupt):
        restore()
    assert set(Run.objects.values_list("state", "sweep__state")) == {
        ("succeeded", "going"),
        ("unconfirmed", "paused"),
    }
    assert Notice.objects.get().state == Notice.State.UNCONFIRMED


def test_a_restored_sweep_that_had_finished_does_not_ask_to_be_resumed(
    sweep, back_up, end_next, tick
):
    restore = back_up()
    for _ in range(4):
        end_next()
    restore()
    tick(3)
    sweep.refresh_from_db()
    assert (sweep.stage, sweep.message) == ("finished", "")
