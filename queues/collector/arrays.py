"""This module keeps the records of an array together, so that each of its tasks is counted once.

Slurm's own records do not add up:

- A requeued task has a record for each run.
- `squeue` lists a task that waits again within the range of those that have not started.
- Once that range is cancelled by naming its tasks, the queue shows it as a plain job, and only
  accounting still has the range.
- Accounting's range can include a task that has started since.

After `reconcile`, the rows of an array share a `family`, and each row's `task_count` is the number
of tasks for which it is the latest record. Every reader can then simply add them up.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import reduce
from operator import or_
from typing import Any

from django.db.models import Count, Max, Min, Q, QuerySet
from django.utils import timezone

from queues.db import bulk
from queues.db.digests import digest
from queues.limits import ledger
from queues.models import Cluster, Job, Phase
from queues.scheduler import job_ids, states
from queues.scheduler.records import JobRecord

# Records of one array id that are further apart than this belong to two uses of the id.
_REUSED_AFTER = timedelta(days=1)
_ARRAYS_AT_ONCE = 100
_IS_RANGE = Q(display_id__contains="[")
_COUNTED = (
    *("cluster", "job_id", "display_id", "array_job_id", "family", "task_count"),
    *("submitted_at", "over_at"),
)


def with_known_tasks(cluster: Cluster, records: Sequence[JobRecord]) -> list[JobRecord]:
    """Gives an ended record that no longer names its tasks the range that is stored for it."""
    unnamed = {job.job_id for job in records if _may_have_lost_its_tasks(job)}
    known = {
        (row.job_id, row.submitted_at): row
        for rows in bulk.in_batches(cluster.jobs.filter(_IS_RANGE), unnamed, "job_id")
        for row in rows.exclude(task_count=None).only(*_COUNTED)
    }

    def completed(job: JobRecord) -> JobRecord:
        row = known.get((job.job_id, job.submitted_at)) if _may_have_lost_its_tasks(job) else None
        if row is None:
            return job
        return replace(
            job, display_id=row.display_id, array_job_id=row.array_job_id, task_count=row.task_count
        )

    return [completed(job) for job in records]


def _may_have_lost_its_tasks(job: JobRecord) -> bool:
    is_unnamed = job.array_job_id is None or job.task_count is None
    return is_unnamed and job.state in states.ENDED and not job.started_at


def name_cancelled_tasks(cluster: Cluster, records: Iterable[JobRecord]) -> None:
    """Takes accounting's word for the tasks of an ended range that is still in the queue."""
    for job in records:
        if job.array_job_id and job.task_count and "[" in job.display_id:
            row = cluster.jobs.filter(job_id=job.job_id, submitted_at=job.submitted_at)
            row.filter(phase=Phase.OVER, started_at=None).exclude(display_id=job.display_id).update(
                display_id=job.display_id,
                array_job_id=job.array_job_id,
                task_id=job_ids.parse(job.display_id).first_task,
                task_count=job.task_count,
            )


def waiting_ranges(cluster: Cluster, records: Iterable[JobRecord]) -> list[Job]:
    """Returns the stored ranges of pending tasks that these records are about to replace."""
    keys = {(job.job_id, job.submitted_at) for job in records if job.array_job_id == job.job_id}
    waiting = cluster.jobs.filter(_IS_RANGE, Job.WAITING)
    found = bulk.in_batches(waiting, {job_id for job_id, _ in keys}, "job_id")
    return [row for rows in found for row in rows if (row.job_id, row.submitted_at) in keys]


def keep_unseen_tasks(cluster: Cluster, replaced: Iterable[Job]) -> None:
    """Without accounting, tasks that ran and were purged between two readings leave no record.

    They are kept as one range whose outcome is unknown. It needs a key of its own, so it is dated
    a second before the range that it came from.
    """
    for old in replaced:
        now = cluster.jobs.get(pk=old.pk)
        if now.task_count is None or not (lost := _tasks_in(old) - _tasks_in(now)):
            continue
        family = cluster.jobs.filter(array_job_id=old.array_job_id, user=old.user)
        own = family.filter(
            task_id__range=(min(lost), max(lost)), submitted_at__gte=old.submitted_at
        )
        lost -= set(own.exclude(_IS_RANGE).values_list("task_id", flat=True))
        if not lost:
            continue
        dated = old.submitted_at - timedelta(seconds=1)
        row = family.filter(job_id=old.job_id, submitted_at=dated).first()
        if row:
            lost |= _tasks_in(row)
        else:
            row, old.pk, old.submitted_at = old, None, dated
        row.display_id = f"{row.array_job_id}_[{job_ids.expression(lost)}]"
        row.task_id, row.task_count = min(lost), len(lost)
        row.state, row.phase, row.reason, row.stuck_on = Job.UNKNOWN, Phase.OVER, "", ""
        row.eligible_at = row.expected_start_at = row.shape = None
        row.left_queue_at = row.over_at = timezone.now()
        row.save()


def _tasks_in(row: Job) -> set[int]:
    return {task for span in job_ids.parse(row.display_id).tasks or () for task in span}


def reconcile(cluster: Cluster, written: Iterable[JobRecord | Job]) -> None:
    """Corrects the families and task counts of these records' arrays, once they are stored."""
    changed: defaultdict[int, set[int]] = defaultdict(set)
    plain = set()
    for job in written:
        if job.array_job_id:
            changed[job.array_job_id].add(job.job_id)
        elif job.restarts or job.state in states.ENDED:
            plain.add(job.job_id)
    for rows in bulk.in_batches(cluster.jobs.all(), plain, "array_job_id"):
        for array_id in rows.values_list("array_job_id", flat=True).distinct():
            changed[array_id].add(array_id)
    for ids in bulk.batches(changed, _ARRAYS_AT_ONCE):
        _rejoin_plain_records(cluster, ids)
        requeued = _assign_families(cluster.jobs.filter(array_job_id__in=ids))
        _recount(cluster, ids, {job_id for one in requeued for job_id in changed[one]})


