from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from django.utils import timezone

from launcher.models import Sweep
from launcher.running import recurrence
from tests.support.forms import save_settings

BERLIN = ZoneInfo("Europe/Berlin")


@pytest.fixture(autouse=True)
def _an_ordinary_day(time_machine):
    """On the day before summer time begins, the next 02:30 is skipped."""
    time_machine.move_to("2026-06-01 10:00:00+00:00")


@pytest.fixture
def recur(measure, web):
    sweep = measure(lambda _: 1)
    web.cookies["zone"] = "Europe/Berlin"

    def asking(days, at):
        return save_settings(web, sweep, every_days=days, at=at), Sweep.objects.get(pk=sweep.pk)

    return asking


def test_a_sweep_recurs_at_the_chosen_hour_whatever_the_clocks_do(recur, monkeypatch):
    _, sweep = recur(1, "02:30")
    assert f"{sweep.next_at.astimezone(BERLIN):%H:%M}" == "02:30"
    sweep.created_at, found = datetime(2027, 3, 1, 23, 30, tzinfo=UTC), []
    for start in (datetime(2027, 3, 26, 12, tzinfo=UTC), datetime(2027, 10, 29, 12, tzinfo=UTC)):
        now = [start]
        monkeypatch.setattr(timezone, "now", lambda now=now: now[-1])
        for _ in range(3):
            now.append(recurrence.next_occurrence(sweep, 1))
        found += [f"{moment.astimezone(BERLIN):%d %H:%M}" for moment in now[1:]]
    assert found == ["27 02:30", "28 03:30", "29 02:30", "30 02:30", "31 02:30", "01 02:30"]


def test_a_time_that_cannot_be_read_changes_nothing(recur):
    page, sweep = recur(7, "25:00")
    assert ("Write the time like 03:00" in page.text(), sweep.every_days) == (True, None)
