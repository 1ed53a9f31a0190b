"""What a search for slow nodes found is as private as its sweep."""

import pytest

from launcher.models import Sweep
from queues.models import NodeResult
from tests.support.forms import save_settings
from tests.support.searching import SEARCH, settle


@pytest.fixture
def share(slurm, as_):
    """Bob has found that n2 is slow. This sets who sees his sweep."""
    for number in range(1, 4):
        slurm.add_node(f"n{number}")
    bob = as_("bob")
    bob.post(SEARCH, {"action": "submit"})
    sweep = settle(slow="n2")
    return lambda sharing: save_settings(bob, sweep, sharing=sharing)


def sees(browser):
    on_map = browser.visit("/clusters/alpha/?colour=speed").all(".cell.speed-slow")
    on_page = browser.visit("/clusters/alpha/nodes/n2/").all("#speed")
    assert bool(on_map) == bool(on_page)
    return bool(on_map)


def test_results_follow_the_sharing_and_deletion_of_their_sweep(share, as_):
    bob, carol, sam = map(as_, ("bob", "carol", "sam"))
    assert [sees(bob), sees(carol), sees(sam)] == [True, False, True]
    share("results")
    assert sees(carol)
    share("private")
    assert not sees(carol)
    bob.send(f"/sweeps/{Sweep.objects.get().pk}/change/", action="delete")
    assert not sees(bob)
    assert not NodeResult.objects.exists()


def test_only_an_admin_is_offered_to_drain(share, as_):
    browsers = as_("bob"), as_("dana")
    for path in ("/clusters/alpha/nodes/n2/", Sweep.objects.get().get_absolute_url()):
        offered = [bool(one.visit(path).all("[href*='/drain/']")) for one in browsers]
        assert offered == [False, True]


def test_private_nodes_have_no_verdicts_and_cannot_be_searched(share, as_, make_private, wait):
    share("results")
    make_private("nodes")
    wait(minutes=11)
    carol = as_("carol")
    assert not carol.visit("/clusters/alpha/?colour=speed").all("#verdicts")
    page = carol.visit(Sweep.objects.get().get_absolute_url())
    assert "keeps its nodes private" in page.text("#verdict")
    assert not page.all(".kind")
    assert "shows you no nodes" in carol.visit(SEARCH).text("#problems")
