"""These tests cover the flags of reservations, for the jobs in them and for those outside."""

from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from queues.scheduler.settings import PolicyRecord, SchedulingRecord
from tests.support.fake import now


@pytest.fixture(autouse=True)
def two_nodes(slurm):
    policy = PolicyRecord(memory_per_cpu_mib=1024)
    slurm.about = replace(slurm.about, scheduling=SchedulingRecord(policy=policy))
    for name in ("n1", "n2"):
        slurm.add_node(name)


@pytest.fixture
def plain(fit):
    """The option that names no reservation."""
    return lambda line: next(one for one in fit(line) if "--reservation" not in one["flags"])


def hours_until(option):
    return round((datetime.fromisoformat(option["starts_by"]) - now()) / timedelta(hours=1))


def test_a_magnetic_reservation_draws_in_a_job_that_fits_inside_it(plain, slurm, hold):
    slurm.add_reservation("r", "n1", users=("ines",), flags=("MAGNETIC",))
    assert plain("-N2 -t 10")["verdict"] == "later"  # it cannot be half in and half out
    hold("n2", cpus=32)
    assert plain("-N1 -t 10")["nodes"] == ["n1"]


def test_a_magnetic_reservation_that_has_not_begun_keeps_its_own_users_off(plain, slurm):
    slurm.add_reservation("r", "n[1-2]", 2, users=("ines",), flags=("MAGNETIC",))
    assert plain("-t 1:00:00")["fits_now"]
    assert hours_until(plain("-t 3:00:00")) == 2


def test_a_floating_reservation_keeps_long_jobs_off_for_good(plain, slurm, hold):
    slurm.add_reservation("r", "n[1-2]", 2, 1, users=("ines",), flags=("TIME_FLOAT",))
    assert plain("-t 1:00:00")["fits_now"]
    too_long = plain("-t 3:00:00")
    assert too_long["verdict"] == "unknown"
    assert "Reservation r keeps n1 for jobs that end within" in too_long["explanation"]
    for node in ("n1", "n2"):
        hold(node, 2, cpus=32)
    assert hours_until(plain("-t 1:00:00")) == 2


def test_no_job_may_name_a_floating_reservation(fit, slurm):
    slurm.add_reservation("r", "n1", 2, users=("ines",), flags=("TIME_FLOAT",))
    assert fit("--reservation=r -t 10")[0]["verdict"] == "never"


def test_a_job_gets_no_start_after_its_reservation_has_ended(fit, slurm, hold):
    slurm.add_reservation("r", "n1", -1, 3, users=("ines",))
    hold("n1", 5, cpus=32)
    (option,) = fit("--reservation=r -t 10")
    assert option["verdict"] == "unknown"
    assert "It cannot start before its reservation r ends" in option["explanation"]


def test_a_job_that_misses_a_daily_reservation_starts_with_the_next(fit, slurm, hold):
    slurm.add_reservation("r", "n1", -1, 3, users=("ines",), flags=("DAILY",))
    hold("n1", 5, cpus=32)
    assert hours_until(fit("--reservation=r -t 10")[0]) == 23


def test_a_job_may_name_several_reservations_and_takes_the_soonest(fit, slurm):
    slurm.add_reservation("later", "n1", 4, users=("ines",))
    slurm.add_reservation("open", "n2", users=("ines",))
    assert fit("--reservation=later,open -t 10")[0]["nodes"] == ["n2"]


@pytest.mark.parametrize(
    ("flags", "overrun_s", "is_stopped"),
    [((), 0, True), ((), 1800, True), ((), 7200, False), ((), None, False), (("FLEX",), 0, False)],
)
def test_a_job_longer_than_its_reservation_starts_and_may_be_stopped(
    fit, slurm, flags, overrun_s, is_stopped
):
    scheduling = replace(slurm.about.scheduling, reservation_overrun_s=overrun_s)
    slurm.about = replace(slurm.about, scheduling=scheduling)
    slurm.add_reservation("r", "n1", -1, 2, users=("ines",), flags=flags)
    (option,) = fit("--reservation=r -t 2:00:00")
    assert option["fits_now"]
    assert any("stopped with its reservation" in note for note in option["notes"]) == is_stopped
