"""Readings of the generated cluster's GPUs, and how long a cycle takes to read and store them."""

import resource
import statistics
import tempfile
import time
from functools import cached_property
from pathlib import Path

import numpy as np
from django.db.models import Sum
from django.db.models.functions import Length

from queues.collector import cycle
from queues.models import JobUsage, UsageSeries
from queues.scheduler.telemetry import ExporterReadings, Readings, Series, TelemetryReport
from queues.scheduler.usage import Metric, Statistic, UsageSource
from tests.scale import site
from tests.scale.workload import GPUS, node_name
from tests.support.telemetry import configure, prometheus, web_server

CYCLES, EVERY_S, SCRAPE_S, TARGETS = 4, 60, 30, 20
_DCGM = {
    Metric.GPU: "DCGM_FI_DEV_GPU_UTIL",
    Metric.GPU_MEMORY: "DCGM_FI_DEV_FB_USED",
    Metric.GPU_POWER: "DCGM_FI_DEV_POWER_USAGE",
}


def _values(nodes):
    """One GPU in twenty does nothing."""
    draw = np.random.default_rng(1)
    percents = draw.integers(20, 100, nodes * GPUS) * (draw.random(nodes * GPUS) > 0.05)
    return dict(zip(_DCGM, (percents, 700 * percents, 70 + 6 * percents), strict=True))


class Generated:
    """It stands in for Prometheus while pages are timed, since that would share their cores."""

    def __init__(self, nodes):
        self.nodes = nodes

    @cached_property
    def series(self):
        names = map(node_name, range(self.nodes))
        return [Series(name, str(n), pci_index=n) for name in names for n in range(GPUS)]

    def read(self, steps, now_s, nodes):
        readings = [
            Readings(metric, Statistic.MEAN, self.series, np.outer(row, np.ones(steps.count)))
            for metric, row in _values(self.nodes).items()
        ]
        return TelemetryReport(UsageSource.PROMETHEUS, [ExporterReadings("generated", readings)])


def _exported(nodes, target):
    """Returns what dcgm-exporter prints on every twentieth node."""
    return "".join(
        f'{_DCGM[metric]}{{gpu="{n}",UUID="GPU-{node:08x}-13cc-013a-d88f-2bcf5ae8bc7{n}",'
        f'pci_bus_id="00000000:{n}A:00.0",device="nvidia{n}",modelName="NVIDIA H100 80GB HBM3",'
        f'Hostname="{node_name(node)}.hpc.example.org"}} {values[node * GPUS + n]}\n'
        for metric, values in _values(nodes).items()
        for node in range(target, nodes, TARGETS)
        for n in range(GPUS)
    )


def measure():
    """A real Prometheus scrapes every GPU. A label picks out every other node's."""
    cluster = site.warm_cluster()
    nodes = cluster.nodes.count()
    texts = {f"/{target}": _exported(nodes, target) for target in range(TARGETS)}
    with (
        tempfile.TemporaryDirectory() as folder,
        web_server(lambda r: (200, texts[r.path])) as host,
    ):
        targets = [(host, path, {"half": str(at % 2)}) for at, path in enumerate(texts)]
        with prometheus(Path(folder), targets, every_s=SCRAPE_S) as address:
            time.sleep(2 * SCRAPE_S)
            for gpus, labels in ((nodes * GPUS // 2, {"half": "0"}), (nodes * GPUS, {})):
                configure(cluster, options={"address": address, "labels": labels}, gpu_order="pci")
                cpu_s, wall_s, jobs = zip(*(_cycle(cluster) for _ in range(CYCLES)), strict=True)
                yield (
                    f"A telemetry cycle with {gpus:,} GPUs: our CPU time, at most; its wall time",
                    f"{max(cpu_s):.1f} s; {statistics.mean(wall_s):.1f} s, {min(jobs):,} jobs",
                )
    size = UsageSeries.objects.aggregate(total=Sum(Length("series")))["total"]
    yield "The series of one job", f"{size / UsageSeries.objects.count() / 1000:.1f} KB"
    yield "The peak memory of those cycles", f"{resource.getrusage(0).ru_maxrss >> 10} MiB"


def _cycle(cluster):
    """It includes storing and publishing, and serving whichever scrapes fall within it."""
    time.sleep(EVERY_S - time.monotonic() % EVERY_S)
    cycle.collect(cluster, ("jobs", "nodes", "placements"))
    began, cpu_s = time.monotonic(), time.process_time()
    cycle.collect(cluster, ["telemetry"])
    took = time.process_time() - cpu_s, time.monotonic() - began
    source = cluster.sources.get(name="telemetry")
    assert not source.error, source.error
    read = JobUsage.objects.filter(job__usageseries__read_at__gte=source.tried_at)
    return *took, read.count()
