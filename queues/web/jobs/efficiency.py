"""This module describes how much of its allocation a job has used, and names the source."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from queues import units
from queues.models import Job, JobUsage
from queues.scheduler.records import StepRecord
from queues.scheduler.usage import UsageRecord, UsageSource
from queues.web.formats import percent


@dataclass(frozen=True, slots=True)
class Efficiency:
    label: str
    figure: str
    share: float | None
    detail: str


def of(job: Job, steps: Sequence[StepRecord] = ()) -> list[Efficiency]:
    """Reads the job's `visible_usage`. Its steps stand in until that has accounting's part."""
    usage = job.visible_usage or JobUsage(job=job)
    busy = None if usage.cpu_percent is None else (usage.cpu_percent / 100, usage.cpu_source)
    peak = None if usage.peak_memory_mib is None else (usage.peak_memory_mib, usage.memory_source)
    if job.has_ended and job.ran_s and job.cpus:
        told = UsageRecord.of(job.job_id, job.submitted_at, steps)
        if told.cpu_time_s is not None and usage.cpu_source != UsageSource.JOBSTATS:
            busy = told.cpu_time_s / job.cpus / job.ran_s, UsageSource.SACCT
        if told.peak_memory_mib and told.peak_memory_mib > (usage.peak_memory_mib or 0):
            peak = told.peak_memory_mib, UsageSource.SACCT
    found = list(_of_gpus(usage))
    if busy:
        cpus = f"{round(busy[0] * job.cpus, 1):,g} of {units.counted(job.cpus, 'CPU')} busy"
        found.append(_share("CPU usage", busy[0], f"A mean of {cpus}{_from(busy[1])}"))
    if peak and job.memory_mib and job.cluster.allots_memory:
        detail = f"A peak of {units.size(peak[0])} of {units.size(job.memory_mib)}{_from(peak[1])}"
        found.append(_share("Memory usage", peak[0] / job.memory_mib, detail))
    elif peak:
        found.append(Efficiency("Memory", units.size(peak[0]), None, f"The peak{_from(peak[1])}"))
    return [*found, *_of_energy(usage)]


def _of_gpus(usage: JobUsage) -> Iterator[Efficiency]:
    source = _from(usage.gpu_source)
    if usage.gpu_percent is not None:
        kind = "The mean of samples" if usage.gpu_source == UsageSource.SSTAT else "The mean"
        detail = f"{kind}{_covering(usage.gpu_coverage)}{source}"
        yield _share("GPU usage", usage.gpu_percent / 100, detail)
    elif usage.gpu_peak_percent is not None:
        detail = f"A peak{source}. Its mean is not known, and may be far lower"
        yield Efficiency("GPU usage", f"up to {usage.gpu_peak_percent:.0f}%", None, detail)
    if usage.gpu_peak_memory_mib is not None:
        what = "The peak" if usage.job.gpus == 1 else "The sum of its GPUs’ peaks"
        yield Efficiency("GPU memory", units.size(usage.gpu_peak_memory_mib), None, what)


def _of_energy(usage: JobUsage) -> Iterator[Efficiency]:
    if usage.gpu_energy_j is not None and usage.gpu_energy_measured_s:
        watts = usage.gpu_energy_j / usage.gpu_energy_measured_s
        detail = f"{watts:,.0f} W for each GPU{_covering(usage.gpu_energy_coverage)}"
        yield Efficiency("GPU energy", _energy(usage.gpu_energy_j), None, detail)
    if usage.node_energy_j:
        yield Efficiency(
            "Node energy", _energy(usage.node_energy_j), None, "Whole nodes, from sacct"
        )


def _share(label: str, share: float, detail: str) -> Efficiency:
    return Efficiency(label, percent(share), share, detail)


def _from(source: str) -> str:
    if source == UsageSource.SIMULATION:
        return ", simulated"
    return source and f", from {UsageSource(source).label}"


def _covering(share: float | None) -> str:
    return f", over {percent(share)} of its GPU time" if share and share < 0.95 else ""


def _energy(joules: float) -> str:
    hours = joules / 3600
    return units.with_unit(hours / 1000, "kWh") if hours >= 1000 else units.with_unit(hours, "Wh")
