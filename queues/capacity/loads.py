"""How the resources of nodes divide, in a form that is quick to add up."""

import itertools
import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from queues.capacity.classes import Use
from queues.models import Job
from queues.snapshot.frames import Frame

NEVER = 1 << 62

Counts = tuple[tuple[Use, int], ...]

_TEXTS = ("use", "model", "user", "account")
_NUMBERS = ("amount", "is_held", "job_id", "lead_id", "free_by_s")
_places: defaultdict[str, int] = defaultdict(itertools.count().__next__)


class Part(NamedTuple):
    """Some of a node's GPUs, CPUs or memory, all in one class."""

    use: Use
    model: str  # of GPUs
    amount: int
    jobs: tuple[Job, ...]


class Load(NamedTuple):
    """Of one resource of one node. Viewers to whom it looks the same share one."""

    counts: Counts
    holders: tuple[tuple[Job | None, Part], ...]
    packed: bytes  # a row of numbers for each of those

    @classmethod
    def of(cls, parts: Iterable[Part], stranded_until_s: int) -> "Load":
        counts, holders, packed = dict[Use, int](), [], array("q")
        idle_from_s = {Use.USABLE: 0, Use.STRANDED: stranded_until_s}
        for part in parts:
            use, model, _, jobs = part
            counts[use] = counts.get(use, 0) + part.amount
            at_s = free_by_s(jobs) if jobs else idle_from_s.get(use, NEVER)
            for job, amount in _held(part):
                texts = use, model, job.user if job else "", job.account if job else ""
                ids = (job.job_id, job.lead_id) if job else (0, 0)
                packed.extend((*map(_places.__getitem__, texts), amount, bool(jobs), *ids, at_s))
                holders.append((job, part))
        return cls(tuple(counts.items()), tuple(holders), packed.tobytes())


def _held(part: Part) -> Iterator[tuple[Job | None, int]]:
    """It counts to its first job, unless it is shared. Any others are there with nothing."""
    first, *others = (None, *part.jobs) if part.use == Use.SHARED or not part.jobs else part.jobs
    yield first, part.amount
    yield from ((job, 0) for job in others)


def free_by_s(jobs: Iterable[Job]) -> int:
    ends = (math.ceil(end.timestamp()) if (end := job.deadline) else NEVER for job in jobs)
    return max(ends, default=NEVER)


class Holdings:
    """Many loads as one frame. Its "node" is a place among them, and its "at" one in `holders`."""

    def __init__(self, loads: Sequence[Load]) -> None:
        each, names = list(map(attrgetter("holders"), loads)), (*_TEXTS, *_NUMBERS)
        self.holders: list[tuple[Any, Part]] = list(itertools.chain.from_iterable(each))
        table = np.frombuffer(b"".join(map(attrgetter("packed"), loads)), np.int64)
        columns = dict(zip(names, table.reshape(-1, len(names)).T.copy(), strict=True))
        columns["node"] = np.repeat(np.arange(len(each)), list(map(len, each)))
        columns["at"] = np.arange(len(self.holders))
        self.frame = Frame(columns, {name: list(_places) for name in _TEXTS})

    def are(self, use: Use) -> Any:
        return self.frame["use"] == _places[use]

    def amounts(self, *by: str) -> Counter[Any]:
        """By one column, or by a tuple of several."""
        sums = self.frame.sums(by, self.frame["amount"])
        return Counter({key if len(by) > 1 else key[0]: round(total) for key, (total,) in sums})
