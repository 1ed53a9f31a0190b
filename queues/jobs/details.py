"""A job's steps are read from accounting only while someone has its page open.

The page asks again each time it refreshes, so a lost message or a busy worker only costs time.
"""

import contextlib
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from queues.clusters import worker_slots
from queues.db import leases
from queues.db.sync import fields_of
from queues.models import Job, JobDetails
from queues.scheduler.backend import BackendError

AGAIN_AFTER = timedelta(seconds=30)
_UNANSWERED_AFTER = timedelta(seconds=3)
_SETTLED_AFTER = timedelta(minutes=2)  # by then accounting has a job's last step


def details_are_due(job: Job) -> bool:
    """Returns True to the one caller that should have a worker read the job's steps."""
    if not job.cluster.has_accounting or job.is_waiting:
        return False
    details, _ = JobDetails.objects.get_or_create(job=job)
    now, ended, read_at = timezone.now(), job.ended_at or job.left_queue_at, details.read_at
    if ended and read_at and not details.error and read_at > ended + _SETTLED_AFTER:
        return False
    has_just_ended = ended and read_at and read_at < ended + _UNANSWERED_AFTER
    every = _UNANSWERED_AFTER if has_just_ended and not details.error else AGAIN_AFTER
    if read_at and now - read_at < every:
        return False
    free = Q(asked_at=None) | Q(asked_at__lt=now - _UNANSWERED_AFTER)
    return JobDetails.objects.filter(free, pk=details.pk).update(asked_at=now) == 1


def read_details(job: Job) -> None:
    """Reads and stores the job's steps, unless another worker has it or the cluster is busy."""
    with (
        leases.hold(f"jobdetails {job.pk}") as lease,
        worker_slots.to_read(job.cluster) if lease else contextlib.nullcontext() as slot,
    ):
        if slot:
            store_details(job)


def store_details(job: Job) -> None:
    fields: dict[str, object] = {"read_at": timezone.now(), "error": ""}
    try:
        if job.cluster.mismatch:
            raise BackendError(f"The name {job.cluster} now leads to another cluster.")
        if found := job.cluster.settings.backend.job_details(job.job_id, job.submitted_at):
            fields |= fields_of(found)
    except BackendError as error:
        fields |= {"read_at": timezone.now(), "error": str(error)}
    JobDetails.objects.filter(job=job).update(**fields)
