"""One page of jobs in some order, at a cost that does not grow with history.

Nothing is counted or grouped in the database. The first jobs in order are taken as bare ids, from
the roll and from history, until they make enough rows.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from django.db.models import F, FloatField, Func, QuerySet
from django.db.models.functions import Coalesce, Now

from queues.db.functions import EpochSeconds
from queues.jobs.columns import COLUMNS
from queues.models import Cluster, Job
from queues.snapshot import roll
from queues.snapshot.frames import Frame

PER_PAGE = 50
LAST_PAGE = 4000
ENDED_SORTED = 2000  # no index has all of history in the order of every column
_COUNTED = 500  # a shorter list says how long it is

_IDS = ("id", "family")
_ELAPSED = Coalesce(
    "ran_s",
    EpochSeconds(Coalesce("over_at", Now())) - EpochSeconds("started_at"),
    output_field=FloatField(),
)


class _AsInPython(Func):
    """PostgreSQL would order texts by the rules of some language."""

    template = "%(expressions)s"

    def as_postgresql(self, *context: Any, **more: Any) -> Any:
        is_text = self.output_field.get_internal_type() == "TextField"
        template = f'{self.template} COLLATE "C"' if is_text else None
        return self.as_sql(*context, template=template, **more)  # type: ignore[misc]


@dataclass(frozen=True, slots=True)
class Order:
    sort: str = ""  # a column, with "-" if it descends. Blank is live jobs, then the latest ended
    is_of_all_history: bool = False

    @property
    def field(self) -> str:
        return COLUMNS[self.sort.lstrip("-")].sort

    @property
    def descends(self) -> bool:
        return self.sort.startswith("-")

    @property
    def key(self) -> Any:
        return roll.FIELDS.get(self.field, _ELAPSED)

    def of(self, jobs: QuerySet[Job]) -> QuerySet[Job]:
        key = _AsInPython(self.key)
        directed = key.desc(nulls_last=True) if self.descends else key.asc(nulls_last=True)
        return jobs.order_by(directed, "-job_id", "pk")


LATEST_FIRST = Order()


@dataclass(frozen=True)
class Selection:
    """In two halves: the roll finds the first, and the database the second."""

    clusters: Collection[Cluster]
    active: QuerySet[Job]
    ended: QuerySet[Job]
    is_of_one_array: bool = False

    @classmethod
    def of(
        cls, jobs: QuerySet[Job], clusters: Collection[Cluster], *, with_ended: bool = True
    ) -> "Selection":
        return cls(
            clusters, jobs, jobs.filter(over_at__isnull=False) if with_ended else jobs.none()
        )

    @cached_property
    def queue(self) -> Frame:
        return roll.among(self.active, self.clusters)

    @property
    def last_ended(self) -> QuerySet[Job]:
        return self.ended.order_by("-over_at", "-job_id")

    def in_task_order(self, order: Order) -> QuerySet[Job] | None:
        """An array's records go by their task, unless they are sorted by some other column."""
        if not self.is_of_one_array or order.sort not in ("", "id", "-id"):
            return None
        task = F("task_id").desc if order.descends else F("task_id").asc
        both = self.active.filter(Job.ACTIVE) | self.ended
        return both.order_by("cluster", task(nulls_last=True), "submitted_at", "job_id")


@dataclass(frozen=True, slots=True)
class Page:
    number: int
    start_index: int
    rows: list[int]  # of the first job of each
    found: int  # rows in the list, as far as it was read
    is_read_through: bool
    leaves_out_history: bool

    @property
    def count(self) -> int | None:
        return self.found if self.is_read_through else None

    @property
    def at_least(self) -> int:
        """A round number of rows that the list is longer than."""
        return (self.found - 1) // PER_PAGE * PER_PAGE

    @property
    def end_index(self) -> int:
        return self.start_index + len(self.rows) - 1

    @property
    def has_next(self) -> bool:
        return self.found > self.end_index and self.number < LAST_PAGE


def page_of(
    jobs: Selection, order: Order, by: str, typed: str | None, per_page: int = PER_PAGE
) -> Page:
    """A row stands for each "id", or for each "family". Past the end is the last page."""
    is_number = typed and typed.isdecimal() and len(typed) < 10
    number = min(max(1, int(typed or 1)), LAST_PAGE) if is_number else 1
    first, leaves_out_history = _ordered(jobs, order)
    wanted = number * per_page + 1
    most = max(_COUNTED + 1, 3 * wanted // 2)
    while True:
        ids = first(most)
        _, leads = np.unique(ids[by], return_index=True)
        if len(ids) < most or len(leads) >= wanted:
            break
        most *= 4
    number = max(1, min(number, -(-len(leads) // per_page)))
    start = (number - 1) * per_page
    here = ids.take(np.sort(leads)[start : start + per_page]).values("id")
    return Page(number, start + 1, here, len(leads), len(ids) < most, leaves_out_history)


def _ordered(jobs: Selection, order: Order) -> tuple[Callable[[int], Frame], bool]:
    """Returns a reader of the first so many jobs, and whether it leaves out some of history."""
    if (tasks := jobs.in_task_order(order)) is not None:
        return lambda most: Frame.of(_IDS, list(tasks.values_list(*_IDS)[:most])), False
    return _sorted(jobs, order) if order.sort else (_latest(jobs), False)


def _latest(jobs: Selection) -> Callable[[int], Frame]:
    queue = jobs.queue.having(place=(jobs.queue["phase"] << 48) - jobs.queue["submitted_s"])

    def first(most: int) -> Frame:
        active = queue.first(most, "place").only(*_IDS)
        if len(active) == most:
            return active
        ended = jobs.last_ended.values_list(*_IDS)[: most - len(active)]
        return Frame.joined([active, Frame.of(_IDS, list(ended))])

    return first


def _sorted(jobs: Selection, order: Order) -> tuple[Callable[[int], Frame], bool]:
    """And whether that leaves out some of history."""
    names = (*_IDS, "job_id", order.field)
    queue = roll.with_elapsed(jobs.queue).only(*names)

    def read(ended: QuerySet[Job], most: int) -> list[tuple[Any, ...]]:
        return list(ended.values_list(*names[:-1], order.key)[:most])

    last = read(jobs.last_ended, ENDED_SORTED + 1)
    is_long = len(last) > ENDED_SORTED

    def first(most: int) -> Frame:
        is_wanted = is_long and order.is_of_all_history
        ended = read(order.of(jobs.ended), most) if is_wanted else last[:ENDED_SORTED]
        active = queue.first(most, order.field, descending=order.descends)
        both = Frame.joined([active, Frame.of(names, ended)])
        both = both.take(np.lexsort((both["id"], -both["job_id"])))
        return both.first(most, order.field, descending=order.descends)

    return first, is_long and not order.is_of_all_history


def every(jobs: Selection, order: Order) -> Iterator[Job]:
    """All of them, however long that takes."""
    active = jobs.active.filter(Job.ACTIVE)
    parts = [active.order_by("phase", "-submitted_at", "-job_id"), jobs.last_ended]
    if (tasks := jobs.in_task_order(order)) is not None:
        parts = [tasks]
    elif order.sort:
        parts = [order.of(active | jobs.ended)]
    for part in parts:
        yield from part.select_related("cluster").iterator(2000)
