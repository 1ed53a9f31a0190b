"""This module asks a second time before believing that a record has gone from Slurm's answer.

A site's wrapper can hide that Slurm's client was killed, and a list that ends at the end of a
record looks whole.
"""

from collections.abc import Callable, Mapping
from typing import Any

from django.db.models import QuerySet

from queues.collector.jobs import StoredJob
from queues.db import bulk
from queues.models import Job, Phase
from queues.scheduler.backend import Backend, ReadResult
from queues.scheduler.records import JobRecord


def read_named(stored: QuerySet[Any], read: Callable[[], ReadResult[Any]]) -> ReadResult[Any]:
    reading = read()
    listed = {*(record.name for record in reading.records), *reading.unreadable}
    return reading if listed.issuperset(stored.values_list("name", flat=True)) else read()


def read_jobs(backend: Backend, before: Mapping[int, StoredJob]) -> ReadResult[JobRecord]:
    """Asks again if an unfinished job has vanished, since Slurm lists ended jobs for minutes."""
    reading = backend.jobs(before)
    listed = {*(str(job.job_id) for job in reading.records), *reading.unreadable}
    unmatched = (before[old].pk for old in before.keys() - reading.unchanged.keys())
    if any(
        str(job_id) not in listed and phase != Phase.OVER
        for rows in bulk.in_batches(Job.objects.all(), unmatched)
        for job_id, phase in rows.values_list("job_id", "phase")
    ):
        del reading  # which can be large
        return backend.jobs(before)
    return reading
