"""This module decides whether a point is slower than its baseline by more than the noise."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from django.db.models import Q, QuerySet
from django.utils.text import get_text_list

from launcher import visibility
from launcher.core.names import LOG_FILE
from launcher.core.spec import Figure
from launcher.models import Baseline, Run, Sweep
from launcher.results import matching, rows
from launcher.results.matching import Index
from launcher.results.rows import Row
from queues.models import Person

DEVIATIONS = 3
MIN_TOLERANCE = 0.03
ASSUMED_TOLERANCE = 0.10  # with too few repeats to know the noise
MIN_SAMPLES = 3
HISTORY = 20  # earlier occurrences of a recurring sweep
MAX_SEARCHED = 200  # points of baselines, for the nearest to one that none matches
MAX_EXPLAINED = 6  # of those, the ones whose differences are put into words
MAX_DIFFERENCES = 4


@dataclass(frozen=True, slots=True)
class Change:
    figure: Figure
    reference: float
    share: float  # above 0 if the figure has risen
    tolerance: float
    is_noise_known: bool
    is_pinned: bool  # or else the reference is the recurring sweep's history

    @property
    def worsening(self) -> float:
        return -self.share if self.figure.better == "higher" else self.share

    @property
    def is_regression(self) -> bool:
        return self.worsening > self.tolerance

    @property
    def text(self) -> str:
        return f"{self.share:+.1%}".replace("-", "−")


class Comparison:
    """Points are compared with the viewer's baselines, or else a recurring sweep's history."""

    def __init__(self, viewer: Person, points: Sequence[Row]) -> None:
        self._viewer, visible = viewer, visibility.visible_sweeps(viewer)
        names = {row.sweep.template_name for row in points}
        self._own = Baseline.objects.filter(owner_id=viewer.pk, sweep__template_name__in=names)
        self._visible = self._own.filter(sweep__in=visible)
        self._pins = pins(self._visible)
        self._unmatched = {row for row in points if row.valid and not self.is_baseline(row)}
        self._without_figures: dict[Row, Sweep] = {}
        self._references: dict[Row, tuple[list[Row], list[Row]]] = {}  # pinned and earlier points
        # This holds each compared point's worst regression, or else the change in its main figure.
        self.changes: dict[Row, Change] = {}

        settings = {row.setting for row in self._unmatched}
        candidates = self._pinned(rows.succeeded(self._sweeps, settings))
        self._by_setting: dict[str, list[Row]] = defaultdict(list)
        for row in candidates:
            self._by_setting[row.setting].append(row)
        pinned = Index(candidates)
        earlier = {
            sweep: Index(rows.succeeded(_earlier_occurrences(sweep, visible), settings))
            for sweep in {row.sweep for row in self._unmatched}
        }
        for row in [row for row in points if row in self._unmatched]:
            baseline = self._chosen(row, pinned.like(row))
            self._references[row] = baseline, earlier[row.sweep].like(row)
            if each := list(_compare(row, *self._references[row])):
                regressions = [change for change in each if change.is_regression]
                self.changes[row] = max(regressions, key=lambda one: one.worsening, default=each[0])
                self._unmatched.remove(row)
            elif baseline:
                self._without_figures[row] = baseline[0].sweep

    @property
    def regressions(self) -> int:
        return sum(change.is_regression for change in self.changes.values())

    @cached_property
    def has_baselines(self) -> bool:
        return self._own.exists()

    @property
    def unmatched(self) -> int:
        """Counts the points that have figures but nothing to be compared with."""
        return len(self._unmatched)

    def is_baseline(self, row: Row) -> bool:
        return row.place in self._pins

    def change_in(self, row: Row, key: str) -> Change | None:
        changes = _compare(row, *self._references.get(row, ([], [])))
        return next((one for one in changes if one.figure is row.sweep.figures[key]), None)

    def noise_band(self, row: Row, key: str) -> Change | None:
        """Returns the reference of a point's figure, with the noise of that reference alone."""
        pinned, past = ([row], []) if self.is_baseline(row) else self._references.get(row, ([], []))
        own = next(iter(pinned or past), None)
        changes = _compare(own, pinned, past) if own else ()
        return next(
            (one for one in changes if own and one.figure is own.sweep.figures.get(key)), None
        )

    def why_not(self, row: Row) -> str:
        """Returns why a point that has figures was compared with nothing, or ""."""
        if row not in self._unmatched:
            return ""
        if not self.has_baselines:
            return f"You have pinned no baseline for {row.sweep.template.spec.title}."
        if not self._sweeps:
            return "The sweep that you pinned is no longer shared with you."
        if sweep := self._without_figures.get(row):
            return f"The baseline “{sweep}” has no metric of the same name, unit and kind."
        if all(sweep.is_import != row.sweep.is_import for sweep in self._sweeps):
            return "Imported logs are compared only with other imported logs."
        if matching.is_hardware_unknown(row):
            return "Its hardware is not named, and the log does not say on which hosts it ran."
        return self._nearest(row)

    def _chosen(self, row: Row, alike: list[Row]) -> list[Row]:
        """Keeps one sweep's matches, preferring the same hosts, more traits and a later pin."""
        near = [other for other in alike if matching.has_same_hosts(row, other)] or alike
        best = max(near, key=lambda one: (len(one.traits), self._pins[one.place]), default=None)
        return [other for other in near if best and other.sweep == best.sweep]

    def _nearest(self, row: Row) -> str:
        def explained(other: Row) -> tuple[list[str], Row]:
            sweeps = (row.sweep, other.sweep)
            with_texts = all(visibility.may_read_texts(self._viewer, one) for one in sweeps)
            return matching.differences(row, other, with_texts=with_texts), other

        searched = (*self._by_setting[row.setting][:MAX_SEARCHED], *self._sample)
        near = [one for one in searched if one.sweep.is_import == row.sweep.is_import]
        near.sort(key=lambda other: matching.distance(row, other))
        found = [explained(other) for other in near[:MAX_EXPLAINED]]
        if not (found := [pair for pair in found if pair[0]]):
            return "No configuration of your baselines has the same values and hardware."
        differences, nearest = min(found, key=lambda pair: len(pair[0]))
        if more := len(differences[MAX_DIFFERENCES:]):
            differences[MAX_DIFFERENCES:] = [f"{more} more"]
        return f"The baseline “{nearest.sweep}” differs in {get_text_list([*differences], 'and')}."

    @cached_property
    def _sweeps(self) -> list[Sweep]:
        return list(Sweep.objects.filter(pk__in=self._visible.values("sweep")))

    @cached_property
    def _sample(self) -> list[Row]:
        """Returns the first points of each baseline, whatever their setting."""
        each = max(1, MAX_SEARCHED // len(self._sweeps))
        by_sweep = itertools.groupby(sorted(self._pins), key=lambda place: place[0])
        last = [Q(sweep=pk, point__lte=list(some)[:each][-1][1]) for pk, some in by_sweep]
        runs = Run.objects.filter(Q(*last[-MAX_SEARCHED:], _connector=Q.OR))
        return self._pinned(rows.of(self._sweeps, runs.filter(state=Run.State.SUCCEEDED)))

    def _pinned(self, points: Iterable[Row]) -> list[Row]:
        return [row for row in points if self.is_baseline(row)]


def pins(baselines: QuerySet[Baseline]) -> dict[tuple[int, int, str], int]:
    """Maps each baseline's `Row.place` to its id, which is higher for a later pin."""
    listed = baselines.values_list("sweep", "point", "hardware", "pk")
    return {(sweep, point, hardware): pk for sweep, point, hardware, pk in listed}


def _compare(row: Row, baseline: list[Row], history: list[Row]) -> Iterator[Change]:
    """An imported log's reference is the baseline's log with its file name, if there is one."""
    name = row.identity.get(LOG_FILE)
    same_name = [other for other in baseline if other.identity.get(LOG_FILE) == name]
    for key, figure in row.sweep.figures.items():
        own, pinned, past = (_samples(some, key, figure) for some in ([row], baseline, history))
        if figure.better == "neither" or not own or not (pinned or past):
            continue
        if reference := statistics.median(_samples(same_name, key, figure) or pinned or past):
            noises = [_deviation(some) for some in (own, pinned, past) if len(some) >= MIN_SAMPLES]
            measured = max(MIN_TOLERANCE, DEVIATIONS * max(noises or [0]) / abs(reference))
            yield Change(
                figure,
                reference,
                (statistics.median(own) - reference) / abs(reference),
                measured if noises else ASSUMED_TOLERANCE,
                bool(noises),
                bool(pinned),
            )


def _samples(points: Iterable[Row], key: str, figure: Figure) -> list[float]:
    return [sample for row in points for sample in row.samples_of(key, figure)]


def _deviation(samples: Sequence[float]) -> float:
    """Estimates noise, from five samples on by the median so that one outlier hides no other."""
    if len(samples) < 5:
        return statistics.stdev(samples)
    middle = statistics.median(samples)
    return 1.4826 * statistics.median(abs(sample - middle) for sample in samples)


def _earlier_occurrences(sweep: Sweep, visible: QuerySet[Sweep]) -> list[Sweep]:
    if sweep.origin_id is None:
        return []
    series = visible.filter(Q(pk=sweep.origin_id) | Q(origin=sweep.origin_id), pk__lt=sweep.pk)
    return list(series[:HISTORY])
