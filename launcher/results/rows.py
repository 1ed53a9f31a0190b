"""A point with all its repeats. Only runs that succeeded count towards its figures."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db.models import QuerySet

from launcher.models import Run, Sweep

_NEEDED = ("sweep", "point", "repeat", "attempt", "values", "setting", "state", "cause", "figures")


@dataclass(frozen=True, eq=False)
class Row:
    sweep: Sweep
    runs: list[Run]  # the latest attempt of each repeat
    with_texts: bool = False  # whether the viewer may read its fixed variables

    @property
    def key(self) -> str:
        return f"{self.sweep.pk}.{self.runs[0].point}"

    @cached_property
    def valid(self) -> list[Run]:
        return [run for run in self.runs if run.state == Run.State.SUCCEEDED]

    @cached_property
    def values(self) -> dict[str, Any]:
        kinds = " / ".join(sorted({run.hardware for run in self.runs} - {""}))
        fixed = self.sweep.fixed_variables if self.with_texts else {}
        return {**fixed, **self.runs[0].values, "hardware": kinds, "sweep": self.sweep.pk}

    @cached_property
    def figures(self) -> dict[str, float]:
        """Medians."""
        keys = {key for run in self.valid for key in run.figures}
        return {key: statistics.median(self.samples(key)) for key in keys}

    @property
    def shown(self) -> Run:
        """The run that its link leads to."""
        return (self.valid or self.runs)[0]

    @property
    def statuses(self) -> list[tuple[Run, int]]:
        """One run of each status, and how many have it."""
        counts = Counter(run.status for run in self.runs)
        return [(next(r for r in self.runs if r.status == name), n) for name, n in counts.items()]

    def samples(self, key: str) -> list[float]:
        return [run.figures[key] for run in self.valid if key in run.figures]

    def spread(self, key: str) -> float | None:
        """Half the range, as a share of the median."""
        samples = self.samples(key)
        if len(samples) < 2 or not self.figures[key]:
            return None
        return (max(samples) - min(samples)) / 2 / abs(self.figures[key])


def of(sweeps: Iterable[Sweep], runs: QuerySet[Run], *, with_texts: bool = False) -> list[Row]:
    by_id, grouped = {sweep.pk: sweep for sweep in sweeps}, defaultdict(list)
    latest = runs.filter(is_latest=True).order_by("sweep_id", "point", "repeat")
    for run in latest.only(*_NEEDED, "hardware", "cancel_asked_at"):
        grouped[run.sweep_id, run.point].append(run)
    return [Row(by_id[sweep_id], some, with_texts) for (sweep_id, _), some in grouped.items()]
