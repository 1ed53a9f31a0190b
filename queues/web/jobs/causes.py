"""This module adds the causes of a person's own failures to a list of jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from queues.jobs import diagnoses
from queues.jobs.failures import ArrayFailures, Failure
from queues.jobs.listing import Row


def added(rows: Sequence[Row], users: Mapping[int, str]) -> tuple[list[Row], list[Failure]]:
    """Also returns all the failures. `users` has the viewer's Unix user by the cluster's id."""
    own = [row for row in rows if row.job.user == users.get(row.job.cluster_id)]
    single = [row.job for row in own if not row.tasks and row.job.state == "FAILED"]
    known = diagnoses.stored(single)
    found = [Failure(job, known.get(job.pk)) for job in single]
    causes = {one.job.pk: one.in_brief for one in found}
    for row in own:
        is_within_budget = len(found) < 5 * diagnoses.MAX_AT_ONCE
        if row.tasks and row.tasks.counts["FAILED"] and is_within_budget:
            array = ArrayFailures.of(row.job, row.tasks)
            causes[row.job.pk] = array.in_brief if array else ""
            found += array.failures if array else ()
    return [replace(row, cause=causes.get(row.job.pk, "")) for row in rows], found
