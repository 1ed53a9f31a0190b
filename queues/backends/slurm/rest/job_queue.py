"""Reads jobs and their placements from one reply, and keeps the placements for later."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from queues.backends.slurm.rest import fields, job_fields, jobs, placements
from queues.backends.slurm.rest.fields import Json
from queues.backends.slurm.rest.placements import Placements
from queues.backends.slurm.rest.replies import Reply
from queues.scheduler import states
from queues.scheduler.backend import ReadResult, read_each
from queues.scheduler.records import AllocationRecord, JobRecord, NodeRecord


class Queue:
    def __init__(
        self, ask: Callable[[], Reply], nodes: Callable[[], ReadResult[NodeRecord]]
    ) -> None:
        self._ask, self._nodes = ask, nodes
        self._placed: dict[object, Placements] | None = None  # as of the last reading
        self.cluster = ""  # its name, once a job has told it

    def jobs(self) -> ReadResult[JobRecord]:
        placed: dict[object, Placements] = {}

        @cache
        def threads() -> dict[str, int]:
            return {node.name: node.threads_per_core for node in self._nodes().records}

        def read(item: Json) -> JobRecord:
            job = jobs.parse(item)
            self.cluster = self.cluster or fields.text(item, "cluster")
            if job.state in states.HOLDING:
                placed[_key(job)] = placements.parse(item, job, lambda name: threads().get(name, 1))
            return job

        reading = read_each(self._ask().items("jobs"), read, job_fields.name_of)
        self._placed = placed
        return reading

    def placements(self, wanted: Sequence[AllocationRecord]) -> Mapping[int, Placements]:
        if wanted and self._placed is None:
            self.jobs()
        placed = self._placed or {}
        return {job.job_id: found for job in wanted if (found := placed.get(_key(job)))}


def _key(job: JobRecord | AllocationRecord) -> object:
    return job.job_id, job.submitted_at, job.nodelist, job.cpus, job.tres
