"""Whether a point is slower than its baseline, by more than its noise."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from django.db import transaction
from django.db.models import Q, QuerySet

from launcher import visibility
from launcher.core.spec import Figure
from launcher.models import Baseline, Run, Sweep
from launcher.results import rows
from launcher.results.rows import Row
from queues.models import Person

DEVIATIONS = 3
LEAST_TOLERANCE = 0.03
ASSUMED_TOLERANCE = 0.10  # with too few repeats to know the noise
ENOUGH = 3
HISTORY = 20  # earlier turns of a recurring sweep

Key = tuple[str, str]  # the hardware, and the setting
Samples = list[Mapping[tuple[str, str], float]]  # figures by key and unit


@dataclass(frozen=True, slots=True)
class Change:
    figure: Figure
    reference: float
    share: float  # above 0 if the figure has risen
    tolerance: float
    is_noise_known: bool
    is_pinned: bool  # or else the reference is the earlier turns

    @property
    def worsening(self) -> float:
        return -self.share if self.figure.better == "higher" else self.share

    @property
    def is_regression(self) -> bool:
        return self.worsening > self.tolerance

    @property
    def text(self) -> str:
        return f"{self.share:+.1%}".replace("-", "−")


@transaction.atomic
def pin(person: Person, sweep: Sweep) -> int:
    """In place of any other for the same settings and hardware."""
    keys = set(_succeeded(sweep.runs.all()).values_list("hardware", "setting"))
    Baseline.objects.bulk_create(
        [Baseline(owner_id=person.pk, hardware=h, setting=s, sweep=sweep) for h, s in keys],
        500,
        update_conflicts=True,
        update_fields=["sweep"],
        unique_fields=["owner", "hardware", "setting"],
    )
    _count_again(person, sweep)
    return len(keys)


@transaction.atomic
def unpin(person: Person, sweep: Sweep) -> None:
    sweep.baselines.filter(owner_id=person.pk).delete()
    _count_again(person, sweep)


def count_regressions(sweep: Sweep) -> int:
    found = changes(sweep.owner, rows.of([sweep], sweep.runs.all()))
    return sum(change.is_regression for change in found.values())


def changes(viewer: Person, points: Sequence[Row]) -> dict[Row, Change]:
    """Of each point that has a reference: its worst regression, or else its headline figure."""
    visible = visibility.visible_sweeps(viewer)
    names = {row.sweep.template_name for row in points}
    own = Baseline.objects.filter(
        owner_id=viewer.pk, sweep__in=visible, sweep__template_name__in=names
    )
    pinned = {(h, s): pk for h, s, pk in own.values_list("hardware", "setting", "sweep")}
    of_pinned = {pk: _samples([pk]) for pk in set(pinned.values())}
    earlier = {sweep: _samples(_before(sweep, visible)) for sweep in {row.sweep for row in points}}
    if not pinned and not any(earlier.values()):
        return {}
    found = {}
    for row in points:
        by_hardware: dict[Key, Samples] = defaultdict(list)
        for run in row.valid:
            by_hardware[run.hardware, run.setting].append(_with_units(row.sweep, run.figures))
        each: list[Change] = []
        for key, now in by_hardware.items():
            if pinned.get(key) != row.sweep.pk:
                baseline = of_pinned[pinned[key]][key] if key in pinned else []
                each += _compare(row.sweep.figures, now, baseline, earlier[row.sweep][key])
        regressions = [change for change in each if change.is_regression]
        if each:
            found[row] = max(regressions, key=lambda change: change.worsening, default=each[0])
    return found


def _compare(
    figures: Mapping[str, Figure], now: Samples, baseline: Samples, history: Samples
) -> Iterable[Change]:
    for key, figure in figures.items():
        own, pinned, past = (
            [s[key, figure.unit] for s in some if (key, figure.unit) in s]
            for some in (now, baseline, history)
        )
        if figure.better == "neither" or not own or not (pinned or past):
            continue
        if reference := statistics.median(pinned or past):
            noises = [_deviation(some) for some in (own, pinned, past) if len(some) >= ENOUGH]
            measured = max(LEAST_TOLERANCE, DEVIATIONS * max(noises or [0]) / abs(reference))
            yield Change(
                figure,
                reference,
                (statistics.median(own) - reference) / abs(reference),
                measured if noises else ASSUMED_TOLERANCE,
                bool(noises),
                bool(pinned),
            )


def _deviation(samples: Sequence[float]) -> float:
    """From five on by the median, so that one bad night does not hide the next."""
    if len(samples) < 5:
        return statistics.stdev(samples)
    middle = statistics.median(samples)
    return 1.4826 * statistics.median(abs(sample - middle) for sample in samples)


def _before(sweep: Sweep, visible: QuerySet[Sweep]) -> list[int]:
    if sweep.origin_id is None:
        return []
    series = visible.filter(Q(pk=sweep.origin_id) | Q(origin=sweep.origin_id), pk__lt=sweep.pk)
    return list(series.values_list("pk", flat=True)[:HISTORY])


def _samples(sweep_ids: Sequence[int]) -> dict[Key, Samples]:
    found: dict[Key, Samples] = defaultdict(list)
    for sweep in Sweep.objects.filter(pk__in=sweep_ids):
        runs = _succeeded(sweep.runs.all())
        for hardware, setting, figures in runs.values_list("hardware", "setting", "figures"):
            found[hardware, setting].append(_with_units(sweep, figures))
    return found


def _with_units(sweep: Sweep, figures: Mapping[str, float]) -> dict[tuple[str, str], float]:
    return {(key, one.unit): figures[key] for key, one in sweep.figures.items() if key in figures}


def _succeeded(runs: QuerySet[Run]) -> QuerySet[Run]:
    return runs.filter(state=Run.State.SUCCEEDED, is_latest=True)


def _count_again(person: Person, like: Sweep) -> None:
    visibility.own_sweeps(person).filter(template_name=like.template_name).update(regressions=None)
