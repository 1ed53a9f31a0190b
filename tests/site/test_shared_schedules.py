"""Sharing a sweep that repeats on a schedule."""

from datetime import timedelta

from django.utils import timezone

from launcher.models import Sweep
from launcher.running import recurrence
from queues.models import NodeResult
from tests.support.forms import save_settings, values_of
from tests.support.searching import SEARCH, settle


def test_sharing_covers_every_scheduled_repeat_and_its_verdicts(slurm, as_):
    for number in range(1, 5):
        slurm.add_node(f"n{number}")
    bob = as_("bob")
    bob.post(SEARCH, {"action": "submit"})
    first = settle()
    save_settings(bob, first, every_days=1)
    first.change(next_at=timezone.now() - timedelta(minutes=1))
    recurrence.recur(first.pk)
    settle()
    for sharing, shared in (("results", 8), ("private", 0)):
        save_settings(bob, first, sharing=sharing)
        assert [sweep.sharing for sweep in Sweep.objects.all()] == [sharing] * 2
        assert NodeResult.objects.filter(node_check__is_shared=True).count() == shared


def test_saving_in_an_old_tab_does_not_share_a_sweep_again(slurm, as_):
    slurm.add_node("n1")
    bob = as_("bob")
    bob.post("/benchmarks/custom/", {"action": "submit", "nodelist": "n1"})
    sweep = settle()
    old_tab = values_of(save_settings(bob, sweep, sharing="all"), "#own-settings")
    save_settings(bob, sweep, sharing="private", every_days=7)
    sent = bob.post(f"/sweeps/{sweep.pk}/settings/", old_tab | {"targets": "answer >= 5"})
    sweep = Sweep.objects.get()
    assert (sweep.sharing, sweep.every_days, len(sweep.targets)) == ("private", 7, 1)
    assert "Changed elsewhere, and kept so: Schedule, Sharing." in bob.visit(sent.url).text()
