"""These functions find the other jobs that a job's page links to."""

from dataclasses import dataclass

from django.db.models import Q, QuerySet

from queues.models import Job, JobDependency, Phase
from queues.scheduler import dependencies

_MOST = 20
_CONDITIONS = {
    "after": "to start",
    "afterany": "to end",
    "afterok": "to succeed",
    "afternotok": "to fail",
    "aftercorr": "to succeed in the matching task",
    "afterburstbuffer": "to end and stage out",
    "singleton": "Earlier jobs of this name and user, to end",
}


@dataclass(frozen=True, slots=True)
class Awaited:
    dependency: dependencies.Dependency
    job: Job | None  # None if we do not have it

    @property
    def condition(self) -> str:
        text = _CONDITIONS.get(self.dependency.kind, self.dependency.kind)
        delay = self.dependency.delay_min
        return f"{text}, and then {delay} min" if delay else text


def awaited(job: Job, jobs: QuerySet[Job]) -> list[Awaited]:
    """Returns each entry of the job's dependency, with the job that it names."""
    if not (entries := dependencies.parse(job.dependency)):
        return []
    ids = {entry.job_id for entry in entries if entry.job_id and not entry.task.isdecimal()}
    tasks = {entry.display_id for entry in entries if entry.task.isdecimal()}
    by_id: dict[str, Job] = {}
    arrays = {entry.job_id for entry in entries if entry.task.isdecimal()}
    found = jobs.filter(Q(job_id__in=ids) | Q(array_job_id__in=arrays, display_id__in=tasks))
    for other in sorted(found, key=lambda one: one.submitted_at):
        by_id[other.display_id] = by_id[str(other.job_id)] = other
    return [Awaited(entry, by_id.get(entry.display_id)) for entry in entries]


def dependents(job: Job, jobs: QuerySet[Job]) -> list[Job]:
    """Returns the queued jobs whose dependency names this job."""
    if job.left_queue_at:
        return []
    ids = {job.job_id, job.lead_id}
    mentions = JobDependency.objects.filter(for_id__in=ids)
    if not mentions.exists():  # which is usual, and far cheaper to ask than for whole jobs
        return []
    mentioning = jobs.filter(pk__in=mentions.values("job"))
    return [
        other
        for other in mentioning.exclude(phase=Phase.OVER).order_by("pk")[: 10 * _MOST]
        if any(
            entry.display_id == job.display_id if entry.task.isdecimal() else entry.job_id in ids
            for entry in dependencies.parse(other.dependency)
        )
    ][:_MOST]


def components(job: Job, jobs: QuerySet[Job]) -> list[Job]:
    """Returns the other components of a heterogeneous job."""
    if not job.het_job_id:
        return []
    others = jobs.filter(family=job.family).exclude(job_id=job.job_id).order_by("submitted_at")
    return sorted({other.job_id: other for other in others}.values(), key=lambda one: one.job_id)
