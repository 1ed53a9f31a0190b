"""This module reads the moment in a map's address, and makes the control that moves it."""

from datetime import datetime, timedelta
from functools import cached_property

from django import forms
from django.utils import timezone

from queues import moments, units
from queues.access.permissions import Access
from queues.capacity.classes import Resource
from queues.filter_forms import Choice, FilterForm, Moment
from queues.web.charts.trends import PERIODS, Trends

_STEPS = {"1m": "1 min", "10m": "", "1h": "1 h", "1d": "1 day"}
_PERIODS = ("6h", "day", "week", "month", "year")


class MomentForm(FilterForm):
    at = Moment("Time", example="Go to a time")

    def clean_at(self) -> datetime | None:
        at: datetime | None = self.cleaned_data["at"]
        if at and at > timezone.now():
            raise forms.ValidationError("That is in the future.")
        return at

    @property
    def moment(self) -> datetime | None:
        return self.chosen("at") or None


class RewindForm(MomentForm):
    step = Choice("10 min", _STEPS, label="Step")
    period = Choice(
        "Day", {key: PERIODS[key].label * (key != "day") for key in _PERIODS}, label="Period"
    )


class Rewind:
    """The slider covers a period up to the present, which is widened until it has the moment."""

    def __init__(self, form: RewindForm, access: Access, resource: Resource) -> None:
        self.form, self._cluster, self._resource = form, access.cluster, resource
        self._now, self.at = timezone.now(), access.now
        wide_enough = (
            key
            for key in _PERIODS[_PERIODS.index(form.chosen("period") or "day") :]
            if (self._now - self.at).total_seconds() <= PERIODS[key].length_s
        )
        self.period = next(wide_enough, _PERIODS[-1])
        self.periods = [
            (key * (key != "day"), PERIODS[key].label, key == self.period) for key in _PERIODS
        ]
        self._step = timedelta(seconds=units.read_duration_s(form.chosen("step") or "10m"))
        self.typed = form["at"].value() if form.has_error("at") else Moment.write(form.moment)
        form.fields["step"].widget.attrs["form"] = "filters"

    @cached_property
    def trends(self) -> Trends:
        cluster, period = self._cluster, PERIODS[self.period]
        key = Trends, self.period, self._now.timestamp() // period.span_s
        return cluster.shared(key, lambda: Trends(cluster, period))

    @property
    def curve(self) -> str:
        key = Rewind, self.trends.axis, self._resource
        return self._cluster.shared(key, lambda: self.trends.share_allocated(self._resource))

    @property
    def seconds(self) -> dict[str, int]:
        axis = self.trends.axis
        times = {"first": axis.start, "last": axis.end, "at": self.at, "now": self._now}
        return {name: int(moment.timestamp()) for name, moment in times.items()}

    @property
    def earlier(self) -> str:
        """Returns the moment one step earlier. From the present, that step goes to a round time."""
        into_step = timedelta(seconds=self.at.timestamp() % self._step.total_seconds())
        return moments.write(self.at - (self._step if self.form.moment else into_step))

    @property
    def later(self) -> str | None:
        """Returns None if the next step leads to the present."""
        return moments.write(self.at + self._step) if self.at + self._step < self._now else None
