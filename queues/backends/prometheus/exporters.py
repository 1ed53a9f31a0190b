"""This module lists the exporters that are recognised, with the series and labels of each."""

import json
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from queues.scheduler.telemetry import Series
from queues.scheduler.usage import Metric, Statistic

Labels = Mapping[str, str]

# An exporter's own label comes first, and may name a pod. The last two name the scraped target.
HOST_LABELS = ("Hostname", "hostname", "node", "nodename", "host", "exported_instance", "instance")
RATE_WINDOW_S = 150  # which holds two scrapes, at any usual interval
LOOKBACK_S = 300  # for which Prometheus before 2.43 repeats a sample to a query without a range
_BYTES, _RATIO, _MILLI = 1 / 1024**2, 100, 1 / 1000
_SELECTOR = re.compile(r"([A-Za-z_:][\w:]*)\s*(?:\{([^{}]*)\})?", re.ASCII)


@dataclass(frozen=True)
class Gauge:
    name: str
    scale: float = 1  # to the unit of its metric
    matchers: str = ""
    is_counter: bool = False


@dataclass(frozen=True)
class Query:
    metric: Metric
    statistic: Statistic
    text: str
    lag_s: float


@dataclass(frozen=True)
class Exporter:
    name: str
    gauges: Mapping[Metric, Sequence[Gauge]]  # a later one is for the series that the earlier lack
    labels: Sequence[str]  # those that `series` reads
    series: Callable[[str, Labels], Series]
    lag_s: float = 0  # for how long it may serve one reading
    lists_all_gpus: bool = True
    job_gauge: str = ""  # whose value is the id of the GPU's job

    def queries(self, present: Collection[str], matchers: str, step_s: int) -> list[Query]:
        found = []
        for metric, every in self.gauges.items():
            if gauges := [one for one in every if one.name in present]:
                is_memory = metric in (Metric.GPU_MEMORY, Metric.MEMORY)
                statistic = Statistic.PEAK if is_memory else Statistic.MEAN
                parts = (self._one(one, metric, statistic, matchers, step_s) for one in gauges)
                lag_s = max(0, RATE_WINDOW_S - step_s) if gauges[0].is_counter else self.lag_s
                found.append(Query(metric, statistic, " or ".join(parts), lag_s))
        return found

    def job_query(self, matchers: str, step_s: int) -> str:
        """A step in which the GPU changed hands has no value."""
        window = f"{self.job_gauge}{{{matchers}}}[{step_s}s]"
        return f"max by ({self._by}) (max_over_time({window}) == min_over_time({window}) > 0)"

    def _one(
        self, gauge: Gauge, metric: Metric, statistic: Statistic, matchers: str, step_s: int
    ) -> str:
        """A range takes only the samples of its own step, where a bare name would look back.

        One absurd sample drops its step, since it would spoil the mean. A long step needs several
        samples, or it would hide a gap. A counter that is scraped twice counts once.
        """
        selector = f"{gauge.name}{{{','.join(filter(None, (gauge.matchers, matchers)))}}}"
        if gauge.is_counter:
            rate = f"rate({selector}[{max(step_s, RATE_WINDOW_S)}s])"
            return f"sum by ({self._by}) (max by ({self._by},core) ({rate})) * {gauge.scale!r}"
        window = f"{selector}[{step_s}s]"
        peak = f"max_over_time({window}) * {gauge.scale!r} <= {metric.most}"
        mean = f"avg_over_time({window}) * {gauge.scale!r} and {peak}"
        mean += f" and min_over_time({window}) >= 0"
        if step_s > RATE_WINDOW_S:
            mean += f" and count_over_time({window}) >= {math.ceil(step_s / RATE_WINDOW_S)}"
        return f"max by ({self._by}) ({peak if statistic == Statistic.PEAK else mean})"

    @property
    def _by(self) -> str:
        return ",".join((*HOST_LABELS, *self.labels))


def matchers(labels: Labels) -> str:
    return ",".join(f"{name}={json.dumps(one, ensure_ascii=False)}" for name, one in labels.items())


