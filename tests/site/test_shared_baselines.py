"""Pinning somebody else's sweep."""

import pytest

from launcher.models import Sweep
from tests.support.forms import save_settings
from tests.support.searching import settle


@pytest.fixture
def measured(slurm, as_):
    slurm.add_node("n1")

    def measuring(name, variables):
        typed = {"action": "submit", "variables": variables, "nodelist": "n1"}
        as_(name).post("/benchmarks/custom/", typed)
        return settle()

    return measuring


def test_a_shared_baseline_keeps_its_secrets_and_warns_its_owner(measured, as_):
    def reason():
        return as_("carol").visit(hers.get_absolute_url()).text("#unmatched")

    his, hers = measured("bob", "TOKEN=hush"), measured("carol", "")
    bob, path = as_("bob"), f"/sweeps/{his.pk}/change/"
    save_settings(bob, his, sharing="results")
    as_("carol").send(path, action="pin")
    assert reason().endswith("differs in its environment variables.")
    assert "1 other person has pinned it" in bob.visit(his.get_absolute_url()).text("#deletion")

    Sweep.objects.update(regressions=1)
    with bob.workers():
        save_settings(bob, his, sharing="private")
    assert reason().endswith("no longer shared with you.")
    assert Sweep.objects.get(pk=hers.pk).regressions != 1
