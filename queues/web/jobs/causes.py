"""This module adds the causes of a person's own failures to a list of jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from queues.jobs import diagnoses
from queues.jobs.failures import ArrayFailures, Failure
from queues.jobs.listing import Row


def added(rows: Sequence[Row], users: Mapping[int, str]) -> tuple[list[Row], list[Failure]]:
    """Returns the rows with their causes added, and all the failures.

    `users` maps a cluster's id to the viewer's Unix user there.
    """
    own = [row for row in rows if row.job.user == users.get(row.job.cluster_id)]
    single = [row.job for row in own if not row.tasks and row.job.state == "FAILED"]
    known = diagnoses.stored(single)
    found = [Failure(job, known.get(job.pk)) for job in single]
    causes = {one.job.pk: one.in_brief for one in found}
    arrays = [(row.job, row.tasks) for row in own if row.tasks and row.tasks.counts["FAILED"]]
    for array in ArrayFailures.of_each(arrays):
        causes[array.job.pk] = array.in_brief
        found += array.failures
    return [replace(row, cause=causes.get(row.job.pk, "")) for row in rows], found
