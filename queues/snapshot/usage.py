"""This module puts measured usage into a snapshot, and reads it by job, GPU and node."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from queues.db.digests import digest
from queues.db.functions import EpochSeconds
from queues.models import Cluster, Job, JobUsage
from queues.snapshot.columns import Floats, Ints, Mask, find
from queues.snapshot.tables import (
    GpuReadings,
    Holders,
    JobReadings,
    Jobs,
    NodeReadings,
    Nodes,
    Snapshot,
)

CURRENT_FOR_S = 300  # after which a reading no longer says anything about the present

# These two are stored, in JobUsage.gpus_now and NodeUsage.readings. A node is its `node_key`, and
# a GPU without one stands for all of its job's.
GPU_NOW = np.dtype(
    [
        ("node", "<i8"),
        ("index", "<i2"),
        ("is_matched", "?"),
        ("percent", "<f4"),
        ("idle_since_s", "<f8"),
    ]
)
_OF_NODES = ("cpu_load", "free_memory_mib", "gpu_percent")
NODE_NOW = np.dtype([("node", "<i8"), *((name, "<f4") for name in _OF_NODES)])
_OF_JOBS = ("gpu_percent", "gpu_measured_s", "cpu_percent", "memory_percent", "idle_gpus")


@lru_cache(1 << 16)
def node_key(name: str) -> int:
    return digest(name) if name else 0


def build(
    cluster: Cluster, nodes: Nodes, jobs: Jobs, holders: Holders
) -> tuple[JobReadings, GpuReadings, NodeReadings]:
    running = JobUsage.objects.filter(job__in=cluster.jobs.filter(Job.HOLDING)).order_by("pk")
    times = EpochSeconds("idle_since"), EpochSeconds("current_until")
    rows = list(running.values_list("pk", *_OF_JOBS, *times, "gpus_now"))
    pks = np.array([row[0] for row in rows], np.int64)
    numbers = np.array([row[1:-1] for row in rows], np.float64).reshape(-1, len(_OF_JOBS) + 2)
    keys = nodes.name.map(node_key, np.int64)
    gpus = np.frombuffer(b"".join([row[-1] for row in rows]), GPU_NOW)
    counts = np.array([len(row[-1]) // GPU_NOW.itemsize for row in rows], np.int64)
    return (
        JobReadings(pks, *numbers.T.copy()),
        _of_gpus(gpus, np.repeat(pks, counts), find(gpus["node"], keys), nodes, jobs, holders),
        _of_nodes(cluster, nodes, keys),
    )


def nothing(nodes: int) -> tuple[JobReadings, GpuReadings, NodeReadings]:
    """Returns the readings of a snapshot in which nothing was measured."""
    ints, floats = np.empty(0, np.int64), np.empty(0)
    return (
        JobReadings(ints, *[floats] * (len(_OF_JOBS) + 2)),
        GpuReadings(ints, ints, floats, floats, np.empty(0, np.bool_)),
        NodeReadings(*np.full((len(_OF_NODES) + 1, nodes), np.nan)),
    )


def _of_gpus(
    stored: Any, pks: Ints, node: Ints, nodes: Nodes, jobs: Jobs, holders: Holders
) -> GpuReadings:
    """Keeps a reading only while its job holds that GPU, and has it to itself."""
    whole = holders.take(np.flatnonzero(~holders.is_shared))
    holder = jobs.id[whole.job]
    placed, of_all = np.flatnonzero(node >= 0), np.flatnonzero(stored["node"] == 0)
    gpu = nodes.first_gpu[node[placed]] + stored["index"][placed]
    own = np.append(placed, -1)[find(holder << 24 | whole.gpu, pks[placed] << 24 | gpu)]
    found = np.where(own >= 0, own, np.append(of_all, -1)[find(holder, pks[of_all])])
    is_read = found >= 0
    read = stored[found[is_read]]
    return GpuReadings(
        gpu=whole.gpu[is_read],
        job_pk=holder[is_read],
        percent=read["percent"].astype(np.float64),
        idle_since_s=read["idle_since_s"].copy(),
        is_matched=read["is_matched"].copy(),
    )


def _of_nodes(cluster: Cluster, nodes: Nodes, keys: Ints) -> NodeReadings:
    columns = {name: np.full(len(nodes), np.nan) for name in (*_OF_NODES, "gpu_current_until_s")}
    for row in cluster.node_usage.all():
        stored = np.frombuffer(row.readings, NODE_NOW)
        at = find(keys, stored["node"])
        for name in _OF_NODES:
            columns[name] = np.fmax(columns[name], np.append(stored[name], np.nan)[at])
        if row.source == "telemetry":
            columns["gpu_current_until_s"][:] = row.read_until.timestamp() + CURRENT_FOR_S
    return NodeReadings(**columns)


@dataclass(frozen=True, eq=False)
class MeasuredUsage:
    """This is a snapshot's usage as one viewer may see it. NaN is not known, or not theirs to know.

    Pages get it from `queues.access.visibility.visible_usage`.
    """

    snapshot: Snapshot
    now_s: float
    visible: Mask | None = None  # marks the jobs whose usage may be seen, unless that of all may

    @property
    def key(self) -> Hashable:
        """Viewers of one snapshot see the same if they have the same key."""
        return None if self.visible is None else np.flatnonzero(self.visible).tobytes()

    def of_jobs(self, column: str) -> Floats:
        """Returns a column of JobReadings, with a value for each of the snapshot's jobs."""
        return np.append(getattr(self.snapshot.job_readings, column), np.nan)[self._job_rows]

    @cached_property
    def idle_gpus(self) -> Ints:
        """Returns how many GPUs of each job are known to be idle."""
        return np.where(self._is_current, self.of_jobs("idle_gpus"), 0).astype(np.int64)

    @property
    def measured_gpus(self) -> Ints:
        """Returns how many GPUs of each job have a current reading."""
        jobs = self._gpu_jobs
        is_current = np.append(self._is_current, False)[jobs]
        return np.bincount(jobs[is_current], minlength=len(self.snapshot.jobs))

    @cached_property
    def gpu_percent(self) -> Floats:
        """Returns the latest reading of each GPU that a job holds."""
        return self._of_gpus(self.snapshot.gpu_readings.percent, np.nan)

    @cached_property
    def gpu_idle_since_s(self) -> Floats:
        return self._of_gpus(self.snapshot.gpu_readings.idle_since_s, np.nan)

    @cached_property
    def gpu_is_idle(self) -> Mask:
        return ~np.isnan(self.gpu_idle_since_s)

    @cached_property
    def gpu_is_matched(self) -> Mask:
        """Marks the GPUs whose reading is surely their own. Others' is of some GPU of their job."""
        return self._of_gpus(self.snapshot.gpu_readings.is_matched, 0) > 0

    @cached_property
    def node_gpu_percent(self) -> Floats:
        """Returns the mean of each node's GPUs, whoever holds them, if all of them report."""
        nodes = self.snapshot.node_readings
        is_shown = (nodes.gpu_current_until_s > self.now_s) & (self.visible is None)
        return np.where(is_shown, nodes.gpu_percent, np.nan)

    @property
    def node_cpu_load(self) -> Floats:
        """Slurm tells this and the free memory to whoever may see the nodes."""
        return self.snapshot.node_readings.cpu_load

    @property
    def node_free_memory_mib(self) -> Floats:
        return self.snapshot.node_readings.free_memory_mib

    @cached_property
    def _job_rows(self) -> Ints:
        snapshot = self.snapshot
        rows = snapshot.cached(
            JobReadings, lambda: find(snapshot.jobs.id, snapshot.job_readings.job_pk)
        )
        return rows if self.visible is None else np.where(self.visible, rows, -1)

    @cached_property
    def _is_current(self) -> Mask:
        is_running = self.snapshot.jobs.state.isin(["RUNNING"])
        return is_running & (self.of_jobs("current_until_s") > self.now_s)

    @property
    def _gpu_jobs(self) -> Ints:
        snapshot, read = self.snapshot, self.snapshot.gpu_readings
        return snapshot.cached(GpuReadings, lambda: find(read.job_pk, snapshot.jobs.id))

    def _of_gpus(self, column: Any, otherwise: float) -> Floats:
        snapshot, read = self.snapshot, self.snapshot.gpu_readings
        is_shown = np.append(self._is_current, False)[self._gpu_jobs]
        found = np.full(len(snapshot.gpus), otherwise, np.float64)
        found[read.gpu[is_shown]] = column[is_shown]
        return found
