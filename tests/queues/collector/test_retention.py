"""History goes only by age, judged by a clock that can be trusted."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.utils import timezone

from portal.logins import link
from portal.reports import outages
from queues.access.identities import identity
from queues.access.permissions import Access
from queues.collector import cycle
from queues.collector.history_settings import HistorySettings
from queues.limits import budgets
from queues.models import AuditEntry, BudgetReading, HistoryCoverage, LedgerLine, NodeEvent
from queues.scheduler.records import LimitRecord


@pytest.fixture
def stored(cluster, collect):
    def read():
        collect()
        return sorted(cluster.jobs.values_list("name", flat=True))

    return read


@pytest.fixture
def past(cluster, slurm, stored):
    """Two jobs that accounting has since purged, so that a loss would be for good."""
    slurm.add_node("n1", state="DOWN", reason="fan")
    slurm.add_past_job(name="a", hours_ago=20 * 24)
    slurm.add_past_job(name="b", hours_ago=5)
    assert stored() == ["a", "b"]
    slurm.forgotten.clear()


@pytest.fixture
def watch(cluster, wait):
    """Lets days pass under the collector's eyes."""

    def watching(days):
        for _ in range(int(days * 72)):
            wait(minutes=20)
            cycle.collect(cluster, ["retention"])

    return watching


def keep(settings, **span):
    settings.HISTORY = HistorySettings(False, timedelta(**span), timedelta(**span))


@pytest.mark.parametrize("login", ["bob", ""])
def test_another_login_deletes_nothing(slurm, past, stored, wait, login):
    slurm.about = replace(slurm.about, login_user=login)
    for _ in range(2):
        wait(hours=2)
        assert stored() == ["a", "b"]


def test_going_back_to_my_own_jobs_keeps_those_of_others(slurm, stored, settings, wait):
    settings.HISTORY = HistorySettings(everyone=True)
    slurm.add_past_job(name="kept", user="bob", hours_ago=5)
    stored()
    settings.HISTORY = HistorySettings(everyone=False)
    wait(minutes=1)
    slurm.add_job(name="only seen in the queue", user="bob", state="RUNNING")
    stored()
    slurm.all_jobs.clear()
    stored()
    wait(hours=2)
    assert stored() == ["kept"]


@pytest.mark.parametrize("is_shared", [True, False], ids=["both clocks", "only ours"])
@pytest.mark.parametrize("days", [390, 4000, -4000])
def test_a_clock_that_jumps_deletes_nothing(cluster, slurm, past, stored, wait, days, is_shared):
    now = timezone.now()
    BudgetReading.objects.create(cluster=cluster, budget="b", day=now.date(), at=now, used_min=1)
    kinds = cluster.samples, NodeEvent.objects, BudgetReading.objects, LedgerLine.objects
    before = [set(rows.values_list("pk")) for rows in kinds]
    assert all(before)
    for jump in (days, -days):
        wait(days=jump)
        slurm.clock_ahead -= timedelta(days=0 if is_shared else jump)
        for _ in range(3):
            wait(minutes=1)
            assert stored() == ["a", "b"]
    assert all(old <= set(rows.values_list("pk")) for old, rows in zip(before, kinds, strict=True))


def test_what_ended_while_the_clock_was_ahead_is_read_once_it_is_right(slurm, stored, wait):
    stored()
    wait(days=100)
    stored()
    slurm.add_past_job(name="meanwhile", hours_ago=-1)
    wait(days=-100, hours=5)
    assert stored() == ["meanwhile"]
    assert HistoryCoverage.objects.get().check_before is None


def test_history_goes_as_it_grows_old(slurm, stored, settings, watch):
    keep(settings, days=2)
    slurm.add_past_job(name="a", hours_ago=40)
    slurm.add_past_job(name="b", hours_ago=5)
    assert stored() == ["a", "b"]
    watch(days=0.5)
    assert stored() == ["b"]
    assert timezone.now() - HistoryCoverage.objects.get().since < timedelta(days=2, minutes=1)


def test_a_gap_counts_once_the_clock_has_kept_to_it(cluster, past, wait, watch, monkeypatch):
    monkeypatch.setattr("queues.collector.trusted_clock.BELIEVED_AFTER", timedelta(hours=6))
    wait(days=390)
    watch(days=0.25)
    assert cluster.jobs.count() == 2
    watch(days=0.25)
    assert [job.name for job in cluster.jobs.all()] == ["b"]


