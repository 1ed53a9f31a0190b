"""These functions compare what a job asked for, was given and used."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from queues import units
from queues.models import Job
from queues.scheduler import tres
from queues.scheduler.records import StepRecord, UsageRecord


def others(requested: str, given: str) -> list[tuple[str, int | None, int | None]]:
    """Returns the name, request and allocation of each further TRES, such as shards or licences."""
    asked, got = tres.amounts(requested), tres.amounts(given)
    return [
        (name.removeprefix("gres/").replace("/", " ").capitalize(), asked.get(name), got.get(name))
        for name in {**asked, **got}
        if "/" in name and name.partition(":")[0] != "gres/gpu"
    ]


@dataclass(frozen=True, slots=True)
class Efficiency:
    label: str
    share: float
    detail: str


def efficiencies(job: Job, steps: Sequence[StepRecord]) -> Iterator[Efficiency]:
    """Yields the CPU and memory efficiency of an ended job, where accounting measured them."""
    if not job.has_ended or not job.ran_s:
        return
    used = UsageRecord.of(job.job_id, job.submitted_at, steps)
    if (cpu_s := used.cpu_time_s) is not None:
        held_s = job.cpus * job.ran_s
        detail = f"{units.duration(cpu_s)} of {units.duration(held_s)} of CPU time"
        yield Efficiency("CPU", cpu_s / held_s, detail)
    if (peak_mib := used.peak_memory_mib) is not None and job.memory_mib:
        detail = f"{units.size(peak_mib)} of {units.size(job.memory_mib)}"
        yield Efficiency("Memory", peak_mib / job.memory_mib, f"{detail}, in its largest step")
