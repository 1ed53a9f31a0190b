"""A job list finds one page of jobs, at a cost that does not grow with the history.

Running and waiting jobs come from the snapshots, and ended ones from the database. Nothing is
counted or grouped there: the first jobs in order are read as bare ids until they fill the page.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from django.db.models import F, QuerySet

from queues.access import visibility
from queues.access.permissions import Access
from queues.db import bulk
from queues.jobs import sorting
from queues.jobs.filters import JobFilter
from queues.jobs.sorting import Order, Values
from queues.models import Cluster, Job
from queues.snapshot.columns import Categorical, Ints
from queues.snapshot.tables import Snapshot

PER_PAGE = 50
LAST_PAGE = 4000
ENDED_SORTED = 2000  # no index has all of history in the order of every column
_COUNTED = 500  # a shorter list says how long it is
_IDS = ("id", "family", "job_id")


@dataclass(frozen=True, slots=True)
class Page:
    number: int
    start_index: int
    pks: list[int]  # of the first job of each row
    found: int  # rows in the list, as far as it was read
    is_folded: bool
    is_read_through: bool
    leaves_out_history: bool

    @property
    def count(self) -> int | None:
        return self.found if self.is_read_through else None

    @property
    def at_least(self) -> int:
        """Returns a round number of rows that the list is longer than."""
        return (self.found - 1) // PER_PAGE * PER_PAGE

    @property
    def end_index(self) -> int:
        return self.start_index + len(self.pks) - 1

    @property
    def has_next(self) -> bool:
        return self.found > self.end_index and self.number < LAST_PAGE


class _Candidates(NamedTuple):
    """Candidates are the jobs that may be on the page, from one snapshot or from the database."""

    ids: Ints  # has a row for each job, and a column for each of _IDS
    values: Values  # to sort them by


@dataclass(frozen=True)
class JobList:
    """A job list holds the jobs on some clusters that match a filter and that a viewer may see."""

    accesses: Sequence[Access]
    filter: JobFilter = field(default_factory=JobFilter)
    order: Order = field(default_factory=Order)
    only_own: bool = False
    with_ended: bool = True

    def __post_init__(self) -> None:
        if self.order.key and (name := self.order.key.usage_field):
            vars(self)["order"] = replace(self.order, key=sorting.of_usage(name, self.accesses))

    @property
    def is_about_usage(self) -> bool:
        """Says whether the list is filtered or sorted by usage, so that arrays are not folded."""
        return self.filter.state == "idle" or bool(self.order.key and self.order.key.usage_field)

    @cached_property
    def visible(self) -> QuerySet[Job]:
        """Returns the jobs that the list is drawn from, before its filter."""
        jobs = visibility.jobs_on(*self.accesses, only_own=self.only_own)
        is_idle = self.filter.state == "idle"
        return jobs.filter(visibility.usage_q(*self.accesses)) if is_idle else jobs

    @cached_property
    def _live(self) -> list[tuple[Cluster, Snapshot, Ints]]:
        found = []
        for access in self.accesses:
            snapshot, is_visible = visibility.live_jobs(access, only_own=self.only_own)
            if self.filter.state == "idle":
                is_visible = is_visible & (visibility.visible_usage(access, snapshot).idle_gpus > 0)
            rows = np.flatnonzero(is_visible & self.filter.mask(snapshot))
            found.append((access.cluster, snapshot, rows))
        return found

    @cached_property
    def _ended(self) -> QuerySet[Job]:
        if not self.with_ended:
            return Job.objects.none()
        return self.visible.filter(self.filter.ended_q()).order_by("-over_at", "-job_id", "pk")

    @cached_property
    def _last_ended(self) -> _Candidates:
        return self._read(self._ended[: ENDED_SORTED + 1])

    @property
    def counts(self) -> dict[str, int]:
        """Returns how many of the jobs run and wait, counting every task of an array."""
        counts = {"running": 0, "waiting": 0}
        for _, snapshot, rows in self._live:
            jobs = snapshot.jobs
            counts["running"] += int(jobs.running_tasks.take(rows).sum())
            counts["waiting"] += int(jobs.waiting_tasks.take(rows).sum())
        return counts

    def page(self, number: int = 1, size: int = PER_PAGE, *, folded: bool) -> Page:
        """Returns a page, or the last one if the list is shorter.

        In a folded list, all jobs of an array or a heterogeneous job share one row.
        """
        number = min(max(1, number), LAST_PAGE)
        wanted = number * size + 1
        limit = max(_COUNTED + 1, 3 * wanted // 2)
        while True:
            pks, families, _ = self._first(limit).T
            _, firsts = np.unique(families if folded else pks, return_index=True)
            if len(pks) < limit or len(firsts) >= wanted:
                break
            limit *= 4
        number = max(1, min(number, math.ceil(len(firsts) / size)))
        start = (number - 1) * size
        here = pks[np.sort(firsts)[start : start + size]].tolist()
        is_cut = self._has_more_than_is_sorted and not self.order.includes_all_history
        return Page(number, start + 1, here, len(firsts), folded, len(pks) < limit, is_cut)

    def __iter__(self) -> Iterator[Job]:
        """Yields all the jobs from the database, however long that takes."""
        if self._is_in_task_order:
            parts = [self._tasks]
        elif self.order.key:
            parts = [self.order.apply(self._active | self._ended)]
        else:
            parts = [self._active.order_by("phase", "-submitted_at", "-job_id", "pk"), self._ended]
        for part in parts:
            for batch in bulk.batches(part.select_related("cluster").iterator(2000), 2000):
                visibility.attach_usage(self.accesses, batch)
                yield from batch

    @property
    def _active(self) -> QuerySet[Job]:
        return self.visible.filter(self.filter.q(), Job.ACTIVE)

    @property
    def _is_in_task_order(self) -> bool:
        """An array's records go by their task, unless they are sorted by some other column."""
        return bool(self.filter.array) and self.order.key in (None, sorting.ID)

    @property
    def _tasks(self) -> QuerySet[Job]:
        task = F("task_id").desc if self.order.descends else F("task_id").asc
        jobs = self.visible.filter(self.filter.q())
        return jobs.order_by("cluster", task(nulls_last=True), "submitted_at", "job_id")

    @property
    def _has_more_than_is_sorted(self) -> bool:
        is_sorted = self.order.key is not None and not self._is_in_task_order
        return is_sorted and len(self._last_ended.ids) > ENDED_SORTED

    def _first(self, limit: int) -> Ints:
        """Returns the ids of the first jobs in order, with a column for each of _IDS."""
        if self._is_in_task_order:
            return _ids(self._tasks.values_list(*_IDS)[:limit])
        if not self.order.key:
            live = _merge(self._first_live(_default_key, limit), limit, descends=False)
            if len(live) == limit:
                return live
            return np.concatenate([live, _ids(self._ended.values_list(*_IDS)[: limit - len(live)])])
        if self.order.includes_all_history and self._has_more_than_is_sorted:
            ended = self._read(self.order.apply(self._ended)[:limit])
        else:
            ids, values = self._last_ended
            rows = np.arange(min(len(ids), ENDED_SORTED))
            ended = _Candidates(ids[rows], values.take(rows))
        parts = [*self._first_live(self.order.key.values, limit), ended]
        return _merge(parts, limit, descends=self.order.descends)

    def _first_live(
        self, key: Callable[[Cluster, Snapshot], Values], limit: int
    ) -> list[_Candidates]:
        parts = []
        for cluster, snapshot, rows in self._live:
            values = key(cluster, snapshot)
            first = rows[_smallest(_ranks(values, rows, descends=self.order.descends), limit)]
            ids = np.column_stack([getattr(snapshot.jobs, name)[first] for name in _IDS])
            parts.append(_Candidates(ids, values.take(first)))
        return parts

    def _read(self, jobs: QuerySet[Job]) -> _Candidates:
        assert self.order.key
        rows = list(jobs.values_list(*_IDS, self.order.key.expression))
        values = [row[-1] for row in rows]
        return _Candidates(
            _ids([row[:-1] for row in rows]),
            Categorical.of(values) if self.order.key.is_text else np.array(values, np.float64),
        )


