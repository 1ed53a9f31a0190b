"""Marks the waiting jobs that cannot start as things stand, so that lists need not work it out."""

from collections import defaultdict

from django.conf import settings

from queues.access import Access
from queues.answers import why
from queues.answers.answer import Kind
from queues.answers.cases import request_of
from queues.answers.scene import Scene
from queues.collector import sync
from queues.identities import of_the_collector, private_kinds
from queues.models import Cluster, Job
from queues.slurm.values import dependencies, states


def changes(cluster: Cluster) -> dict[str, list[int]]:
    """By their new mark, the rows whose mark has to change."""
    scene = Scene(Access(cluster, of_the_collector(cluster)), cluster.jobs.all())
    # Every viewer of a job sees its mark.
    hides_nodes = not settings.PERSONAL and "nodes" in private_kinds(cluster)
    secret = (Kind.SHAPE, Kind.OUTAGE) if hides_nodes else ()
    known: dict[object, str] = {}
    marks, old, awaiting = {}, {}, {}
    ids: dict[str, int] = {}
    for job in scene.queue.filter(state__in=states.WAITING).iterator(2000):
        job.cluster = cluster
        like = job.user, job.reason, bool(job.planned_nodes), request_of(job, job.partition)
        if like not in known:
            known[like] = next((str(k) for k in _bars(scene, job) if k not in secret), "")
        marks[job.pk], old[job.pk] = known[like], job.stuck_on
        ids[str(job.job_id)] = ids[job.display_id] = job.pk
        if job.dependency:
            awaiting[job.job_id] = job.dependency
    for job_id in sorted(awaiting):  # a job can wait only for earlier ones
        is_dead = [
            entry.has_failed or bool(marks.get(ids.get(entry.display_id, 0)))
            for entry in dependencies.parse(awaiting[job_id])
        ]
        if all(is_dead) if dependencies.one_is_enough(awaiting[job_id]) else any(is_dead):
            marks[ids[str(job_id)]] = Kind.DEPENDENCY
    changed = defaultdict(list)
    for pk, mark in marks.items():
        if mark != old[pk]:
            changed[mark].append(pk)
    return changed


def _bars(scene: Scene, job: Job) -> list[Kind]:
    try:
        return [one.kind for one in why.barred_by(scene, job)]
    except ValueError:  # one odd job must not cost the others their marks
        return []


def store(changed: dict[str, list[int]]) -> None:
    for mark, pks in changed.items():
        for jobs in sync.in_batches(Job.objects.all(), pks):
            jobs.update(stuck_on=mark)
