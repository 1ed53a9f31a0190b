"""This module words the cause of a failure for a mail, and has workers read the logs for it."""

from datetime import timedelta

from django.utils import timezone

from portal.models import User
from queues import tasks
from queues.access import acting
from queues.jobs import diagnoses
from queues.jobs.failures import ArrayFailures, Failure
from queues.jobs.listing import ArraySummary
from queues.models import Cluster, Job

WAITS_FOR = timedelta(minutes=2)  # after which the mail goes without the cause


class Causes:
    """One of these serves one look for events, and asks for a bounded number of logs."""

    def __init__(self, owner: User, cluster: Cluster) -> None:
        self._owner, self._budget = owner, diagnoses.MAX_AT_ONCE
        self._may_read = not acting.why_denied(owner, cluster)

    def of(self, job: Job, tasks_of_array: ArraySummary | None) -> str | None:
        """Returns words to follow the event's text, or None if the event should wait for them."""
        if not self._may_read:
            return ""
        if tasks_of_array:
            array = tasks_of_array.counts["FAILED"] and ArrayFailures.of(job, tasks_of_array)
            if array and self._awaits(array.failures):
                return None
            return f". By cause: {array.in_brief}." if array else ""
        if job.state != "FAILED":
            return ""
        failure = Failure(job, diagnoses.stored([job]).get(job.pk))
        if self._awaits([failure]):
            return None
        return f". {failure.in_brief}" if failure.in_brief else ""

    def _awaits(self, failures: list[Failure]) -> bool:
        failed = [one for one in failures if one.job.state == "FAILED"]
        new = [
            one.job for one in failed if not one.diagnosis and diagnoses.has_log_to_read(one.job)
        ]
        if new := new[: self._budget]:
            self._budget -= len(new)
            diagnoses.ask(self._owner, new)
            tasks.enqueue_diagnoses(reader_id=self._owner.pk)
        lately = timezone.now() - WAITS_FOR
        asked = (one.diagnosis for one in failed if one.diagnosis and one.is_pending)
        return bool(new) or any(one.asked_at > lately for one in asked)
