"""A node that was confirmed slow stays so until a like search finds otherwise."""

import pytest
from django.utils import timezone

from launcher.models import Sweep
from launcher.running import dispatch
from queues.models import Cluster, NodeResult
from tests.support.searching import SEARCH, settle


@pytest.fixture
def search(web, slurm, collect, wait):
    """n2 has been confirmed slow. This starts another search."""
    for number in range(1, 5):
        slurm.add_node(f"n{number}")

    def start(**typed):
        wait(minutes=1)
        collect()
        web.post(SEARCH, {"token": Sweep.objects.count(), "action": "submit", **typed})
        return Sweep.objects.first()

    start()
    settle(slow="n2")
    return start


def slow_on_the_map(visit):
    return visit("/clusters/alpha/?colour=speed&mode=cpu").all(".node:has(.speed-slow) .name")


def test_a_clone_that_is_cancelled_early_leaves_it_slow(search, web, visit):
    for _ in range(6):  # more than the node's page lists
        clone = search()
        ended = {"state": "succeeded", "figures": {"answer": 40}, "ended_at": timezone.now()}
        clone.runs.filter(values__nodelist="n2").update(**ended)
        web.post(f"/sweeps/{clone.pk}/change/", {"action": "cancel"})
        dispatch.release_runs(clone.pk)
    assert NodeResult.objects.filter(node="n2", verdict="unclear").count() == 6
    assert slow_on_the_map(visit) == ["n2"]
    Cluster.objects.update(is_read_by_operator=True)
    page = visit("/clusters/alpha/nodes/n2/")
    assert page.all("#speed .verdict")[:2] == ["Slow", "Cannot tell"]
    assert page.all("#drain-slow")


def test_only_a_search_by_the_same_figure_clears_it(search, visit):
    search(figures=r"ANSWER = other: (\S+)")
    settle()
    assert slow_on_the_map(visit) == ["n2"]
    search()
    settle()
    assert slow_on_the_map(visit) == []


def test_each_node_is_held_against_its_own_baseline(search, web, visit):
    web.post(f"/sweeps/{Sweep.objects.get().pk}/change/", {"action": "pin"})
    search()
    assert settle(slow="n2").regressions == 0
    search()
    assert settle(slow="n3").regressions == 3  # its first run and both retests
