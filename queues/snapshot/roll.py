"""The running and waiting jobs, as a frame in each process's memory.

No index can serve every filter, order and sum, and a database takes a tenth of a second to go
through a long queue. So a queryset says which jobs are meant, and the roll finds them.
"""

import threading
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from django.db.models import BigIntegerField, F, Q, QuerySet
from django.db.models.functions import Cast, Coalesce, Length, Lower
from django.db.models.sql.where import OR, NothingNode, WhereNode
from django.utils import timezone

from queues.db import bulk
from queues.db.functions import EpochSeconds
from queues.models import Cluster, Job
from queues.snapshot import frames
from queues.snapshot.frames import NULL, Frame, Mask

_AS_STORED = (
    *("id", "cluster_id", "digest", "job_id", "array_job_id", "het_job_id", "family", "name_key"),
    *("user", "account", "partition", "qos", "reservation", "phase", "state", "reason", "stuck_on"),
    *("priority", "planned_nodes", "task_count", "gpus", "cpus", "memory_mib", "node_count"),
    *("ran_s", "exit_code"),
)
FIELDS: dict[str, Any] = {
    **{name: F(name) for name in _AS_STORED},
    **{f"{name}_s": EpochSeconds(f"{name}_at") for name in ("submitted", "eligible", "started")},
    "end_s": EpochSeconds(Coalesce("ended_at", "ends_by")),
    "limit_s": Cast("time_limit_s", BigIntegerField()),
    "lead_id": Coalesce("array_job_id", "het_job_id", "job_id"),
    "name": Lower("name"),
    "cluster_name": F("cluster__name"),
}
_ALWAYS_NULL = ("left_queue_at", "over_at")
_OF_TEXT: dict[str, Callable[[str, Any], bool]] = {
    "exact": str.__eq__,
    "in": lambda text, wanted: text in wanted,
    "gt": str.__gt__,
    "startswith": str.startswith,
    "icontains": lambda text, part: part.lower() in text.lower(),
}
_OF_NUMBERS: dict[str, Callable[[Any, Any], Any]] = {
    "exact": np.equal,
    "in": lambda column, wanted: np.isin(column, np.array([*wanted], np.int64)),
    "gt": np.greater,
}


class _Keeper:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.revisions: dict[int, int] = {}
        self.frame = Frame.of([*FIELDS, "stuck"], ())

    def catch_up(self, cluster: Cluster) -> None:
        """Priorities change all at once and are in no digest, so they are read every time."""
        jobs, old = cluster.jobs.filter(Job.ACTIVE), self.frame
        marks = frames.numbers(jobs, "pk", "digest", Length("stuck_on"), "priority")
        pks, digests, stuck, priorities = marks[np.argsort(marks[:, 0])].T
        is_same = np.zeros(len(old), np.bool_)
        if len(pks):
            at = np.searchsorted(pks, old["id"]).clip(max=len(pks) - 1)
            is_same = (pks[at] == old["id"]) & (digests[at] == old["digest"])
            is_same &= stuck[at] == old["stuck"]
            old = old.having(priority=np.where(is_same, priorities[at], old["priority"]))
        changed = pks[~np.isin(pks, old["id"][is_same])].tolist()
        kept = old.take(is_same | (old["cluster_id"] != cluster.pk))
        if changed or len(kept) < len(old):
            whole = Frame.joined([kept, *map(_read, bulk.batches(changed, 10_000))])
            in_order = whole.take(np.lexsort((whole["id"], -whole["job_id"])))
            old = Frame({name: in_order[name] for name in whole.columns}, whole.texts)
        self.frame, self.revisions[cluster.pk] = old, cluster.live_revision


def _read(pks: list[int]) -> Frame:
    rows = Job.objects.values_list(*FIELDS.values(), Length("stuck_on"))
    return Frame.of([*FIELDS, "stuck"], [r for some in bulk.in_batches(rows, pks) for r in some])


_keeper = _Keeper()


def forget() -> None:
    global _keeper
    _keeper = _Keeper()


def among(jobs: QuerySet[Job], clusters: Iterable[Cluster]) -> Frame:
    """Those of these jobs that run or wait, the highest id first. All are on these clusters.

    They may be filtered only by the roll's own fields, and in the ways that it knows.
    """
    with _keeper.lock:
        for cluster in clusters:
            if _keeper.revisions.get(cluster.pk) != cluster.live_revision:
                _keeper.catch_up(cluster)
        frame = _keeper.frame
    return frame.take(_matching(frame, jobs.query.where))


def meets(frame: Frame, condition: Q) -> Mask:
    return _matching(frame, Job.objects.filter(condition).query.where)


def with_elapsed(frame: Frame) -> Frame:
    ran, started = frame["ran_s"], frame["started_s"]
    since = np.where(started == NULL, NULL, int(timezone.now().timestamp()) - started)
    return frame.having(elapsed_s=np.where(ran == NULL, since, ran))


def _matching(frame: Frame, condition: Any) -> Mask:
    if isinstance(condition, NothingNode) or not len(frame):
        return np.zeros(len(frame), np.bool_)
    if isinstance(condition, WhereNode):
        is_any = condition.connector == OR
        found = np.full(len(frame), not is_any)
        for child in condition.children:
            found = (np.logical_or if is_any else np.logical_and)(found, _matching(frame, child))
        return ~found if condition.negated else found
    name, way, value = condition.lhs.target.attname, condition.lookup_name, condition.rhs
    if way == "isnull":
        is_null = np.ones(len(frame), np.bool_) if name in _ALWAYS_NULL else frame[name] == NULL
        return is_null if value else ~is_null
    if name in frame.texts:
        fits = np.array([_OF_TEXT[way](text, value) for text in frame.texts[name]], np.bool_)
        return fits[frame[name]]
    return np.asarray(_OF_NUMBERS[way](frame[name], value))