def _number(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 5 else None


def _job(labels: Labels, name: str) -> str:
    return "" if (job := labels.get(name, "")) == "0" else job


def _dcgm(node: str, labels: Labels) -> Series:
    """Identifies a GPU from DCGM's labels.

    The label `device` only repeats the index. It is not the minor number.
    """
    gpu, part, uuid = labels.get("gpu", ""), labels.get("GPU_I_ID"), labels.get("UUID", "")
    if part:
        return Series(node, f"{gpu}.{part}", uuid, job=_job(labels, "hpc_job"))
    return Series(node, gpu, uuid, _number(gpu), None, _job(labels, "hpc_job"))


def _jobstats(node: str, labels: Labels) -> Series:
    minor, part = labels.get("minor_number", ""), labels.get("GPU_I_ID")
    uuid, job = labels.get("uuid", ""), _job(labels, "jobid")
    if part or uuid.startswith("MIG-"):
        return Series(node, f"{minor}.{part or uuid[4:12]}", uuid, job=job)
    return Series(node, minor, uuid, _number(labels.get("ordinal", "")), _number(minor), job)


def _amd(node: str, labels: Labels) -> Series:
    gpu = labels.get("gpu_id", "")
    return Series(node, gpu, labels.get("gpu_uuid", ""), _number(gpu), None, _job(labels, "job_id"))


def _nvidia_smi(node: str, labels: Labels) -> Series:
    uuid = labels.get("uuid", "")
    return Series(node, uuid.removeprefix("GPU-")[:8], uuid)


def _of_slurm_job(node: str, labels: Labels) -> Series:
    return Series(node, labels.get("gpu", ""), job=_job(labels, "slurmjobid"))


def _own(node: str, labels: Labels) -> Series:
    gpu = labels.get("gpu", "")
    return Series(node, gpu, "", _number(gpu), None, _job(labels, "job_id"))


def _of_amd(*names: str) -> list[Gauge]:
    """Returns AMD's gauges, for cards that are not partitioned.

    On a partitioned card only the first partition reports, and it reports for the whole card.
    """
    whole = 'gpu_compute_partition_type=~"(?i)(|spx|none)"'
    return [Gauge(prefix + name, matchers=whole) for name in names for prefix in ("", "amd_")]


# A card's power is repeated for each of its MIG slices, and the slices have no GPU_UTIL.
_WHOLE_CARD, _WHOLE_JOB = 'GPU_I_ID=""', 'step="",task=""'

# Where two tell as much of a node, the earlier is read.
EXPORTERS = (
    Exporter(
        "dcgm-exporter",
        {
            Metric.GPU: (
                Gauge("DCGM_FI_DEV_GPU_UTIL", matchers=_WHOLE_CARD),
                Gauge("DCGM_FI_PROF_GR_ENGINE_ACTIVE", _RATIO),
            ),
            Metric.GPU_MEMORY: (Gauge("DCGM_FI_DEV_FB_USED"),),
            Metric.GPU_POWER: (Gauge("DCGM_FI_DEV_POWER_USAGE", matchers=_WHOLE_CARD),),
        },
        ("gpu", "UUID", "GPU_I_ID", "hpc_job"),
        _dcgm,
        lag_s=30,
    ),
    Exporter(
        "Jobstats’ GPU exporter",
        {
            Metric.GPU: (
                Gauge("nvidia_gpu_duty_cycle"),
                Gauge("nvidia_gpu_graphics_util_percent", _RATIO),
            ),
            Metric.GPU_MEMORY: (Gauge("nvidia_gpu_memory_used_bytes", _BYTES),),
            Metric.GPU_POWER: (Gauge("nvidia_gpu_power_usage_milliwatts", _MILLI, _WHOLE_CARD),),
        },
        ("minor_number", "ordinal", "uuid", "GPU_I_ID", "jobid"),
        _jobstats,
        lag_s=1,
        job_gauge="nvidia_gpu_jobId",
    ),
    Exporter(
        "AMD’s device-metrics-exporter",
        {
            Metric.GPU: _of_amd("gpu_gfx_activity"),
            Metric.GPU_MEMORY: _of_amd("gpu_used_vram"),
            Metric.GPU_POWER: _of_amd("gpu_power_usage"),
        },
        ("gpu_id", "gpu_uuid", "job_id"),
        _amd,
        lag_s=30,
    ),
    Exporter(
        "nvidia_gpu_exporter",
        {
            Metric.GPU: (Gauge("nvidia_smi_utilization_gpu_ratio", _RATIO),),
            Metric.GPU_MEMORY: (Gauge("nvidia_smi_memory_used_bytes", _BYTES),),
            Metric.GPU_POWER: (Gauge("nvidia_smi_power_draw_watts"),),
        },
        ("uuid",),
        _nvidia_smi,
        lag_s=1,
    ),
    Exporter(
        "Jobstats’ cgroup exporter",
        {
            Metric.CPUS: (Gauge("cgroup_cpu_total_seconds", 1, _WHOLE_JOB, is_counter=True),),
            Metric.MEMORY: (Gauge("cgroup_memory_rss_bytes", _BYTES, _WHOLE_JOB),),
        },
        ("jobid",),
        lambda node, labels: Series(node, job=_job(labels, "jobid")),
    ),
    Exporter(
        "slurm-job-exporter",
        {
            Metric.GPU: (Gauge("slurm_job_utilization_gpu"),),
            Metric.GPU_MEMORY: (Gauge("slurm_job_memory_usage_gpu", _BYTES),),
            Metric.GPU_POWER: (Gauge("slurm_job_power_gpu", _MILLI),),
            Metric.CPUS: (Gauge("slurm_job_core_usage_total", 1e-9, is_counter=True),),
            Metric.MEMORY: (Gauge("slurm_job_memory_rss", _BYTES),),
        },
        ("gpu", "slurmjobid"),
        _of_slurm_job,
        lag_s=10,
        lists_all_gpus=False,
    ),
)
NAMES = sorted(
    {gauge.name for one in EXPORTERS for gauges in one.gauges.values() for gauge in gauges}
    | {one.job_gauge for one in EXPORTERS if one.job_gauge}
)


def own(texts: Mapping[str, str], step_s: int) -> tuple[Exporter, list[Query]]:
    """Returns a site's own queries. A bare selector is read as exactly as a known series is."""
    gauges, queries = {}, []
    for name, text in texts.items():
        if found := _SELECTOR.fullmatch(text):
            gauges[Metric(name)] = [Gauge(found[1], matchers=(found[2] or "").strip(" ,"))]
        else:
            queries.append(Query(Metric(name), Statistic.SAMPLE, text, LOOKBACK_S))
    exporter = Exporter("the site’s own queries", gauges, ("gpu", "job_id"), _own, lag_s=30)
    return exporter, queries + exporter.queries(
        [one.name for (one,) in gauges.values()], "", step_s
    )
