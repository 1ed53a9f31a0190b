"""This module compares a point with the same benchmark on other nodes of the same hardware."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from launcher import visibility
from launcher.core.spec import SWEPT
from launcher.models import Run, Sweep
from launcher.results.rows import Row
from launcher.verdicts.outliers import MIN_SAMPLES, NodeTest, PeerComparison
from queues.models import Person

WITHIN = timedelta(days=30)
MAX_RUNS = 3000  # the latest
_PLACEMENT = ("nodelist", "exclude", "features", "reservation", "time")


@dataclass(frozen=True, slots=True)
class Standing:
    usual: float
    speed: float  # 1 at the usual figure, and less if it is worse
    is_slow: bool
    others: int  # the other nodes, or sets of nodes


class Peers:
    """Peers ran the same values and software on the same cluster, at about the same time."""

    def __init__(self, viewer: Person, points: Sequence[Row]) -> None:
        self._runs: dict[object, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
        self._comparisons: dict[object, PeerComparison] = {}
        ran = [row for row in points if row.valid and not row.sweep.is_import]
        if not ran:
            return
        self._sweeps = {row.sweep.pk: row.sweep for row in ran}
        times = [sweep.created_at for sweep in self._sweeps.values()]
        near = visibility.visible_sweeps(viewer).filter(
            template_name=ran[0].sweep.template_name,
            is_import=False,
            is_check=False,
            created_at__range=(min(times) - WITHIN, max(times) + WITHIN),
        )
        runs = Run.objects.filter(sweep__in=near, state=Run.State.SUCCEEDED, is_latest=True)
        runs = runs.exclude(nodelist="").exclude(hardware="").order_by("-pk")
        if len(settings := {row.setting for row in ran}) < MAX_RUNS:
            runs = runs.filter(setting__in=settings)
        self._names = [
            name
            for name, one in ran[0].sweep.template.spec.parameters.items()
            if one.type in SWEPT and not one.compared and name not in _PLACEMENT
        ]
        needed = ("sweep", "setting", "hardware", "values", "nodelist", "figures")
        found = list(runs.only(*needed)[:MAX_RUNS])
        others = {run.sweep_id for run in found} - self._sweeps.keys()
        self._sweeps |= Sweep.objects.in_bulk(others)
        for run in found:
            self._runs[self._kind(run)][run.nodelist].append(run)

    def standing(self, row: Row, key: str) -> Standing | None:
        """Returns None if too few other nodes ran it, or if the point's repeats moved about."""
        places = {run.nodelist for run in row.valid}
        if row.sweep.is_import or len(places) != 1:
            return None
        kind, figure = self._kind(row.valid[0]), row.sweep.figures[key]
        if len(self._runs[kind]) < MIN_SAMPLES:
            return None
        if (kind, key) not in self._comparisons:
            tests = [
                NodeTest((place,), figure=run.figures[key])
                for place, runs in self._runs[kind].items()
                for run in runs
                if key in run.figures and self._sweeps[run.sweep_id].figures.get(key) == figure
            ]
            is_lower = figure.better == "lower"
            self._comparisons[kind, key] = PeerComparison(tests, lower_is_better=is_lower)
        comparison = self._comparisons[kind, key]
        others = len(comparison.nodes) - (row.valid[0].nodelist in self._runs[kind])
        speed = comparison.speed(row.figures[key])
        if others < MIN_SAMPLES or comparison.usual is None or speed is None:
            return None
        return Standing(comparison.usual, speed, speed < 1 - comparison.tolerance, others)

    def _kind(self, run: Run) -> object:
        values = map(run.values.get, ("cluster", *self._names))
        return run.setting, run.hardware, *values