@pytest.mark.parametrize("span", [{"minutes": 120}, {"days": 4}])
def test_a_slip_in_the_retention_deletes_nothing_and_is_pointed_out(
    past, stored, settings, visit, span
):
    keep(settings, **span)
    assert stored() == stored() == ["a", "b"]
    assert "so it is not in force" in visit("/jobs/").text()
    settings.HISTORY = HistorySettings(False)
    stored()
    assert "in force" not in visit("/jobs/").text()


def test_hours_are_not_in_force_unasked_even_in_a_new_home(slurm, stored, settings, watch):
    keep(settings, minutes=120)
    slurm.add_past_job(name="a", hours_ago=1)
    stored()
    watch(days=0.25)
    assert stored() == ["a"]


def test_a_shorter_retention_that_deletes_nothing_is_in_force_at_once(
    past, stored, settings, watch
):
    keep(settings, days=20, hours=3)
    assert stored() == ["a", "b"]
    watch(days=0.25)
    assert stored() == ["b"]


def test_prune_says_how_much_would_go_and_deletes_only_when_told(
    cluster, past, stored, settings, command, watch
):
    assert "needs no confirmation" in command("prune")
    keep(settings, days=1)
    with pytest.raises(CommandError, match="Nothing was changed"):
        command("prune")
    assert stored() == ["a", "b"]
    assert "alpha: 1 of 2 ended jobs, 0 node events" in command("prune", "--yes")
    assert [job.name for job in cluster.jobs.all()] == ["b"]
    assert AuditEntry.objects.get(action="prune").detail.startswith("1 of 2")
    watch(days=1)
    assert stored() == []


def test_prune_covers_a_cluster_that_only_up_was_given(cluster, past, stored, settings, command):
    keep(settings, days=1)
    stored()
    settings.CLUSTERS = {}
    assert "alpha: 1 of 2 ended jobs" in command("prune", "--yes")
    assert cluster.jobs.count() == 1


def test_empty_answers_delete_no_history(cluster, slurm, past, stored, wait):
    slurm.all_nodes.clear()
    slurm.all_partitions.clear()
    slurm.associations.clear()
    for _ in range(2):
        wait(hours=2)
        assert stored() == ["a", "b"]
    assert cluster.node_events.count() == 1


def test_a_shorter_retention_is_judged_by_all_that_it_will_delete(
    cluster, past, stored, settings, wait, command
):
    """After a holiday, the trusted clock lags, and catches up later."""
    wait(days=30)
    keep(settings, days=25)
    assert stored() == ["a", "b"]
    assert "so it is not in force" in cluster.sources.get(name="retention").warning
    said = command("prune", "--yes")
    assert "alpha: 2 of 2 ended jobs, 1 node event" in said
    assert "2 jobs will go later" in said


def test_a_new_home_needs_no_confirmation_for_a_node_that_is_long_down(cluster, slurm, stored):
    slurm.add_node("n1", state="DOWN", reason="fan", reason_at=timezone.now() - timedelta(days=500))
    stored()
    assert not cluster.sources.get(name="retention").warning


def test_the_past_is_read_again_as_another_login(slurm, stored, settings):
    """PrivateData may have hidden jobs from the earlier one."""
    settings.HISTORY = replace(settings.HISTORY, everyone=True)
    stored()
    slurm.about = replace(slurm.about, login_user="bob")
    slurm.add_past_job(name="was hidden", user="bob", hours_ago=50)
    assert stored() == ["was hidden"]


def test_what_was_dated_by_a_clock_that_ran_ahead_counts_in_no_figure(cluster, slurm, stored, wait):
    limit = LimitRecord(name="GrpTRESMins", resource="cpu", value=6000, used=60)
    slurm.add_association("lab", limits=(limit,))
    slurm.add_node("n1", gpus=8, state="DOWN", reason="fan")
    stored()
    wait(days=100)
    slurm.add_node("n1", gpus=8)
    stored()
    wait(days=-100, hours=1)
    stored()
    assert [record.lost for record in outages.records(cluster)] == [0]
    access = Access(cluster, identity(link.owner(), cluster))
    (budget,) = budgets.visible(access)
    for points in (budget.history, budgets.find(access, budget.key).history):
        assert max(at for at, _ in points) <= timezone.now()
