"""Changing a sweep's targets, schedule and sharing with one Save."""

from launcher.models import Sweep
from queues.models import AuditEntry
from tests.support.forms import save_settings, values_of
from tests.support.pages import Page


def test_one_save_stores_every_field(measure, web):
    page = save_settings(web, measure(lambda _: 42), targets="answer >= 50", every_days=7)
    sweep = Sweep.objects.get()
    assert (sweep.typed["figure-targets"], sweep.every_days) == ("answer >= 50", 7)
    assert "The settings are saved." in page.text()


def test_a_bad_field_saves_nothing_and_keeps_all_that_was_typed(measure, web):
    page = save_settings(web, measure(lambda _: 42), targets="anser", every_days=7, at="04:30")
    kept = values_of(page, "#own-settings")
    assert [kept[name] for name in ("targets", "every_days", "at")] == [["anser"], ["7"], ["04:30"]]
    assert Sweep.objects.get().every_days is None


def test_saving_in_another_time_zone_leaves_the_schedule_alone(measure, web):
    sweep = measure(lambda _: 42)
    # The form offers this time of day, and notes 02:30 only if that is a different one.
    sweep.change(created_at=sweep.created_at.replace(hour=12))
    web.cookies["zone"] = "Europe/Berlin"
    save_settings(web, sweep, every_days=1, at="02:30")
    web.cookies["zone"] = "Asia/Tokyo"
    save_settings(web, sweep, targets="answer >= 50\r\nanswer >= 60")
    save_settings(web, sweep)
    sweep = Sweep.objects.get()
    assert (f"{sweep.time_of_day:%H:%M}", sweep.time_zone) == ("02:30", "Europe/Berlin")
    noted = AuditEntry.objects.filter(action="change sweep").order_by("pk")
    assert [one.detail.partition(":")[0] for one in noted] == ["every_days", "at", "targets"]
    assert len(sweep.targets) == 2


def test_targets_that_another_tab_has_changed_are_replaced_only_knowingly(measure, web):
    sweep = measure(lambda _: 42)
    old_tab = values_of(save_settings(web, sweep), "#own-settings")
    save_settings(web, sweep, targets="answer >= 1\r\nanswer >= 2")
    path = f"/sweeps/{sweep.pk}/settings/"
    page = Page(web.post(path, old_tab | {"targets": "answer >= 3"}))
    assert "changed to “answer >= 1 answer >= 2” meanwhile" in page.text(".error")
    web.post(path, values_of(page, "#own-settings"))
    assert [one.limit for one in Sweep.objects.get().targets] == [3]


def test_a_new_interval_keeps_a_time_that_summer_time_skips_tomorrow(db, time_machine, request):
    time_machine.move_to("2027-03-27 12:00+00:00")
    web, sweep = request.getfixturevalue("web"), request.getfixturevalue("measure")(lambda _: 1)
    web.cookies["zone"] = "Europe/Berlin"
    save_settings(web, sweep, every_days=1, at="02:30")
    save_settings(web, sweep, every_days=7)
    sweep.refresh_from_db()
    assert str(sweep.next_at) == "2027-04-03 00:30:00+00:00"
