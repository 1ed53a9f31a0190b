"""This form reads the period of a report, in whole days of UTC."""

from datetime import UTC, date, datetime, timedelta
from functools import cached_property

from django import forms
from django.http import QueryDict
from django.utils import timezone

from queues.filter_forms import Choice, FilterForm
from queues.limits.periods import midnight

EARLIEST, _LATEST = date(2000, 1, 1), date(2999, 1, 1)
_PRESETS = {"30d": "Last 30 days", "90d": "Last 90 days", "12mo": "Last 12 months"}
_YEARS_OFFERED = 5


def _day(label: str) -> forms.DateField:
    widget = forms.DateInput({"type": "date", "aria-label": label})
    return forms.DateField(label=label, required=False, widget=widget, input_formats=["%Y-%m-%d"])


class DaysForm(FilterForm):
    first = _day("First day")
    last = _day("Last day")

    @property
    def today(self) -> date:
        return timezone.localdate()

    def clean(self) -> None:
        for name in ("first", "last"):
            if (day := self.cleaned_data.get(name)) and not EARLIEST <= day < _LATEST:
                self.add_error(name, "Choose a day from the year 2000 on.")
        first, last = self.cleaned_data.get("first"), self.cleaned_data.get("last")
        if first and first > self.today:
            self.add_error("first", "It is in the future. Choose today or an earlier day.")
        elif first and last and last < first:
            self.add_error("last", "It is before the first day.")


class PeriodForm(DaysForm):
    """Chosen days win over a preset period."""

    period = Choice("", label="Period")

    def __init__(self, query: QueryDict, default: str) -> None:
        super().__init__(query)
        self._default = default
        years = range(self.today.year, self.today.year - _YEARS_OFFERED, -1)
        options = _PRESETS | {str(year): str(year) for year in years} | {default: ""}
        self.fields["period"] = Choice(_PRESETS[default], options, label="Period")

    @property
    def today(self) -> date:
        return timezone.now().astimezone(UTC).date()

    @cached_property
    def days(self) -> tuple[date, date]:
        """Returns the first and the last day. Without a first, it is a year before the last."""
        first, last, period = self.chosen("first"), self.chosen("last"), self.chosen("period")
        if first or last:
            last = min(last or self.today, self.today)
            return first or last - timedelta(days=364), last
        if (period := period or self._default).isdecimal():
            return date(int(period), 1, 1), min(date(int(period), 12, 31), self.today)
        if period == "12mo":
            return (self.today.replace(day=1) - timedelta(days=330)).replace(day=1), self.today
        return self.today - timedelta(days=int(period[:-1]) - 1), self.today

    @property
    def span(self) -> tuple[datetime, datetime]:
        first, last = self.days
        return midnight(first), min(midnight(last + timedelta(days=1)), timezone.now())