def _rejoin_plain_records(cluster: Cluster, array_ids: Collection[int]) -> None:
    """Returns to its array the record with the array's own id, if Slurm shows it as plain."""
    for job in cluster.jobs.filter(job_id__in=array_ids, array_job_id=None, het_job_id=None):
        earlier = Q(job_id=job.job_id, submitted_at__lt=job.submitted_at, started_at=None)
        earlier &= Q(over_at__gte=job.submitted_at - _REUSED_AFTER, user=job.user)
        earlier &= Q() if job.restarts else Q(state=states.WAS_REQUEUED)
        array = cluster.jobs.filter(array_job_id=job.job_id)
        was_requeued = array.filter(earlier).exists()
        if was_requeued or array.filter(submitted_at=job.submitted_at).exists():
            # Requeuing such a record does not bring its tasks back.
            cluster.jobs.filter(pk=job.pk).update(
                array_job_id=job.job_id,
                task_count=0 if was_requeued else None,
                recall_at=None if was_requeued or job.left_queue_at else timezone.now(),
            )


@dataclass
class _Array:
    """This is one use of an array's id, as groups of rows with one family and submit time."""

    groups: list[Mapping[str, Any]]

    def takes(self, group: Mapping[str, Any]) -> bool:
        at = group["submitted_at"]
        return any(
            one["submitted_at"] == at
            or (
                (one["user"], one["directory"]) == (group["user"], group["directory"])
                and (one["active"] or one["over"] + _REUSED_AFTER >= at)
            )
            for one in reversed(self.groups)
        )


def _assign_families(rows: QuerySet[Job]) -> set[int]:
    """Gives each array one family. Returns the ids of those with more than one submit time."""
    alike = rows.values("array_job_id", "family", "submitted_at", "user", "directory")
    groups: Iterable[Mapping[str, Any]] = alike.annotate(
        first=Min("pk"),
        over=Max("over_at"),
        active=Count("pk", filter=Q(over_at=None)),
        named=Count("task_id"),
    )
    by_id: defaultdict[int, list[_Array]] = defaultdict(list)
    for group in sorted(groups, key=lambda one: one["submitted_at"]):
        uses = by_id[group["array_job_id"]]
        if array := next((one for one in reversed(uses) if one.takes(group)), None):
            array.groups.append(group)
        else:
            uses.append(_Array([group]))
    requeued = set()
    for array_id, uses in by_id.items():
        taken: set[int] = set()
        # Notices are keyed by the family, so the rows that were stored first keep theirs.
        for array in sorted(uses, key=lambda one: min(group["first"] for group in one.groups)):
            ordered = sorted(array.groups, key=lambda one: (not one["named"], one["first"]))
            fresh = digest((ordered[0]["family"], ordered[0]["submitted_at"]))
            family = next((one["family"] for one in ordered if one["family"] not in taken), fresh)
            taken.add(family)
            for group in ordered:
                if group["family"] != family:
                    key = {name: group[name] for name in ("array_job_id", "family", "submitted_at")}
                    rows.filter(**key).update(family=family, digest=0)
            if len({group["submitted_at"] for group in ordered}) > 1:
                requeued.add(array_id)
    return requeued


def _recount(
    cluster: Cluster, array_ids: Collection[int], job_ids_changed: Collection[int]
) -> None:
    """Reads only the rows that may name the same task, since an array can have very many."""
    jobs = cluster.jobs.only(*_COUNTED)
    rows = jobs.filter(array_job_id__in=array_ids)
    ranges = list(rows.filter(_IS_RANGE))
    found = {row.pk: row for row in ranges}
    within = [
        Q(array_job_id=row.array_job_id, task_id__range=(spans[0][0], spans[-1][-1]))
        for row in ranges
        if (spans := job_ids.parse(row.display_id).tasks)
    ]
    for some in bulk.batches([Q(task_count=0), *within], 2 * _ARRAYS_AT_ONCE):
        found |= {row.pk: row for row in rows.filter(reduce(or_, some))}
    # All runs of a task have the same job id.
    wanted = {*job_ids_changed, *(row.job_id for row in found.values() if row.task_count == 0)}
    for runs in bulk.in_batches(jobs, wanted, "job_id"):
        found |= {row.pk: row for row in runs if row.array_job_id in array_ids}
    by_family = defaultdict(list)
    for row in found.values():
        by_family[row.family].append(row)
    counts = {row.pk: n for some in by_family.values() for row, n in _miscounted(some)}
    for changed in bulk.in_batches(Job.objects.all(), counts):
        ledger.withdraw(changed)
    bulk.assign(Job, "task_count", counts)
    unseen = Job.objects.filter(state=Job.UNKNOWN, task_count=0, started_at__isnull=False)
    for went_on in bulk.in_batches(unseen, counts):
        went_on.update(state=states.WAS_REQUEUED)


def _miscounted(rows: Sequence[Job]) -> Iterator[tuple[Job, int]]:
    """Yields the rows of one array whose count is wrong, each with the right count."""

    def recency(row: Job) -> tuple[bool, bool, datetime]:
        return row.over_at is None, "[" not in row.display_id, row.submitted_at

    counted: set[int] = set()
    for row in sorted(rows, key=recency, reverse=True):
        printed = job_ids.parse(row.display_id)
        if printed.tasks is None:
            continue
        before, count = len(counted), printed.task_count or 0
        if len(rows) > 1:
            counted.update(*printed.tasks)
            count = len(counted) - before
        if count != row.task_count:
            yield row, count
