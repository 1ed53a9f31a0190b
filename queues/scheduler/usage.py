"""These records hold what jobs and nodes were measured to use. Unknown is None, and never zero."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from queues.scheduler import hostlist
from queues.scheduler.records import StepRecord


class UsageSource(StrEnum):
    """If two sources report the same metric of a job, the later one in this list is used."""

    SSTAT = "sstat"
    PROMETHEUS = "prometheus"
    SIMULATION = "simulation"
    SACCT = "sacct"
    JOBSTATS = "jobstats"

    @property
    def label(self) -> str:
        return {"prometheus": "Prometheus", "jobstats": "Jobstats"}.get(self, self.value)


class Statistic(StrEnum):
    """A statistic says whether a reading is a mean, a peak or a single sample."""

    MEAN = "mean"
    PEAK = "peak"
    SAMPLE = "sample"


class Metric(StrEnum):
    GPU = "gpu_percent"
    GPU_MEMORY = "gpu_memory_mib"
    GPU_POWER = "gpu_power_w"
    CPUS = "cpus"  # how many are kept busy
    MEMORY = "memory_mib"

    @property
    def is_of_gpus(self) -> bool:
        return self.startswith("gpu")

    @property
    def most(self) -> float:
        """Returns the highest value that one GPU or node can have. Exporters do print higher."""
        return _MOST[self]


_MOST = {
    Metric.GPU: 100,
    Metric.GPU_MEMORY: 4 << 20,
    Metric.GPU_POWER: 10_000,
    Metric.CPUS: 16_384,
    Metric.MEMORY: 64 << 20,
}


@dataclass(frozen=True, slots=True)
class Reading:
    """A reading is one value for a whole job, for its part of one node, or for one of its GPUs."""

    source: UsageSource
    metric: Metric
    statistic: Statistic
    value: float
    node: str = ""
    gpu: str = ""  # as the source numbers it, which need not be Slurm's index


@dataclass(frozen=True, slots=True)
class NodeLoadRecord:
    cpu_load: float | None  # the load average
    free_memory_mib: int | None  # as the kernel counts it, to which the file cache is not free


@dataclass(frozen=True, slots=True, kw_only=True)
class SstatRecord:
    """This record holds the usage of a job's running steps at one moment."""

    job_id: int
    cpu_times_s: tuple[tuple[str, float], ...] = ()  # of each step, since it began
    has_ended_steps: bool = False  # whether those times include the steps that have ended
    memory_mib: float | None = None
    gpu_percent: float | None = None  # summed over its GPUs, as is the next
    gpu_memory_mib: float | None = None
    has_used_gpus: bool = False  # whether any of these steps has ever been seen on a GPU


@dataclass(frozen=True, slots=True, kw_only=True)
class GpuSample:
    """A sample is what nvidia-smi or rocm-smi reports of a GPU. It covers a second at most."""

    name: str  # as that tool numbers it
    model: str = ""
    percent: float | None = None
    memory_mib: float | None = None
    total_memory_mib: float | None = None
    power_w: float | None = None


@dataclass(frozen=True, slots=True)
class NodeSample:
    """A sample holds the node's GPUs that surely belong to the job, and why any are missing."""

    node: str
    gpus: tuple[GpuSample, ...] = ()
    problem: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class UsageRecord:
    """This holds what an ended job used, where that was measured.

    Slurm keeps each task's peak but not its time, so the peaks here may be too high, but not low.
    """

    job_id: int
    submitted_at: datetime
    cpu_time_s: float | None
    peak_memory_mib: float | None  # of all its nodes together
    node_peak_memory_mib: float | None = None  # of its fullest node
    gpu_peak_percent: float | None = None  # summed over its GPUs, as is the next
    gpu_peak_memory_mib: float | None = None
    node_energy_j: float | None = None  # of its whole nodes, whoever else ran on them
    jobstats: tuple[Reading, ...] = ()

    @classmethod
    def of(
        cls,
        job_id: int,
        submitted_at: datetime,
        steps: Sequence[StepRecord],
        node_energy_j: float | None = None,
        jobstats: tuple[Reading, ...] = (),
    ) -> "UsageRecord":
        times = [step.cpu_time_s for step in steps if step.cpu_time_s is not None]
        # Where Slurm cannot read the GPUs it prints zeros, so a step without memory tells nothing.
        on_gpus = [step for step in steps if step.gpu_memory_mib]
        return cls(
            job_id=job_id,
            submitted_at=submitted_at,
            cpu_time_s=sum(times) if times else None,
            peak_memory_mib=_most_at_once([(step, step.memory_mib) for step in steps]),
            node_peak_memory_mib=_most_at_once([(step, _on_one_node(step)) for step in steps]),
            gpu_peak_percent=_most_at_once([(step, step.gpu_percent) for step in on_gpus]),
            gpu_peak_memory_mib=_most_at_once([(step, step.gpu_memory_mib) for step in on_gpus]),
            node_energy_j=node_energy_j,
            jobstats=jobstats,
        )


def _on_one_node(step: StepRecord) -> float | None:
    """Slurm does not keep how the tasks were spread, but every node had at least one."""
    if step.memory_mib is None or not (step.task_memory_mib and step.tasks):
        return step.memory_mib
    together = max(1, step.tasks - len(hostlist.expand(step.nodelist)) + 1)
    return min(step.memory_mib, together * step.task_memory_mib)


def _most_at_once(amounts: Sequence[tuple[StepRecord, float | None]]) -> float | None:
    """Adds up the steps that ran side by side, as the batch script does with every other."""
    changes = []
    for step, amount in amounts:
        if amount is not None:
            start = step.started_at.timestamp() if step.started_at else 0
            changes += [(start, amount), (start + max(1, step.ran_s), -amount)]
    level, levels = 0.0, []
    for _, change in sorted(changes):
        levels.append(level := level + change)
    return max(levels, default=None)