def _default_key(_: Cluster, snapshot: Snapshot) -> Values:
    jobs = snapshot.jobs
    return snapshot.cached("default job order", lambda: jobs.phase * 2.0**48 - jobs.submitted_s)


def _ids(rows: Any) -> Ints:
    return np.array(list(rows), np.int64).reshape(-1, len(_IDS))


def _ranks(values: Values, rows: Any, *, descends: bool) -> Any:
    """Returns numbers that ascend in the wanted order. NumPy sorts NaN, which is unknown, last."""
    numbers = (values.codes if isinstance(values, Categorical) else values)[rows]
    return -numbers if descends else numbers


def _smallest(ranks: Any, limit: int) -> Ints:
    """Returns the positions of the smallest ranks. Among equal ones, earlier positions win."""
    if len(ranks) <= limit:
        return np.arange(len(ranks))
    edge = np.partition(ranks, limit)[limit]
    is_tied = np.isnan(ranks) if np.isnan(edge) else ranks == edge
    is_taken = ~is_tied if np.isnan(edge) else ranks < edge
    is_taken[np.flatnonzero(is_tied)[: limit - np.count_nonzero(is_taken)]] = True
    return np.flatnonzero(is_taken)


def _merge(parts: Sequence[_Candidates], limit: int, *, descends: bool) -> Ints:
    """Sorts candidates as `Order.apply` does, and returns the ids of the first."""
    if not parts:
        return _ids([])
    ids = np.concatenate([part.ids for part in parts])
    columns: list[Any] = [part.values for part in parts]
    join = Categorical.concatenate if isinstance(columns[0], Categorical) else np.concatenate
    pks, _, job_ids = ids.T
    ranks = _ranks(join(columns), slice(None), descends=descends)
    if len(parts) == 1:  # Its ties are in order already, and one key is much quicker to sort by.
        return ids[np.argsort(ranks, kind="stable")[:limit]]
    return ids[np.lexsort((pks, -job_ids, ranks))[:limit]]
