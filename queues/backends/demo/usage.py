"""This module makes up what the demo's jobs use. A job that really runs gets no made-up figure."""

import time
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from queues.backends.demo import site
from queues.backends.demo.store import Store
from queues.backends.demo.world import MINUTE, Job
from queues.scheduler import clocks
from queues.scheduler.backend import BackendError
from queues.scheduler.telemetry import ExporterReadings, Readings, Series, Steps, TelemetryReport
from queues.scheduler.usage import (
    GpuSample,
    Metric,
    NodeSample,
    Statistic,
    UsageRecord,
    UsageSource,
)

_GPU_GIB = {"h100": 80, "a100": 40, "l40s": 48, "3g.40gb": 40, "2g.20gb": 20, "1g.10gb": 10}
_WATTS = {"h100": (70, 690), "a100": (55, 400), "l40s": (35, 350)}  # when idle, and when busy


@dataclass(frozen=True)
class Habit:
    gpu_percent: float = 88
    cpu_share: float = 0.7
    memory_share: float = 0.62
    gpus_used: int = 1024  # on each node; the others do nothing
    hangs_after_s: float = np.inf
    has_slow_node: bool = False


_HABITS = {
    "finetune-8b": Habit(91, 0.35, 0.55, has_slow_node=True),
    "reward-model": Habit(78, 0.2, 0.18, gpus_used=1),
    "lr-sweep": Habit(64, 0.45, 0.14),
    "pretrain-30b": Habit(96),
    "distill": Habit(83, gpus_used=3),
    "downscale": Habit(72, hangs_after_s=90 * MINUTE),
    "augment": Habit(7, 0.97),
    "alphafold": Habit(46, 0.9, 0.4),
    "embed-corpus": Habit(31, 0.95),
    "xarray-lab": Habit(0, 0.02, 0.1),
    "cellpose": Habit(22),
    "jupyter": Habit(4, 0.03, 0.12),
    "assembly": Habit(0, 0.12, 0.9),
}


def _habit(job: Job) -> Habit:
    name = job.first_name or job.name
    return _HABITS.get(name) or Habit(60 + _chance(name) * 36, 0.5 + _chance(name, 1) * 0.48)


def _chance(*about: object) -> float:
    return zlib.crc32(repr(about).encode()) / 2**32


def _activity(job: Job, times: Any, *about: object) -> Any:
    """Returns a share near 1 that wavers, and dips at checkpoints. It is 0 while the job hangs."""
    age_s, phase = times - job.started_at, 6.3 * _chance(job.id, *about)
    wave = 0.04 * np.sin(age_s / 410 + phase) + 0.03 * np.sin(age_s / 1700 + 2 * phase)
    is_saving = age_s % (97 * MINUTE) > 91 * MINUTE
    level = np.clip(age_s / 45, 0.1, 1) * np.where(is_saving, 0.35, 0.96 + wave)
    return np.where(age_s > _habit(job).hangs_after_s, 0, level)


def _peak_mib(job: Job) -> float:
    """Returns the most memory that it takes on one node."""
    if job.fate == "OUT_OF_MEMORY":
        return job.shape.memory_mib
    needs_mib = job.batch.program.needs_mib if job.batch else 0
    usual = 2048 if job.batch else job.shape.memory_mib * _habit(job).memory_share
    return min(job.shape.memory_mib, (needs_mib or usual) * (0.94 + 0.06 * _chance(job.id)))


def _of_gpu(job: Job, node: str, index: int, times: Any) -> dict[Metric, Any]:
    habit, model = _habit(job), site.NODES[node].gpus[index]
    (placement,) = (one for one in job.placements if one.node == node)
    is_used = placement.gpu_indices.index(index) < habit.gpus_used and habit.gpu_percent > 0
    is_slow = habit.has_slow_node and node == job.placements[-1].node
    percent = _activity(job, times, node, index) * habit.gpu_percent * is_used * (1 - 0.4 * is_slow)
    idle_w, busy_w = _WATTS.get(model, (np.nan, np.nan))
    memory_mib = _GPU_GIB[model] * 1024 * (0.45 + _chance(job.name) / 2) if is_used else 4
    return {
        Metric.GPU: percent.clip(0, 100),
        Metric.GPU_MEMORY: memory_mib * np.clip((times - job.started_at) / 60, 0.2, 1),
        Metric.GPU_POWER: idle_w + (busy_w - idle_w) * percent / 100,
    }


