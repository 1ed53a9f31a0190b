"""This module names and describes every metric. Each is a gauge, in base units."""

from collections.abc import Iterable

from prometheus_client import Metric
from prometheus_client.registry import Collector

HELP_TEXTS = {
    "gpus": "GPUs by model and class. Each is in exactly one",
    "idle_gpus": "Idle GPUs by why they are idle",
    "measured_gpus": "GPUs that a job holds, and whose use is measured",
    "held_idle_gpus": "Those of the measured GPUs that their job leaves idle",
    "cpus": "CPUs, allocated, idle or out of service",
    "memory_bytes": "Memory, allocated, idle or out of service",
    "nodes": "Nodes by whether they are in service",
    "jobs": "Running and waiting jobs, with each task of an array",
    "stuck_jobs": "Waiting jobs that cannot start as things stand",
    "longest_wait_seconds": "Of the waiting jobs that are eligible and can start",
    "median_wait_seconds": "Of the waiting jobs that are eligible and can start",
    "user_jobs": "Running and waiting jobs by user",
    "user_gpus": "GPUs that a user's jobs hold or wait for",
    "budget_allocated_seconds": "A budget, in seconds of its resource (GiB for memory)",
    "budget_used_seconds": "What has been used of a budget",
    "budget_committed_seconds": "What running jobs may still use of a budget",
    "budget_end_timestamp_seconds": "When a budget runs out, at the recent pace",
    "cluster_stale": "1 if the nodes or jobs of a cluster are out of date",
    "source_read_timestamp_seconds": "When a source was last read",
    "source_duration_seconds": "How long the last attempt to read a source took",
    "source_failures": "Failed attempts in a row to read a source",
    "slurm_recent_calls": "Calls to Slurm in the last five minutes",
    "benchmark_figure": "The latest median of a benchmark's figure, in its unit",
    "benchmark_timestamp_seconds": "When that figure was measured",
}


class Gauges(Collector):
    def __init__(self) -> None:
        self._samples: dict[str, dict[tuple[tuple[str, str], ...], float]] = {}

    def add(self, name: str, value: float, /, **labels: str) -> None:
        """Adds the value to the sample that has these labels, which starts at zero."""
        samples, key = self._samples.setdefault(name, {}), tuple(labels.items())
        samples[key] = samples.get(key, 0) + value

    def collect(self) -> Iterable[Metric]:
        for name, samples in self._samples.items():
            metric = Metric(f"nodeglass_{name}", HELP_TEXTS[name], "gauge")
            for labels, value in samples.items():
                metric.add_sample(metric.name, dict(labels), value)
            yield metric
