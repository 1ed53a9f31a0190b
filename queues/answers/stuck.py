"""Marks the waiting jobs that cannot start as things stand, so that lists need not work it out."""

from collections import defaultdict

from queues.access import Access
from queues.answers import why
from queues.answers.answer import Kind
from queues.answers.cases import request_of
from queues.answers.scene import Scene
from queues.collector import sync
from queues.identities import of_the_collector
from queues.models import Cluster, Job
from queues.slurm.values import dependencies, states


def changes(cluster: Cluster) -> dict[str, list[int]]:
    """By their new mark, the rows whose mark has to change."""
    scene = Scene(Access(cluster, of_the_collector(cluster)), cluster.jobs.all())
    known: dict[object, str] = {}
    marks, old, ids, awaiting = {}, {}, {}, {}
    for job in scene.queue.filter(state__in=states.WAITING).iterator(2000):
        job.cluster = cluster
        like = job.user, job.reason, bool(job.planned_nodes), request_of(job, job.partition)
        if like not in known:
            known[like] = next((str(one.kind) for one in why.barred_by(scene, job)), "")
        marks[job.pk], old[job.pk], ids[job.job_id] = known[like], job.stuck_on, job.pk
        if job.dependency:
            awaiting[job.job_id] = job.dependency
    for job_id in sorted(awaiting):  # a job can wait only for earlier ones
        is_dead = [
            entry.has_failed or bool(entry.job_id in ids and marks[ids[entry.job_id or 0]])
            for entry in dependencies.parse(awaiting[job_id])
        ]
        if all(is_dead) if dependencies.one_is_enough(awaiting[job_id]) else any(is_dead):
            marks[ids[job_id]] = Kind.DEPENDENCY
    changed = defaultdict(list)
    for pk, mark in marks.items():
        if mark != old[pk]:
            changed[mark].append(pk)
    return changed


def store(changed: dict[str, list[int]]) -> None:
    for mark, pks in changed.items():
        for jobs in sync.in_batches(Job.objects.all(), pks):
            jobs.update(stuck_on=mark)