def of_ended(job: Job) -> UsageRecord | None:
    if job.script or not job.started_at or not job.ended_at:
        return None
    times = np.linspace(job.started_at, job.ended_at, 50)
    busy = _activity(job, times).mean() * _habit(job).cpu_share * job.amounts["cpu"]
    return UsageRecord(
        job_id=job.id,
        submitted_at=site.moment(job.submitted_at),
        cpu_time_s=float(busy * (job.ended_at - job.started_at)),
        peak_memory_mib=_peak_mib(job) * job.shape.nodes,
        node_peak_memory_mib=_peak_mib(job),
    )


def sample(job: Job, node: str, now: int) -> NodeSample:
    if job.script:
        raise BackendError("This job really runs on your machine, and its GPUs are simulated.")
    (placement,) = (one for one in job.placements if one.node == node)
    found = []
    for index in placement.gpu_indices:
        model, values = site.NODES[node].gpus[index], _of_gpu(job, node, index, np.float64(now))
        gpu = GpuSample(
            name=str(index),
            percent=round(values[Metric.GPU]),
            memory_mib=round(values[Metric.GPU_MEMORY]),
            total_memory_mib=_GPU_GIB[model] * 1024,
            power_w=round(values[Metric.GPU_POWER]) if model in _WATTS else None,
        )
        found.append(gpu)
    return NodeSample(node, tuple(found))


class DemoTelemetry:
    def __init__(
        self, state_dir: Path, *, seed: int = 1, clock: Callable[[], float] = time.time
    ) -> None:
        self._store, self._clock = Store(state_dir.resolve(), seed, clock), clock

    def read(self, steps: Steps, now_s: float, nodes: Mapping[str, str]) -> TelemetryReport:
        times = steps.ends_s + clocks.ahead_s(self._clock(), now_s, now_s)
        with self._store.present() as world:
            jobs, outages = [job for job in world.jobs if job.started_at], site.outages(world)
        rows: dict[Metric, dict[Series, Any]] = {metric: {} for metric in Metric}
        for name, hardware in site.NODES.items():
            if name not in outages or not outages[name].down:
                for index in range(len(hardware.gpus)):
                    rows[Metric.GPU][_gpu(name, index)] = np.zeros(len(times))
        for job in jobs:
            is_on = (times > job.started_at) & (times <= (job.ended_at or np.inf))
            for series, values in _of_job(job, times) if is_on.any() else ():
                for metric, one in values.items():
                    earlier = rows[metric].get(series, np.nan)
                    rows[metric][series] = np.where(is_on, np.nan if job.script else one, earlier)
        readings = [
            Readings(metric, Statistic.MEAN, list(found), np.array(list(found.values())))
            for metric, found in rows.items()
            if found
        ]
        return TelemetryReport(UsageSource.SIMULATION, [ExporterReadings("the demo", readings)])


def _gpu(node: str, index: int) -> Series:
    return Series(node, str(index), pci_index=index, minor=index)


def _of_job(job: Job, times: Any) -> list[tuple[Series, dict[Metric, Any]]]:
    found, grown = [], np.clip((times - job.started_at) / min(600, max(1, job.runs_s)), 0.3, 1)
    for one in job.placements:
        busy = _activity(job, times, one.node) * _habit(job).cpu_share * one.cpus
        of_node = {Metric.CPUS: busy, Metric.MEMORY: _peak_mib(job) * grown}
        found.append((Series(one.node, job=str(job.id)), of_node))
        found += [(_gpu(one.node, i), _of_gpu(job, one.node, i, times)) for i in one.gpu_indices]
        lent = {Metric.GPU: 18 * _activity(job, times)}
        found += [(_gpu(one.node, index), lent) for index in one.shared_gpu_indices]
    return found


def node_load(jobs: list[Job], node: str, now: int) -> tuple[float, float]:
    """Returns the CPUs that these jobs keep busy on the node, and the memory that they take."""
    cpus = (_activity(job, now, node) * _habit(job).cpu_share * job.shape.cpus for job in jobs)
    return round(float(sum(cpus)), 2), sum(map(_peak_mib, jobs))
