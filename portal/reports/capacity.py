"""This report compares the demand for each GPU model with its supply, to show what to buy."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np
from django.db import models

from queues import formatting
from queues.collector import samples
from queues.forecast.idle_gpus import Cause
from queues.limits.periods import midnight
from queues.models import CapacityDay, Cluster
from queues.snapshot import store
from queues.web.charts import axes, steps
from queues.web.charts.chart import Chart, Layer

# A model is short if this much of what was in service was held, and jobs waited for more than was
# idle in this much of the time.
SHORT_IF_HELD, SHORT_IF_WANTED = 0.8, 0.25
# Otherwise it is badly used if this much of it stood idle while jobs waited for it.
WASTED_IF_IDLE = 0.1
SPARE_IF_HELD = 0.5
_DEMAND_DRAWN = 3  # times the supply; one long queue would flatten all else
_LOSSES = {
    "outages": (Cause.DOWN, Cause.DRAINING),
    "fragmentation": (Cause.STRANDED, Cause.PLANNED, Cause.MISFIT),
    "limits": (Cause.LIMITED,),
}


class Verdict(models.TextChoices):
    SHORT = "short", "Short"
    BLOCKED = "blocked", "Idle while jobs wait"
    UNKNOWN = "unknown", "Not known"
    ENOUGH = "enough", "Enough"
    SPARE = "spare", "Has room"


class Waits(NamedTuple):
    size: str
    jobs: int
    median_s: float
    p90_s: float


@dataclass(frozen=True)
class GpuModel:
    """This is one GPU model over the period, or the CPUs of a cluster that has no GPUs."""

    resource: str
    days: list[CapacityDay]
    idle_s: Counter[str]  # by cause, as far as Nodeglass watched
    watched_s: float
    # Jobs whose model is not known, or that took shards, may have held this many hours of it too.
    uncounted_hours: float = 0
    uncounted_short_share: float = 0

    @property
    def unit(self) -> str:
        return "CPU" if self.resource == "cpu" else "GPU"

    @property
    def name(self) -> str:
        if model := self.resource.partition(":")[2]:
            return formatting.model_name(model)
        return f"{self.unit}s" if self.supply_hours else "Any model"

    def _hours(self, field: str) -> float:
        return float(sum(getattr(day, field) or 0 for day in self.days) / 3600)

    @cached_property
    def supply_hours(self) -> float:
        return self._hours("supply_s")

    @property
    def held_hours(self) -> float:
        return self._hours("held_s")

    @property
    def idle_awaited_hours(self) -> float:
        return self._hours("idle_awaited_s")

    @property
    def count(self) -> float:
        """Returns how many there were on the last day."""
        return self.days[-1].supply_s / self.days[-1].covered_s

    @property
    def held_share(self) -> float:
        return min(1, self.held_hours / (self.supply_hours - self._hours("out_s") or 1))

    @property
    def short_share(self) -> float:
        return sum(day.short_s for day in self.days) / self.covered_s

    @property
    def covered_s(self) -> int:
        return sum(day.covered_s for day in self.days)

    @property
    def watched_share(self) -> float:
        return min(1, self.watched_s / self.covered_s)

    @property
    def has_all_outages(self) -> bool:
        return all(day.out_s is not None for day in self.days)

    @cached_property
    def lost_hours(self) -> dict[str, float | None]:
        """Returns the hours lost to outages, fragmentation and limits.

        Accounting records outages. The other two are known only for times when Nodeglass ran.
        """
        seen: dict[str, float | None] = {
            loss: sum(self.idle_s[cause] for cause in causes) / 3600 if self.watched_s else None
            for loss, causes in _LOSSES.items()
        }
        is_accounted = any(day.out_s is not None for day in self.days)
        return seen | ({"outages": self._hours("out_s")} if is_accounted else {})

    @cached_property
    def verdict(self) -> Verdict | None:
        if not self.supply_hours:
            return None
        at_most = self.held_share + self.uncounted_hours / self.supply_hours
        if self.held_share >= SHORT_IF_HELD and self.short_share >= SHORT_IF_WANTED:
            return Verdict.SHORT
        is_wanted = max(self.short_share, self.uncounted_short_share) >= SHORT_IF_WANTED
        if at_most >= SHORT_IF_HELD and is_wanted:
            return Verdict.UNKNOWN
        if self.held_share >= SHORT_IF_HELD:
            return Verdict.ENOUGH
        if self.idle_awaited_hours >= WASTED_IF_IDLE * self.supply_hours:
            return Verdict.BLOCKED
        return Verdict.SPARE if at_most < SPARE_IF_HELD else Verdict.ENOUGH

    @cached_property
    def waits(self) -> list[Waits]:
        """Lists all jobs first, and then each size that has any."""
        by_size = [
            np.concatenate(some)
            for some in zip(*(day.waits_by_size() for day in self.days), strict=True)
        ]
        each = zip(["All", *self._sizes()], [np.concatenate(by_size), *by_size], strict=True)
        return [
            Waits(size, len(own), *np.percentile(own, (50, 90), method="inverted_cdf").tolist())
            for size, own in each
            if len(own)
        ]

    def _sizes(self) -> Iterator[str]:
        least = 1
        for most in self.days[0].sizes:
            yield f"{least:,}–{most:,} {self.unit}s" if least < most else f"1 {self.unit}"
            least = most + 1
        yield f"{least:,} or more"

    def chart(self, first: date, last: date) -> Chart:
        spans = [(start := midnight(day.day), start + timedelta(days=1)) for day in self.days]
        fields = "supply_s", "out_s", "held_s", "awaited_s"
        means = [[(getattr(day, one) or 0) / day.covered_s for one in fields] for day in self.days]
        supply, out, held, awaited = np.array(means).T
        demand = np.minimum(held + awaited, _DEMAND_DRAWN * supply.max() or np.inf)
        axis = axes.TimeAxis(midnight(first), midnight(last + timedelta(days=1)))
        scale = axes.up_to(1.05 * max(supply.max(), demand.max()))
        series = (
            ("awaited", "Pending", demand),
            ("busy", "Held", held),
            ("line supply", "In service", supply - out),
        )
        layers = [
            Layer(
                style,
                label,
                steps.path(
                    axis,
                    scale,
                    zip(spans, values.tolist(), strict=True),
                    is_area="line" not in style,
                ),
            )
            for style, label, values in series
        ]
        text = "{0.day} {0:%b %Y}, on average\n{3:,.0f} held and {4:,.0f} pending\n"
        text += "{1:,.0f} in total, {2:,.0f} out of service"
        tips = [
            steps.tip(axis, span, text.format(span[0], *own))
            for span, own in zip(spans, means, strict=True)
        ]
        return Chart(f"Demand for {self.name}", "", axis, scale.ticks, layers, tips)


def models_of(cluster: Cluster, first: date, last: date) -> list[GpuModel]:
    """Returns the GPU models, starting with the one that was in short supply for the longest."""
    days, idle_s = defaultdict(list), defaultdict[str, Counter[str]](Counter)
    for day in cluster.capacity_days.filter(day__range=(first, last)).order_by("day"):
        days[day.resource].append(day)
    watched_s = defaultdict[str, float](float)
    watched = cluster.samples.filter(
        span_s=samples.DAY, starts_at__range=(midnight(first), midnight(last))
    )
    for weight_s, by_model in watched.values_list("weight_s", "idle_by_model"):
        for model, means in by_model.items():
            watched_s[resource := f"{CapacityDay.GPU}:{model}"] += weight_s
            idle_s[resource].update({cause: mean * weight_s for cause, mean in means.items()})
    found = [GpuModel(name, own, idle_s[name], watched_s[name]) for name, own in days.items()]
    unnamed = next((one for one in found if not one.supply_hours), None)
    shareable = _shareable(cluster)
    return sorted((_with_doubt(one, unnamed, shareable) for one in found), key=_urgency)


def _shareable(cluster: Cluster) -> Counter[str]:
    """Counts today's GPUs that can be lent out in shards or by MPS."""
    each, found = store.get(cluster).nodes.gpus, Counter[str]()
    for gpus, nodes in zip(each.values, np.bincount(each.codes).tolist(), strict=False):
        for gpu in (gpu for gpu in gpus if gpu.shares):
            found[f"{CapacityDay.GPU}:{(gpu.type or '').lower()}"] += nodes
    return found


def _with_doubt(model: GpuModel, unnamed: GpuModel | None, shareable: Counter[str]) -> GpuModel:
    shared_hours = shareable[model.resource] * model.covered_s / 3600
    return replace(
        model,
        uncounted_hours=shared_hours + (unnamed.held_hours if unnamed else 0),
        uncounted_short_share=1 if shared_hours else unnamed.short_share if unnamed else 0,
    )


def _urgency(model: GpuModel) -> tuple[bool, bool, float, float]:
    is_short, is_known = model.verdict == Verdict.SHORT, model.verdict != Verdict.UNKNOWN
    return not is_short, is_known, -model.short_share * is_short, -model.supply_hours
