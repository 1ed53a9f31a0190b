"""These tests cover what one request's forecast leaves behind for the next."""

import gc
from dataclasses import replace
from datetime import timedelta

import pytest

from queues.access.identities import Identity
from queues.access.permissions import Access
from queues.forecast import fit as fitting
from queues.forecast.cluster_view import ClusterView
from queues.scheduler import sbatch_options
from queues.scheduler.records import LimitRecord
from tests.support.fake import now


@pytest.fixture(autouse=True)
def one_node_and_a_job_that_would_take_it(slurm, time_machine):
    time_machine.move_to("2026-06-01 10:00:01+00:00", tick=False)
    slurm.add_node("g1", gpus=8)
    slurm.add_association("ml", user="cy")
    slurm.add_job(user="bob", gpus=8, priority=9, reason="Priority", time_limit_s=7200)


@pytest.fixture
def answer(cluster):
    def asking(identity):
        view = ClusterView(Access(cluster, identity))
        request = sbatch_options.read("--gres=gpu:1 --mem=1G -t 10")
        options = fitting.ranked([(view, view.viewer)], request)
        return next(one.answer for one in options if not one.candidate.reservation)

    return asking


def test_a_hidden_job_is_not_named_because_another_viewer_saw_it(answer, collect):
    collect()
    assert "for job 101" in answer(Identity("ines")).explanation
    assert answer(Identity("cy", private=frozenset({"jobs"}), sees_all=False)).verdict == "now"


def test_plans_follow_a_partition_that_changed(answer, collect, slurm):
    collect()
    assert answer(Identity("ines")).verdict == "later"
    slurm.add_partition("main", max_cpus_per_node=2)
    collect()
    assert answer(Identity("ines")).verdict == "now"


def test_plans_follow_the_clock(answer, collect, time_machine):
    collect()
    first = answer(Identity("ines")).start
    time_machine.shift(600)
    assert answer(Identity("ines")).start == first + 600


def test_an_overdue_job_is_expected_to_end_a_minute_after_each_question(
    answer, collect, slurm, time_machine
):
    del slurm.all_jobs[101]
    slurm.add_job(on="g1", gpu_indices=range(8), ends_by=now() + timedelta(seconds=90))
    collect()
    first = answer(Identity("ines")).start
    time_machine.shift(100)
    assert answer(Identity("ines")).start == first + 70


def test_a_down_node_is_expected_back_once_its_maintenance_has_begun(
    answer, collect, slurm, time_machine
):
    del slurm.all_jobs[101]
    slurm.add_node("g1", gpus=8, state="DOWN")
    slurm.add_reservation("repair", "g1", 1, 2, flags=("MAINT",), users=("root",))
    collect()
    assert answer(Identity("ines")).verdict == "never"
    time_machine.shift(3700)
    assert answer(Identity("ines")).verdict == "later"


def test_a_job_ahead_is_planned_without_the_viewers_limits(answer, collect, slurm):
    slurm.change_job(101, time_limit_s=None)
    slurm.associations = [
        replace(one, limits=(LimitRecord(name="MaxWallPJ", value=minutes),))
        for one, minutes in zip(slurm.associations, (60, 120), strict=True)
    ]
    collect()
    assert answer(Identity("cy")).start == answer(Identity("ines")).start > now().timestamp() + 7200


@pytest.mark.parametrize("path", ["/fit/?gpus=1", "/clusters/alpha/jobs/101/"])
def test_a_views_arrays_are_freed_without_the_garbage_collector(web, collect, path, monkeypatch):
    monkeypatch.setattr("django.test.client.store_rendered_templates", lambda *_, **__: None)
    collect()
    gc.collect()
    gc.disable()
    try:
        assert web.get(path).status_code == 200
        assert not [one for one in gc.get_objects() if type(one) is ClusterView]
    finally:
        gc.enable()
