"""This module expands a sweep into its points, and checks each of them at each destination."""

import functools
import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from launcher import catalog
from launcher.core import points, script
from launcher.core.points import Point
from launcher.core.resources import Resources
from launcher.core.spec import SWEPT
from launcher.core.template import Template
from launcher.core.value_lists import MAX_POINTS
from launcher.planning import directories
from launcher.planning.destinations import Destination, NodeSelection
from queues.limits.demand import Demand

MAX_RUNS = 2 * MAX_POINTS
MAX_PLANNING_S = 20  # of CPU
_ASKED = tuple(Resources.__dataclass_fields__)
_TOO_MANY = f"configurations, and a sweep may have {MAX_POINTS:,}. Shorten a list."


@dataclass(frozen=True, slots=True)
class Entry:
    """An entry is a point at a destination. Unless it is refused, it has nodes and a demand."""

    destination: Destination
    point: Point
    selection: NodeSelection | None = None
    demand: Demand | None = None


class Plan:
    def __init__(
        self,
        template: Template,
        read: Mapping[str, Any],
        destinations: Sequence[Destination],
        gpu_models: Sequence[str],
        repeats: int,
        concurrency: int,
    ) -> None:
        """Raises ValueError if the sweep is too large."""
        self.template, self.destinations, self._read = template, destinations, read
        self.repeats, self.concurrency = repeats, concurrency
        pairs = list(itertools.product(destinations, gpu_models or [""]))
        if (typed := points.count(template.spec, read) * len(pairs)) > MAX_POINTS:
            raise ValueError(f"That makes {typed:,} {_TOO_MANY}")
        _check_runs(typed * repeats)
        everywhere = (
            entry for destination, model in pairs for entry in self._expand(destination, model)
        )
        entries = list(itertools.islice(_within_time_limit(everywhere), MAX_POINTS + 1))
        if len(entries) > MAX_POINTS:
            raise ValueError(f"That makes more than {MAX_POINTS:,} {_TOO_MANY}")
        self.valid = [entry for entry in entries if not entry.point.refusal]
        self.refused = [entry for entry in entries if entry.point.refusal]
        _check_runs(self.run_count)

    @property
    def run_count(self) -> int:
        return len(self.valid) * self.repeats

    @functools.cached_property
    def refusals(self) -> Counter[str]:
        return Counter(entry.point.refusal for entry in self.refused)

    def render(self, entry: Entry) -> script.Rendered:
        return self.job(entry).render()

    def job(self, entry: Entry) -> script.Job:
        access, spec = entry.destination.access, self.template.spec
        fixed = {n: self._read[n] for n, one in spec.parameters.items() if one.type not in SWEPT}
        return script.Job(
            self.template,
            fixed | entry.point.values,
            catalog.software(access.cluster.name, self.template.name),
            self.directory(entry),
            access.identity.home,
        )

    def directory(self, entry: Entry) -> str:
        """Returns where a run of this entry would have its files, with RUN in place of its tag."""
        access = entry.destination.access
        return directories.of_run(access.cluster, access.identity.home, self.template.name, "RUN")

    def _expand(self, destination: Destination, gpu_model: str) -> Iterator[Entry]:
        software = catalog.software(destination.access.cluster.name, self.template.name)
        where = {
            "cluster": destination.access.cluster.name,
            "partition": destination.partition.name,
        }
        where |= {"account": destination.account, "qos": destination.qos}

        @functools.cache
        def program(folder: str | None) -> Callable[[str], str]:
            return functools.partial(software.program, folder=folder)

        def given(typed: Mapping[str, Any]) -> dict[str, Any]:
            node = destination.select(typed, gpu_model).usual
            found = {"program": program(typed.get("program_folder"))}
            return found | {"node": node} if node else found

        alike: dict[object, Entry] = {}  # many points ask the same of Slurm
        for point in points.expand(self.template, self._read, given):
            point.values |= where | {"gpu_model": gpu_model}
            if point.refusal:
                yield Entry(destination, point)
                continue
            asked = tuple(map(point.values.get, _ASKED))
            if asked not in alike:
                alike[asked] = _checked(destination, Point(dict(zip(_ASKED, asked, strict=True))))
            found = alike[asked]
            point.values |= found.point.values
            point.refusal = found.point.refusal
            point.warnings += found.point.warnings
            yield Entry(destination, point, found.selection, found.demand)


def _checked(destination: Destination, point: Point) -> Entry:
    try:
        selection = destination.select(point.values, point.values["gpu_model"])
        point.values["gpu_model"] = selection.gpu_model
        for name in ("nodelist", "exclude"):
            if point.values[name]:
                point.values[name] = destination.normalize(point.values[name])
        demand, point.warnings = destination.check(Resources.of(point.values))
    except ValueError as error:
        point.refusal = str(error)
        return Entry(destination, point)
    return Entry(destination, point, selection, demand)


def _within_time_limit(entries: Iterator[Entry]) -> Iterator[Entry]:
    deadline = time.thread_time() + MAX_PLANNING_S
    for entry in entries:
        if time.thread_time() > deadline:
            raise ValueError(
                f"Its configurations take over {MAX_PLANNING_S} s to work out. Shorten a list."
            )
        yield entry


def _check_runs(count: int) -> None:
    if count > MAX_RUNS:
        raise ValueError(
            f"With its repeats that makes {count:,} runs, and a sweep may have {MAX_RUNS:,}."
        )
