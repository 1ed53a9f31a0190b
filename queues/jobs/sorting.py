"""A sort key orders jobs in the same way in the database and in a snapshot.

Unknown values come last in both directions, and text goes by its code points.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from django.db.models import Case, F, FloatField, Func, QuerySet, TextField, Value, When
from django.db.models.functions import Cast, Coalesce, Lower, Now
from django.utils import timezone

from queues.access import visibility
from queues.access.permissions import Access
from queues.db.functions import EpochSeconds
from queues.models import Cluster, Job
from queues.snapshot.columns import Categorical, Floats, Ints
from queues.snapshot.tables import Snapshot

Values = Ints | Floats | Categorical[str]


@dataclass(frozen=True)
class SortKey:
    expression: Any
    values: Callable[[Cluster, Snapshot], Values]  # has one for each job of the snapshot
    is_text: bool = False
    usage_field: str = ""  # of JobUsage; see `of_usage`


@dataclass(frozen=True, slots=True)
class Order:
    key: SortKey | None = None  # None is running jobs, then waiting ones, then the latest ended
    descends: bool = False
    includes_all_history: bool = False

    def apply(self, jobs: QuerySet[Job]) -> QuerySet[Job]:
        assert self.key
        direction = self.key.expression.desc if self.descends else self.key.expression.asc
        return jobs.order_by(direction(nulls_last=True), "-job_id", "pk")


class _ByCodePoint(Func):
    """This stops PostgreSQL from ordering text and folding its case by a language's rules."""

    template = "%(expressions)s"

    def as_postgresql(self, *context: Any, **more: Any) -> Any:
        template = f'{self.template} COLLATE "C"'
        return self.as_sql(*context, template=template, **more)  # type: ignore[misc]


def by_field(name: str) -> SortKey:
    """Returns the key for a field of Job that the snapshot has too.

    The snapshot holds a time such as `started_at` in seconds, as `started_s`.
    """
    column, is_text = name, isinstance(Job._meta.get_field(name), TextField)
    expression: Any = _ByCodePoint(name) if is_text else F(name)
    if name.endswith("_at"):
        column, expression = f"{name.removesuffix('_at')}_s", EpochSeconds(name)
    return SortKey(expression, lambda _, snapshot: getattr(snapshot.jobs, column), is_text)


def of_usage(field: str, accesses: Sequence[Access] = ()) -> SortKey:
    """Returns the key for a field of JobUsage. What these accesses hide sorts as unknown."""
    by_cluster = {access.cluster: access for access in accesses}

    def values(cluster: Cluster, snapshot: Snapshot) -> Values:
        return visibility.visible_usage(by_cluster[cluster], snapshot).of_jobs(field)

    visible = When(visibility.usage_q(*accesses), then=F(f"usage__{field}"))
    unknown = Cast(Value(None), FloatField())  # PostgreSQL refuses to order by a bare NULL
    return SortKey(Case(visible, default=unknown), values, usage_field=field)


def _folded_names(_: Cluster, snapshot: Snapshot) -> Values:
    """Lowers only ASCII letters, which is all that SQLite can do."""
    names = snapshot.jobs.name
    return snapshot.cached(
        "folded job names", lambda: names.recode(lambda name: name.encode().lower().decode())
    )


def _cluster_name(cluster: Cluster, snapshot: Snapshot) -> Values:
    return Categorical(np.zeros(len(snapshot.jobs), np.int32), [cluster.name])


def _elapsed_s(_: Cluster, snapshot: Snapshot) -> Values:
    jobs, now = snapshot.jobs, round(timezone.now().timestamp())
    return np.where(np.isnan(jobs.ran_s), now - jobs.started_s, jobs.ran_s)


def _end_s(_: Cluster, snapshot: Snapshot) -> Values:
    jobs = snapshot.jobs
    return np.where(np.isnan(jobs.ended_s), jobs.ends_by_s, jobs.ended_s)


_SINCE_START = EpochSeconds(Coalesce("over_at", Now())) - EpochSeconds("started_at")

ID = SortKey(
    Coalesce("array_job_id", "het_job_id", "job_id"), lambda _, snapshot: snapshot.jobs.lead_id
)
NAME = SortKey(Lower(_ByCodePoint("name")), _folded_names, is_text=True)
CLUSTER = SortKey(_ByCodePoint("cluster__name"), _cluster_name, is_text=True)
ELAPSED = SortKey(Coalesce("ran_s", _SINCE_START, output_field=FloatField()), _elapsed_s)
END = SortKey(EpochSeconds(Coalesce("ended_at", "ends_by")), _end_s)
