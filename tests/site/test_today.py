"""The admin's morning: one page, and one mail."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from portal import today
from portal.models import Topic
from queues.access.identities import collector_identity
from queues.access.permissions import Access
from queues.backends.slurm.values import diagnostics
from queues.models import Cluster
from queues.scheduler.records import LimitRecord
from tests.support.fake import now
from tests.support.notifying import inbox, mail, subscribe  # noqa: F401

PAGE = "/admin/today/"


@pytest.fixture
def trouble(slurm, cluster):
    slurm.add_node("n2", state="DOWN", reason="PSU", reason_at=now())
    slurm.add_node("n3", flags=("DRAIN",), reason="old", reason_at=now() - timedelta(days=3))
    slurm.add_job(user="bob", reason="DependencyNeverSatisfied", dependency="afterok:9(failed)")
    slurm.add_past_job(user="bob", state="FAILED")
    slurm.add_reservation("fans", "n2", starts_in_h=30, flags=("MAINT",), users=("root",))
    limit = LimitRecord(name="GrpTRESMins", resource="cpu", value=60_000, used=57_000)
    slurm.associations[0] = replace(slurm.associations[0], limits=(limit,))
    slurm.diagnostics = lambda: diagnostics.record({"threads": 3, "for_accounting": 5000}, "")


@pytest.mark.usefixtures("trouble")
def test_each_line_leads_to_its_page_and_its_action(as_):
    dana = as_("dana")
    page = dana.visit(PAGE)
    assert page.all("#needs-a-hand li > a:not(.button)") == [
        "5,000 of the controller’s messages wait for slurmdbd, so accounting lags",
        "n2 went down: PSU",
        "1 node went out of service over a day ago",
        "1 job cannot start, of bob",
        "Account ml has 50 of 1,000 CPU-hours left",
    ]
    assert page.all("#news .state") == ["Maintenance", "Jobs"]
    assert page.all(".today .button") == ["Resume…", "Select…", "Change…"]
    for path in page.attributes("main li a", "href"):
        dana.visit(path)
    assert not as_("sam").visit(PAGE).all("main .button")


def test_nothing_is_called_well_on_a_cluster_that_is_not_read(slurm, as_, collect, wait):
    dana = as_("dana")
    assert "Nothing was found" in dana.visit(PAGE).text("#needs-a-hand")
    slurm.go_down()
    wait(minutes=20)
    collect()
    assert "It has not been read for 20 min" in dana.visit(PAGE).text("#needs-a-hand")


def test_the_list_is_mailed_once_each_morning(trouble, subscribe, mail, inbox, wait, settings):  # noqa: F811
    local = timezone.now().astimezone(settings.LOCAL_TIME_ZONE)
    wait(hours=(4 - local.hour) % 24 + 1, minutes=-local.minute)
    subscribe("dana", [Topic.TODAY])
    assert mail(hours=1) == []
    (subject,) = mail(hours=1)
    assert "things need a hand on" in subject
    assert "alpha: 1 job cannot start, of bob" in inbox[-1].get_content()
    assert (mail(hours=10), len(mail(hours=14))) == ([], 1)


def test_a_personal_instance_that_rests_is_not_called_stale(cluster, collect, wait, settings):
    settings.PERSONAL = True
    collect()
    wait(minutes=14)
    assert today.items(Access(Cluster.objects.get(), collector_identity(cluster))) == []


def test_a_stopped_partition_and_each_coming_maintenance_are_listed(slurm, as_):
    slurm.add_node("n1")
    slurm.add_partition("main", state="DOWN")
    for day in (1, 2, 3, 9):
        slurm.add_reservation(f"m{day}", "n1", 24 * day, flags=("MAINT",), users=("root",))
    page = as_("dana").visit(PAGE)
    assert page.all("#needs-a-hand li > a") == ["1 partition not up: main (DOWN)"]
    assert len(page.all("#news li")) == 3


def test_a_new_reason_does_not_make_an_outage_new(slurm, as_):
    slurm.add_node("n1", state="DOWN", reason="dimm", reason_at=now() - timedelta(days=30))
    as_("dana")
    slurm.change_node("n1", reason="dimm, ticket 42", reason_at=now())
    assert "over a day ago" in as_("dana").visit(PAGE).text("#needs-a-hand")
