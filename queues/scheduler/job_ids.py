"""This module parses and writes job ids such as `12`, `12_3`, `12_[4-9%2]`, `12+1`, `12.batch`."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass

from queues.scheduler import parsing

_ID = re.compile(
    r"(?P<job>[0-9]{1,10})"
    r"(?:_(?P<task>[0-9]+)|_\[(?P<tasks>[^\]]+)(?P<closed>\])?|\+(?P<offset>[0-9]{1,10}))?"
    r"(?:\.(?P<step>[\w+]+))?"
)


@dataclass(frozen=True, slots=True)
class JobId:
    job_id: int  # of the array or the heterogeneous job, if it is part of one
    tasks: tuple[range, ...] | None = None
    throttle: int | None = None
    het_offset: int | None = None
    step: str | None = None
    truncated: bool = False  # Slurm cut the list of tasks short

    @property
    def is_array(self) -> bool:
        return self.truncated or self.tasks is not None

    @property
    def task_count(self) -> int | None:
        if self.truncated:
            return None
        return 1 if self.tasks is None else sum(map(len, self.tasks))

    @property
    def first_task(self) -> int | None:
        return self.tasks[0][0] if self.tasks else None

    def has_task(self, task: int) -> bool:
        return any(task in span for span in self.tasks or ())


def expression(tasks: Iterable[int]) -> str:
    """Writes task indices as Slurm does: `1-3,7`."""
    runs = itertools.groupby(enumerate(sorted(tasks)), lambda pair: pair[1] - pair[0])
    spans = ([task for _, task in run] for _, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)


def parse(text: str) -> JobId:
    match = _ID.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a job id")
    listed, _, throttle = (match["tasks"] or match["task"] or "").partition("%")
    truncated = bool(match["tasks"]) and (listed.endswith("...") or not match["closed"])
    return JobId(
        job_id=int(match["job"]),
        tasks=tuple(parsing.index_ranges(listed)) if listed and not truncated else None,
        throttle=parsing.whole(throttle) if throttle else None,
        het_offset=int(match["offset"]) if match["offset"] else None,
        step=match["step"],
        truncated=truncated,
    )
