"""Sweeps whose cluster's name is pointed elsewhere, renamed or forgotten."""

from dataclasses import replace

import pytest
from django.core.management import CommandError

from launcher.models import Run, Sweep
from launcher.running import lifecycle
from queues.models import Cluster
from queues.scheduler.backend import Unreachable


def point_elsewhere(slurm):
    slurm.identity = replace(slurm.identity, name="beta")


def test_no_run_goes_to_another_cluster_and_the_sweep_goes_on_once_it_is_back(
    slurm, post, tick, end
):
    post(repeats=3, concurrency=1)
    tick()
    end()
    own = slurm.identity
    point_elsewhere(slurm)
    for _ in range(3):
        tick(minutes=5)
    assert len(slurm.submissions) == 1
    slurm.identity = own
    for _ in range(3):
        tick(minutes=1)
    assert len(slurm.submissions) == 2


def test_nothing_is_sent_even_before_a_collection_has_noticed(slurm, run):
    point_elsewhere(slurm)
    lifecycle.advance(run.pk)
    run.refresh_from_db()
    assert not slurm.submissions
    assert "leads to another cluster" in run.message


@pytest.mark.parametrize(("minutes", "sent"), [(0, 1), (3, 0)])
def test_a_busy_controller_gets_a_job_only_if_it_was_recognised_lately(
    slurm, run, wait, minutes, sent
):
    slurm.failures["identify"] = Unreachable("Socket timed out")
    wait(minutes=minutes)
    lifecycle.advance(run.pk)
    assert len(slurm.submissions) == sent


def test_a_clone_or_recurrence_follows_its_cluster_and_not_the_old_name(run, command):
    run.sweep.change(typed={**run.sweep.typed, "also": "alpha/gpu, alphabet/gpu"})
    command("cluster", "rename", "alpha", "old")
    typed = Sweep.objects.get().typed
    assert (typed["cluster"], typed["also"]) == ("old", "old/gpu, alphabet/gpu")
    assert Run.objects.get().values["cluster"] == "old"


@pytest.mark.parametrize("is_finished", [True, False])
def test_results_outlive_a_cluster_that_is_forgotten(
    measure, post, command, settings, visit, is_finished
):
    sweep = measure(lambda run: 42)
    if not is_finished:
        post(token="another", repeats=2)
    settings.CLUSTERS = {}
    said = command("cluster", "forget", "alpha", "--yes")
    assert ("gives up 2 unfinished runs" in said) != is_finished
    assert not Cluster.objects.filter(name="alpha").exists()
    assert not Run.objects.filter(state__in=Run.OPEN).exists()
    assert "42" in visit(sweep.runs.get().get_absolute_url()).text()
    assert "alpha" not in command("cluster", "list")
    with pytest.raises(CommandError, match="Nothing has been collected"):
        command("show", "nodes")
