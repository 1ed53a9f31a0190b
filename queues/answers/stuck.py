"""Marks the waiting jobs that cannot start as things stand, so that lists need not work it out."""

from collections import defaultdict

from django.conf import settings

from queues import bulk, census
from queues.access import Access
from queues.answers import why
from queues.answers.answer import Kind
from queues.answers.scene import Scene
from queues.digests import digest
from queues.identities import of_the_collector, private_kinds
from queues.models import Cluster, Job
from queues.slurm.values import dependencies

_OWN = ("pk", "job_id", "display_id", "dependency", "stuck_on")
# All else that a bar depends on.
_LIKE = (
    *("user", "account", "partition", "qos", "reservation", "state", "reason", "planned_nodes"),
    *("shape", "time_limit_s", "licenses", "node_count", "cpus", "gpus", "gpu_types", "memory_mib"),
)


def changes(cluster: Cluster) -> dict[str, list[int]]:
    """By their new mark, the rows whose mark has to change."""
    access = Access(cluster, of_the_collector(cluster))
    scene = Scene(access, census.of_nodes(cluster.nodes.all()))  # running jobs bar nothing
    # Every viewer of a job sees its mark.
    hides_nodes = not settings.PERSONAL and "nodes" in private_kinds(cluster)
    secret = (Kind.SHAPE, Kind.OUTAGE) if hides_nodes else ()
    known: dict[object, str] = {}
    marks, old, awaiting = {}, {}, {}
    ids: dict[str, int] = {}
    rows = cluster.jobs.filter(Job.WAITING).values_list(*_OWN, *_LIKE)
    for pk, job_id, display_id, dependency, old[pk], *like in rows.iterator(2000):
        if (key := digest(like)) not in known:
            job = Job(pk=pk, cluster=cluster, **dict(zip(_LIKE, like, strict=True)))
            known[key] = next((str(k) for k in _bars(scene, job) if k not in secret), "")
        marks[pk] = known[key]
        ids[str(job_id)] = ids[display_id] = pk
        if dependency:
            awaiting[job_id] = dependency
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
        for jobs in bulk.in_batches(Job.objects.all(), pks):
            jobs.update(stuck_on=mark)
