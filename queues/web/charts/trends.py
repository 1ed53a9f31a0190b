from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from operator import attrgetter

from django.utils import timezone

from queues import formatting, units
from queues.capacity.classes import Resource
from queues.collector import samples
from queues.collector.samples import DAY, HOUR, MINUTE
from queues.forecast.idle_gpus import Cause
from queues.models import Cluster, Sample
from queues.web.charts import axes, steps
from queues.web.charts.chart import Chart, Layer, Tip

Value = Callable[[Sample], float | None]
Tooltip = Callable[[Sample], str]
Series = tuple[str, str, Value]  # the style "line" is a line, and any other is an area


@dataclass(frozen=True, slots=True)
class Period:
    label: str
    span_s: int
    spans: int

    @property
    def length_s(self) -> int:
        return self.span_s * (self.spans - 1)  # the last span has only begun


PERIODS = {
    "hour": Period("Hour", MINUTE, 60),
    "6h": Period("6 hours", MINUTE, 360),
    "day": Period("Day", 20 * MINUTE, 72),
    "week": Period("Week", HOUR, 168),
    "month": Period("Month", 6 * HOUR, 120),
    "year": Period("Year", DAY, 365),
}


class Trends:
    def __init__(self, cluster: Cluster, period: Period, *, with_rebuilt: bool = True) -> None:
        self._cluster = cluster
        self._span = span = timedelta(seconds=period.span_s)
        end = samples.start_of(timezone.now(), period.span_s) + span
        self.axis = axes.TimeAxis(end - span * period.spans, end)
        self._span_width = round(100 / period.spans, 4)
        stored = cluster.samples.filter(
            span_s=period.span_s, starts_at__gte=self.axis.start, starts_at__lt=end
        )
        stored = stored if with_rebuilt else stored.filter(rebuilt_from="")
        self.samples = list(stored.order_by("starts_at"))

    def charts(self, private: Collection[str]) -> list[Chart]:
        """Returns the charts. They sum over all users, so data under PrivateData has none."""
        found = []
        if self.samples and "nodes" not in private:
            if any(sample.gpus for sample in self.samples):
                found.append(self._allocation("GPUs", "gpus", Resource.GPU))
            found.append(self._allocation("CPUs", "cpus", Resource.CPU))
            if self._cluster.allots_memory:
                found.append(self._allocation("Memory", "memory_mib", Resource.MEMORY))
        if self.samples and "jobs" not in private:
            found += [self._queue(), self._waits()]
        return found

    def _allocation(self, title: str, field: str, resource: Resource) -> Chart:
        total, allocated, out = (attrgetter(field + end) for end in ("", "_allocated", "_out"))

        def tip(sample: Sample) -> str:
            text = f"{resource.figure(allocated(sample))} of {resource.words(total(sample))}"
            if not total(sample):
                return "Not known" if sample.rebuilt_from else "None"
            if sample.rebuilt_from == Sample.JOBS:
                return f"{text} allocated. What was out of service is not known"
            return f"{text} allocated, {resource.figure(out(sample))} out of service"

        numbers = axes.round_sizes_mib() if resource == Resource.MEMORY else axes.round_numbers()
        scale = axes.up_to(max(map(total, self.samples)), numbers, resource.figure)
        series: list[Series] = [
            ("out", "Out of service", total),
            ("idle", "Idle", lambda sample: total(sample) - out(sample)),
            ("busy", "Allocated", allocated),
        ]
        share = self._mean(allocated) / (self._mean(total) or 1)
        return self._chart(title, f"{share:.0%} allocated on average", scale, series, tip)

    def share_allocated(self, resource: Resource) -> str:
        """Returns an SVG path of the share that was allocated."""
        field = "memory_mib" if resource == Resource.MEMORY else f"{resource}s"
        total, allocated = attrgetter(field), attrgetter(f"{field}_allocated")
        return self._path(
            lambda one: min(1, allocated(one) / (total(one) or 1)), axes.up_to(1), is_area=True
        )

    def idleness(self) -> Chart:
        """Charts the idle GPUs, stacked by cause."""

        def up_to(last: Cause) -> Value:
            causes = seen[: seen.index(last) + 1]
            return lambda sample: sum(sample.idle_gpus.get(cause, 0) for cause in causes)

        def tip(sample: Sample) -> str:
            means = ((cause.label, sample.idle_gpus.get(cause, 0)) for cause in seen)
            return "\n".join(f"{label}: {n:,.0f}" for label, n in means if n >= 0.5) or "none"

        seen = [cause for cause in Cause if self.idle_hours(cause)]
        totals = [sum(sample.idle_gpus.values()) for sample in self.samples]
        scale = axes.up_to(max(totals, default=0))
        series = [(f"cause {c.value}", str(c.label), up_to(c)) for c in reversed(seen)]
        return self._chart("Idle GPUs", "", scale, series, tip)

    def idle_hours(self, cause: Cause) -> float:
        return float(sum(one.idle_gpus.get(cause, 0) * one.weight_s for one in self.samples) / 3600)

    def _queue(self) -> Chart:
        highest = max(max(sample.running, sample.waiting) for sample in self.samples)
        scale = axes.up_to(highest * 1.1)
        running, waiting = attrgetter("running"), attrgetter("waiting")
        series = [("busy", "Running", running), ("line", "Pending", waiting)]
        tip = "{0.running:,.0f} running, {0.waiting:,.0f} pending".format
        summary = f"{self._mean(waiting):,.0f} pending on average"
        return self._chart("Jobs", summary, scale, series, tip)

    def _waits(self) -> Chart:
        def mean(sample: Sample) -> float | None:
            return sample.total_wait_s / sample.started if sample.started else None

        def longest(sample: Sample) -> float | None:
            return sample.longest_wait_s if sample.started else None

        def tip(sample: Sample) -> str:
            said = _waited(sample.started, sample.total_wait_s)
            most = f", at most {units.duration(sample.longest_wait_s)}"
            return said + most if sample.started > 1 else said

        highest = max(sample.longest_wait_s for sample in self.samples)
        scale = axes.up_to(highest * 1.1, axes.round_durations_s(), units.duration)
        series = [("busy", "Mean", mean), ("line", "Longest", longest)]
        started = sum(sample.started for sample in self.samples)
        summary = _waited(started, sum(sample.total_wait_s for sample in self.samples))
        return self._chart("Waits", summary, scale, series, tip)

    @cached_property
    def collected(self) -> str:
        """Returns an SVG path that covers the times for which there are samples."""
        return self._path(lambda _: 1, axes.up_to(1), is_area=True)

    @property
    def has_rebuilt(self) -> bool:
        return any(sample.rebuilt_from for sample in self.samples)

    def _mean(self, value: Callable[[Sample], float]) -> float:
        weighted = sum(value(sample) * sample.weight_s for sample in self.samples)
        return weighted / sum(sample.weight_s for sample in self.samples)

    def _chart(
        self, title: str, summary: str, scale: axes.Scale, series: Sequence[Series], tip: Tooltip
    ) -> Chart:
        layers = [
            Layer(style, label, self._path(value, scale, is_area=style != "line"))
            for style, label, value in series
        ]
        tips = [
            Tip(self.axis.place(one.starts_at), self._span_width, f"{self._when(one)}\n{tip(one)}")
            for one in self.samples
        ]
        return Chart(title, summary, self.axis, scale.ticks, layers, tips)

    def _when(self, sample: Sample) -> str:
        when = f"{units.duration(sample.span_s)} from {formatting.clock(sample.starts_at)}"
        is_partial = sample.span_s >= HOUR and sample.weight_s < 0.9 * sample.span_s
        if sample.rebuilt_from:
            return f"{when}, from accounting"
        return f"{when}, read for {units.duration(sample.weight_s)}" if is_partial else when

    def _path(self, value: Value, scale: axes.Scale, *, is_area: bool) -> str:
        each = (((one.starts_at, one.starts_at + self._span), value(one)) for one in self.samples)
        return steps.path(self.axis, scale, each, is_area=is_area)


def _waited(started: int, total_s: int) -> str:
    if not started:
        return "no job started"
    wait = units.duration(total_s / started)
    return f"1 job waited {wait}" if started == 1 else f"{started:,} jobs waited {wait} on average"
