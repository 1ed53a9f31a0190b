import pytest

from queues.collector import cycle, schedule
from queues.collector.freshness import freshness
from queues.models import Cluster


@pytest.fixture
def due(cluster, collect):
    schedule.mark_watched(Cluster.objects.all())
    collect()
    return lambda: schedule.due(Cluster.objects.get())


def test_each_source_has_its_own_cadence(due, wait):
    assert due() == []
    wait(seconds=15)
    assert due() == ["jobs", "nodes", "placements", "recording"]
    wait(seconds=45)
    assert {"partitions", "allocations"} < set(due())
    assert "settings" not in due()


@pytest.mark.parametrize(
    ("status", "comes_along"), [({}, True), ({"took_s": 6.1}, False), ({"failures": 9}, False)]
)
def test_what_is_due_a_tick_later_comes_along_with_the_jobs_unless_it_is_slow_or_fails(
    cluster, due, wait, status, comes_along
):
    cluster.sources.filter(name="licenses").update(**{"took_s": 0, **status})
    wait(seconds=55)
    assert ("licenses" in due()) == comes_along
    cycle.collect(cluster, ["jobs", "nodes"])
    assert "licenses" not in due()


def test_a_slow_controller_is_asked_less_often(cluster, due, wait):
    cluster.sources.filter(name="jobs").update(took_s=16)
    wait(seconds=30)
    assert "jobs" not in due()
    wait(seconds=20)
    assert "jobs" in due()


@pytest.mark.parametrize("took_s", [6, 50])
def test_costly_placements_are_read_with_every_second_queue(cluster, due, wait, took_s):
    cluster.sources.filter(name="placements").update(took_s=took_s)
    wait(seconds=15)
    assert "placements" not in due()
    wait(seconds=15)
    assert "placements" in due()


def test_a_personal_instance_backs_off_until_someone_looks(due, wait, web):
    wait(minutes=6)
    assert due() == []
    web.get("/")
    assert "jobs" in due()


def test_a_site_never_backs_off(due, wait, settings):
    settings.PERSONAL = False
    wait(minutes=6)
    assert "jobs" in due()


def test_a_failed_source_is_tried_again_within_a_minute(slurm, collect, due, wait):
    slurm.go_down()
    for _ in range(12):
        collect()
    assert due() == []
    wait(seconds=60)
    assert "settings" in due()


def test_refresh_is_granted_once_however_many_ask(cluster, due):
    assert [schedule.ask_for_refresh(cluster) for _ in range(3)] == [True, False, False]
    assert due() == ["jobs", "nodes", "placements", "recording"]


def test_data_goes_stale_when_the_collector_stops(cluster, due, wait):
    assert not freshness(cluster).is_stale
    wait(minutes=2)
    assert freshness(cluster).is_stale
