"""One page of jobs in some order, at a cost that does not grow with history.

Nothing is counted or grouped in the database. The first jobs in order are read as bare ids, until
they make enough rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from django.db.models import F, QuerySet

from queues.jobs.columns import COLUMNS
from queues.models import Job

PER_PAGE = 50
LAST_PAGE = 4000
ENDED_SORTED = 5000  # no index has all of history in the order of every column
_COUNTED = 500  # a shorter list says how long it is

Ids = tuple[int, int]  # of the row, and of its family


@dataclass(frozen=True, slots=True)
class Order:
    sort: str = ""  # a column, with "-" if it descends. Blank is live jobs, then the latest ended
    is_of_all_history: bool = False


LATEST_FIRST = Order()


class Selection(NamedTuple):
    """In two halves, since each has indexes of its own."""

    active: QuerySet[Job]
    ended: QuerySet[Job]

    @classmethod
    def of(cls, jobs: QuerySet[Job], *, with_ended: bool = True) -> "Selection":
        ended = jobs.filter(over_at__isnull=False) if with_ended else jobs.none()
        return cls(jobs.filter(Job.ACTIVE), ended)


@dataclass(frozen=True, slots=True)
class Page:
    number: int
    start_index: int
    keys: list[int]
    first_rows: list[int]  # for each key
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
        return self.start_index + len(self.keys) - 1

    @property
    def has_next(self) -> bool:
        return self.found > self.end_index and self.number < LAST_PAGE


def page_of(
    jobs: Selection, order: Order, by: str, typed: str | None, per_page: int = PER_PAGE
) -> Page:
    """A row stands for each "pk", or for each "family". Past the end is the last page."""
    is_number = typed and typed.isdecimal() and len(typed) < 10
    number = min(max(1, int(typed or 1)), LAST_PAGE) if is_number else 1
    parts, leaves_out_history = _parts(jobs, order)
    wanted = number * per_page + 1
    most, at = max(_COUNTED + 1, 3 * wanted // 2), int(by == "family")
    while True:
        ids: list[Ids] = []
        for part in parts:
            ids += part[: most - len(ids)]
        first_rows = {row[at]: row[0] for row in reversed(ids)}
        if len(ids) < most or len(first_rows) >= wanted:
            break
        most *= 4
    keys = list(dict.fromkeys(row[at] for row in ids))
    number = max(1, min(number, -(-len(keys) // per_page)))
    start = (number - 1) * per_page
    here = keys[start : start + per_page]
    firsts = [first_rows[key] for key in here]
    return Page(number, start + 1, here, firsts, len(keys), len(ids) < most, leaves_out_history)


def _parts(jobs: Selection, order: Order) -> tuple[list[Any], bool]:
    active, ended = _halves(jobs)
    if not order.sort:
        return [half.values_list("pk", "family") for half in (active, ended)], False
    edge = ended.values_list("over_at", "job_id")[ENDED_SORTED : ENDED_SORTED + 1]
    beyond = [] if order.is_of_all_history else list(edge)
    for over_at, job_id in beyond:
        ended = ended.filter(over_at__gte=over_at).exclude(over_at=over_at, job_id__lte=job_id)
    key: Any = COLUMNS[order.sort.lstrip("-")].sort
    active, ended = (
        half.order_by().annotate(key=key).values_list("pk", "family", "key", "job_id")
        for half in (active, ended)
    )
    both = active.union(ended, all=True).order_by(_directed(F("key"), order), "-job_id", "pk")
    return [both], bool(beyond)


def _halves(jobs: Selection) -> tuple[QuerySet[Any], QuerySet[Any]]:
    return (
        jobs.active.order_by("phase", "-submitted_at", "-job_id"),
        jobs.ended.order_by("-over_at", "-job_id"),
    )


def _directed(key: Any, order: Order) -> Any:
    return key.desc(nulls_last=True) if order.sort.startswith("-") else key.asc(nulls_last=True)


def every(jobs: Selection, order: Order) -> Iterator[Job]:
    """All of them, however long that takes."""
    parts = _halves(jobs) if not order.sort else None
    key = order.sort and _directed(COLUMNS[order.sort.lstrip("-")].sort, order)
    for part in parts or [(jobs.active | jobs.ended).order_by(key, "-job_id", "pk")]:
        yield from part.select_related("cluster").iterator(2000)
