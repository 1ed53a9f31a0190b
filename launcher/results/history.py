"""This module follows one point over time, with its baseline and the changes to its software."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from django.db.models import Q
from django.utils import timezone

from launcher import visibility
from launcher.models import Baseline, Run
from launcher.results import plots, rows, system
from launcher.results.comparison import Change, Comparison
from launcher.results.matching import Index
from launcher.results.rows import Row
from queues.models import Person
from queues.units import with_unit
from queues.web.charts import axes
from queues.web.charts.axes import Scale, TimeAxis

MAX_SWEEPS = 500  # the latest
_SHORTEST_MARGIN = timedelta(seconds=30)


@dataclass(frozen=True, slots=True)
class Entry:
    row: Row
    at: datetime
    value: float
    change: Change | None  # against the baseline or the earlier runs
    is_baseline: bool
    software_changes: list[str]  # since the entry before


class History:
    """A history holds the like points in the sweeps of one owner, and the viewer's baseline."""

    def __init__(self, viewer: Person, row: Row, key: str) -> None:
        self.figure, sweep = row.sweep.figures[key], row.sweep
        pinned = Baseline.objects.filter(owner_id=viewer.pk).values("sweep")
        sweeps = visibility.visible_sweeps(viewer).filter(
            Q(owner_id=sweep.owner_id) | Q(pk__in=pinned),
            pk__in=Run.objects.filter(setting=row.setting).values("sweep"),
            template_name=sweep.template_name,
            is_check=False,
        )
        latest = list(sweeps[: MAX_SWEEPS + 1])
        self.is_cut = len(latest) > MAX_SWEEPS
        alike = Index(rows.succeeded(latest[:MAX_SWEEPS], [row.setting])).like(row)
        measured = sorted((one for one in alike if one.samples_of(key, self.figure)), key=_ended_at)
        comparison = Comparison(viewer, measured)
        self.entries = [
            Entry(
                one,
                _ended_at(one),
                one.figures[key],
                comparison.change_in(one, key),
                comparison.is_baseline(one),
                changes,
            )
            for one, changes in zip(measured, _software_changes(measured), strict=True)
        ]
        self.band = comparison.noise_band(measured[-1], key) if measured else None

    @cached_property
    def has_baseline(self) -> bool:
        return any(entry.is_baseline or entry.change for entry in self.entries)


class HistoryPlot:
    def __init__(self, history: History) -> None:
        entries, band, figure = history.entries, history.band, history.figure
        margin = max(_SHORTEST_MARGIN, (entries[-1].at - entries[0].at) / 25)
        time = TimeAxis(entries[0].at - margin, entries[-1].at + margin)
        noise = abs(band.reference) * band.tolerance if band else 0
        edges = [band.reference + noise, band.reference, band.reference - noise] if band else []
        self.across = Scale(time.place, time.ticks)
        self.up = axes.around([*(entry.value for entry in entries), *edges]).vertical()
        points = [
            (
                e.at,
                e.value,
                f"{timezone.localtime(e.at):%d %b %Y %H:%M}: {with_unit(e.value, figure.unit)}",
            )
            for e in entries
        ]
        series = plots.Series("", points, self.across, self.up)
        self.path = series.path
        self.marks = [
            (plots.Mark(time.place(at), self.up.place(value), text), entry)
            for (at, value, text), entry in zip(points, entries, strict=True)
        ]
        self.band = None
        if band:
            top, middle, bottom = map(self.up.place, edges)
            self.band = {"top": top, "middle": middle, "height": round(bottom - top, 2)}
        # A change is first seen in a run, and was made at some time since the run before.
        self.changes = [
            (round((time.place(before.at) + time.place(entry.at)) / 2, 2), entry.software_changes)
            for before, entry in itertools.pairwise(entries)
            if entry.software_changes
        ]


def _ended_at(row: Row) -> datetime:
    return max(run.ended_at or row.sweep.created_at for run in row.valid)


def _software_changes(points: Sequence[Row]) -> list[list[str]]:
    """Compares each point with the last that recorded the same thing, since not all of them do."""
    found, known = [], dict[str, str]()
    for row in points:
        versions = system.versions(row.valid[-1])
        changed = (name for name in versions if known.get(name, versions[name]) != versions[name])
        found.append([f"{name} {known[name]} → {versions[name]}" for name in changed])
        known |= versions
    return found
