"""Marks the waiting jobs that cannot start as things stand, so that lists need not work it out."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing

from django.conf import settings

from queues.access.identities import collector_identity, private_kinds
from queues.access.permissions import Access
from queues.db import bulk
from queues.forecast import why
from queues.forecast.answer import ObstacleType
from queues.forecast.candidates import request_of
from queues.forecast.cluster_view import ClusterView
from queues.models import Cluster, Job
from queues.scheduler import dependencies
from queues.snapshot import census

BUDGET_S = 2  # a longer queue is judged over several collections, its new jobs first

# For each cluster, by the digest of a job: when it was judged, and what bars the job itself.
_judged: defaultdict[int, dict[int, tuple[float, str]]] = defaultdict(dict)


def changes(cluster: Cluster) -> dict[str, list[int]]:
    """By their new mark, the rows whose mark has to change."""
    fields = ("pk", "digest", "job_id", "display_id", "dependency", "stuck_on")
    rows = list(cluster.jobs.filter(Job.WAITING).values_list(*fields))
    known = _judged[cluster.pk]
    known = _judged[cluster.pk] = {row[1]: known[row[1]] for row in rows if row[1] in known}
    in_turn = sorted(rows, key=lambda row: known.get(row[1], (0, ""))[0])
    access = Access(cluster, collector_identity(cluster))
    # Running jobs bar nothing.
    with closing(ClusterView(access, census.of_nodes(cluster.nodes.all()))) as view:
        known.update(_judge(view, (row[0] for row in in_turn)))

    marks, ids, awaiting = {}, {}, {}
    for pk, digest, job_id, display_id, dependency, old in rows:
        marks[pk] = known.get(digest, (0, old))[1]
        ids[str(job_id)] = ids[display_id] = pk
        if dependency:
            awaiting[job_id] = dependency
    for job_id in sorted(awaiting):  # a job can wait only for earlier ones
        is_dead = [
            entry.has_failed or bool(marks.get(ids.get(entry.display_id, 0)))
            for entry in dependencies.parse(awaiting[job_id])
        ]
        if all(is_dead) if dependencies.one_is_enough(awaiting[job_id]) else any(is_dead):
            marks[ids[str(job_id)]] = ObstacleType.DEPENDENCY
    changed = defaultdict(list)
    for pk, *_, old in rows:
        if marks[pk] != old:
            changed[marks[pk]].append(pk)
    return changed


def _judge(view: ClusterView, pks: Iterable[int]) -> Iterator[tuple[int, tuple[float, str]]]:
    cluster = view.cluster
    # Every viewer of a job sees its mark.
    hides_nodes = not settings.PERSONAL and "nodes" in private_kinds(cluster)
    secret = (ObstacleType.SHAPE, ObstacleType.OUTAGE) if hides_nodes else ()
    alike: dict[object, str] = {}
    deadline = 0.0
    for jobs in bulk.in_batches(cluster.jobs.all(), pks):
        for job in jobs:
            like = job.user, job.reason, bool(job.planned_nodes), request_of(job, job.partition)
            if like not in alike:
                alike[like] = next((str(k) for k in _bars(view, job) if k not in secret), "")
            yield job.digest, (time.monotonic(), alike[like])
        deadline = deadline or time.monotonic() + BUDGET_S
        if time.monotonic() >= deadline:
            return


def _bars(view: ClusterView, job: Job) -> list[ObstacleType]:
    try:
        return [one.kind for one in why.blockers_of(view, job)]
    except ValueError:  # one odd job must not cost the others their marks
        return []


def store(changed: dict[str, list[int]]) -> None:
    for mark, pks in changed.items():
        for jobs in bulk.in_batches(Job.objects.all(), pks):
            jobs.update(stuck_on=mark)
