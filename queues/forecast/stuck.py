"""This module marks the jobs that cannot start, so that lists need not work that out."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from django.conf import settings

from queues.access.identities import collector_identity, private_kinds
from queues.access.permissions import Access
from queues.db import bulk
from queues.forecast import job_blockers
from queues.forecast.answer import ObstacleType
from queues.forecast.candidates import request_of
from queues.forecast.cluster_view import ClusterView
from queues.models import Cluster, Job, Phase
from queues.scheduler import dependencies
from queues.snapshot.columns import Ints
from queues.snapshot.tables import Jobs

BUDGET_S = 1.5  # a longer queue is checked over several collections, its new jobs first


class _Check(NamedTuple):
    at: float = 0
    mark: str = ""  # the type of the job's own blocker
    has_deadline: bool = False


_checked: defaultdict[int, dict[int, _Check]] = defaultdict(dict)  # by cluster and job digest


def changes(cluster: Cluster) -> dict[str, list[int]]:
    """Returns the primary keys of the jobs whose mark has to change, by their new mark."""
    view = ClusterView(Access(cluster, collector_identity(cluster)))
    jobs = view.snapshot.jobs
    rows = np.flatnonzero(jobs.phase == Phase.WAITING)[::-1]  # the lowest job id first
    digests, known = jobs.digest[rows].tolist(), _checked[cluster.pk]
    earlier = zip(digests, jobs.stuck_on.at(rows), strict=True)
    known = _checked[cluster.pk] = {key: known.get(key) or _Check(0, mark) for key, mark in earlier}
    checked_at = np.array([known[digest].at for digest in digests])
    # Among equals a user's jobs go together, since they share the work on that user's limits.
    longest_ago = np.lexsort((jobs.user.codes[rows], checked_at))
    known.update(_check(view, jobs.id[rows[longest_ago]].tolist()))

    checks = dict(zip(rows.tolist(), map(known.__getitem__, digests), strict=True))
    undated = rows[np.isnan(jobs.expected_start_s[rows])]
    marks = {row: mark for row in undated.tolist() if (mark := checks[row].mark)}
    _follow_dependencies(jobs, undated[~jobs.dependency.isin([""])[undated]], marks, checks)
    changed = defaultdict(list)
    for row in sorted({*marks, *rows[~jobs.stuck_on.isin([""])[rows]].tolist()}):
        if (mark := marks.get(row, "")) != jobs.stuck_on[row]:
            changed[mark].append(jobs.id.item(row))
    return changed


def store(changed: dict[str, list[int]]) -> None:
    for mark, pks in changed.items():
        for jobs in bulk.in_batches(Job.objects.all(), pks):
            jobs.update(stuck_on=mark)


def _follow_dependencies(
    jobs: Jobs, rows: Ints, marks: dict[int, str], checks: dict[int, _Check]
) -> None:
    """Marks the jobs that wait for a stuck one. In the order of ids, one pass covers each chain."""

    def ids(row: int) -> tuple[str, ...]:
        """Slurm ends a job at its deadline, which may be just what another job waits for."""
        return () if checks[row].has_deadline else (str(jobs.job_id[row]), jobs.display_id(row))

    stuck = {one for row in marks for one in ids(row)}
    for row, text in zip(rows.tolist(), jobs.dependency.at(rows), strict=True):
        failed = [
            one.has_failed or (one.display_id in stuck and one.kind != "aftercorr")
            for one in dependencies.parse(text)
        ]
        if all(failed) if dependencies.one_is_enough(text) else any(failed):
            marks[row] = ObstacleType.DEPENDENCY
            stuck.update(ids(row))


def _check(view: ClusterView, pks: Iterable[int]) -> Iterator[tuple[int, _Check]]:
    """Yields entries for `_checked`, a batch at a time, until the time budget is spent."""
    # Every viewer of a job sees its mark, so that must not give away what is private about nodes.
    hides_nodes = not settings.PERSONAL and "nodes" in private_kinds(view.cluster)
    secret = (ObstacleType.SHAPE, ObstacleType.OUTAGE) if hides_nodes else ()
    marks: dict[object, tuple[str, bool]] = {}  # a user often queues many equal jobs
    deadline = 0.0
    for jobs in bulk.in_batches(view.cluster.jobs.only(*job_blockers.FIELDS, "digest"), pks):
        for job in jobs:
            key = job.user, job.reason, job.is_held, bool(job.expected_start_at)
            if (alike := (key, request_of(job, job.partition))) not in marks:
                mark = next((str(k) for k in _blockers(view, job) if k not in secret), "")
                marks[alike] = mark, bool(job.deadline_at)
            yield job.digest, _Check(time.monotonic(), *marks[alike])
        deadline = deadline or time.monotonic() + BUDGET_S
        if time.monotonic() >= deadline:
            return


def _blockers(view: ClusterView, job: Job) -> list[ObstacleType]:
    try:
        return [one.kind for one in job_blockers.JobBlockers(view, job).proven]
    except ValueError:  # one odd job must not cost the others their marks
        return []
