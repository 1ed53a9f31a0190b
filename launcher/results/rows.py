"""A row is a point's repeats on one kind of hardware. Only successful ones give its figures."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db.models import QuerySet

from launcher.core.names import LOG_FILE
from launcher.core.spec import Figure
from launcher.models import Run, Sweep

_NEEDED = ("sweep", "point", "repeat", "attempt", "values", "setting", "state", "cause", "figures")
_RAN_ON = ("hardware", "gpu_model", "nodelist", "system", "slurm_version", "ended_at")


@dataclass(frozen=True, eq=False)
class Row:
    sweep: Sweep
    runs: list[Run]  # the latest attempt of each repeat
    with_texts: bool = False  # whether the viewer may read its fixed variables
    part: int = 0  # counts the rows of a point whose repeats ran on different hardware

    @property
    def key(self) -> str:
        return f"{self.sweep.pk}.{self.runs[0].point}"

    @cached_property
    def valid(self) -> list[Run]:
        return [run for run in self.runs if run.state == Run.State.SUCCEEDED]

    @cached_property
    def hardware(self) -> str:
        return next((run.hardware for run in self.valid or self.runs if run.hardware), "")

    @property
    def place(self) -> tuple[int, int, str]:
        """Returns the sweep, point and hardware, by which a `Baseline` refers to the row."""
        return self.sweep.pk, self.runs[0].point, self.hardware

    @property
    def setting(self) -> str:
        return self.runs[0].setting

    @property
    def traits(self) -> dict[str, Any]:
        traits: dict[str, Any] = self.runs[0].traits
        return traits

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Returns the values that are compared with another point's traits."""
        values = self.runs[0].values
        if self.sweep.is_import:
            return {LOG_FILE: values[LOG_FILE], **self.traits}
        # A retry changes a run's values but not its traits, and renaming a cluster does too.
        return {**values, **self.traits, "cluster": values["cluster"]}

    @cached_property
    def values(self) -> dict[str, Any]:
        fixed = self.sweep.fixed_variables if self.with_texts else {}
        about = {"hardware": self.hardware, "sweep": self.sweep.pk}
        return {**fixed, **self.runs[0].parameters, **about}

    @cached_property
    def figures(self) -> dict[str, float]:
        """Returns the median of each figure."""
        keys = {key for run in self.valid for key in run.figures}
        return {key: statistics.median(self.samples(key)) for key in keys}

    @cached_property
    def headline(self) -> str:
        """Returns the key of its first figure that can be better or worse, or ""."""
        ranked = (key for key, figure in self.sweep.figures.items() if figure.better != "neither")
        return next((key for key in ranked if key in self.figures), "")

    def typical(self, key: str) -> Run:
        """Returns the repeat that is nearest to the median."""
        having = (run for run in self.valid if key in run.figures)
        return min(having, key=lambda run: abs(run.figures[key] - self.figures[key]))

    @property
    def shown(self) -> Run:
        """Returns the run that the row links to."""
        return (self.valid or self.runs)[0]

    @property
    def statuses(self) -> list[tuple[Run, int]]:
        """Returns one run of each status, and how many have that status."""
        counts = Counter(run.status for run in self.runs)
        return [(next(r for r in self.runs if r.status == name), n) for name, n in counts.items()]

    def samples(self, key: str) -> list[float]:
        return [run.figures[key] for run in self.valid if key in run.figures]

    def samples_of(self, key: str, figure: Figure) -> list[float]:
        """Returns the samples only if its sweep defines the figure in the same way."""
        own = self.sweep.figures.get(key)
        return (
            self.samples(key) if own and (own.unit, own.take) == (figure.unit, figure.take) else []
        )

    def spread(self, key: str) -> float | None:
        """Returns half the range of the repeats, as a share of their median."""
        samples = self.samples(key)
        if len(samples) < 2 or not self.figures[key]:
            return None
        return (max(samples) - min(samples)) / 2 / abs(self.figures[key])


def of(sweeps: Iterable[Sweep], runs: QuerySet[Run], *, with_texts: bool = False) -> list[Row]:
    by_id, grouped = {sweep.pk: sweep for sweep in sweeps}, defaultdict(list)
    latest = runs.filter(is_latest=True).order_by("sweep_id", "point", "repeat")
    for run in latest.only(*_NEEDED, "traits", "cancel_asked_at", *_RAN_ON):
        grouped[run.sweep_id, run.point].append(run)
    return [
        Row(by_id[sweep_id], some, with_texts, part)
        for (sweep_id, _), repeats in grouped.items()
        for part, some in enumerate(_by_hardware(repeats))
    ]


def succeeded(sweeps: Collection[Sweep], settings: Collection[str] | None = None) -> list[Row]:
    """Returns the successful points of these sweeps, only those with `settings` if given."""
    runs = Run.objects.filter(sweep__in=sweeps, state=Run.State.SUCCEEDED)
    return of(sweeps, runs if settings is None else runs.filter(setting__in=settings))


def _by_hardware(repeats: list[Run]) -> Iterator[list[Run]]:
    """A repeat without figures joins those of its hardware, or else the first."""
    kinds = list(dict.fromkeys(r.hardware for r in repeats if r.state == Run.State.SUCCEEDED))
    yield [run for run in repeats if run.hardware not in kinds[1:]]
    for kind in kinds[1:]:
        yield [run for run in repeats if run.hardware == kind]
