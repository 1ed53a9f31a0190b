"""“Look now” samples a running job's GPUs. It uses up a job step, so only the owner may ask."""

from collections import defaultdict
from collections.abc import Sequence

from queues.files.questions import Question
from queues.models import Job
from queues.scheduler.backend import Backend
from queues.scheduler.usage import NodeSample

MAX_NODES, MAX_STEPS = 16, 2


class Look(Question[Sequence[NodeSample]], frozen=True):
    """This question samples a job's GPUs, with one step for all nodes where it has equally many."""

    job_id: int
    submitted_s: float
    gpus: tuple[tuple[str, int], ...]  # by node

    def answer(self, backend: Backend) -> Sequence[NodeSample]:
        alike = defaultdict(list)
        for node, count in self.gpus:
            alike[count].append(node)
        steps = list(alike.items())[:MAX_STEPS]
        return [
            one for gpus, nodes in steps for one in backend.sample_gpus(self.job_id, nodes, gpus)
        ]


def question(job: Job) -> Look | None:
    """Returns the question for a running job that has GPUs to itself, and otherwise None."""
    if job.state != "RUNNING" or not job.gpus:
        return None
    placed = job.placements.values_list("node", "gpu_indices")[:MAX_NODES]
    gpus = tuple((node, len(indices)) for node, indices in placed if indices)
    return Look(job.job_id, job.submitted_at.timestamp(), gpus) if gpus else None
