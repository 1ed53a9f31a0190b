from typing import Any

import numpy as np
from django.db import models

from queues.models.clusters import Cluster
from queues.models.fields import IndicesField


class Sample(models.Model):
    """A sample holds a cluster's means over one span. A span without a row was not collected."""

    JOBS, JOBS_AND_EVENTS = "jobs", "jobs and events"  # Without events, nothing counts as out.

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="samples")
    span_s = models.IntegerField()
    starts_at = models.DateTimeField()
    weight_s = models.FloatField(default=0)  # how much time its readings stand for
    rebuilt_from = models.TextField(blank=True, default="")  # blank if it is of readings

    gpus = models.FloatField(default=0)
    gpus_allocated = models.FloatField(default=0)
    gpus_out = models.FloatField(default=0)  # idle, on nodes that are down or draining
    cpus = models.FloatField(default=0)
    cpus_allocated = models.FloatField(default=0)
    cpus_out = models.FloatField(default=0)
    memory_mib = models.FloatField(default=0)
    memory_mib_allocated = models.FloatField(default=0)
    memory_mib_out = models.FloatField(default=0)
    running = models.FloatField(default=0)
    waiting = models.FloatField(default=0)
    idle_gpus = models.JSONField(default=dict)  # by cause
    idle_by_model = models.JSONField(default=dict)  # and then by cause; only a day has it

    # These describe the jobs that started in the span.
    started = models.IntegerField(default=0)
    total_wait_s = models.BigIntegerField(default=0)
    longest_wait_s = models.BigIntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["cluster", "span_s", "starts_at"], name="one_sample")
        ]

    def __str__(self) -> str:
        return f"{self.span_s} s from {self.starts_at}"


class CapacityDay(models.Model):
    """A row compares the demand for a GPU model, or for CPUs, with its supply over one UTC day."""

    GPU = "gres/gpu"
    # Jobs are classed by their size. These are the largest of each class but the last.
    GPU_SIZES, CPU_SIZES = (1, 4, 8, 32), (8, 64, 512, 4096)
    WAIT = np.dtype("<u4")

    cluster = models.ForeignKey(
        Cluster, models.CASCADE, related_name="capacity_days", db_index=False
    )
    day = models.DateField()
    resource = models.TextField()  # cpu, gres/gpu:h100, or gres/gpu: for GPUs of no known model
    covered_s = models.IntegerField()  # less than a day today, and on the cluster's first day
    short_s = models.IntegerField()  # in which jobs waited for more than was idle

    # These are seconds of the resource.
    supply_s = models.FloatField()
    out_s = models.FloatField(null=True)  # down, drained or in maintenance; None if not known
    held_s = models.FloatField()
    awaited_s = models.FloatField()  # by eligible jobs
    idle_awaited_s = models.FloatField()  # idle, as far as it was awaited at the same time

    started = IndicesField()  # how many jobs of each class
    waits = models.BinaryField()  # of those, in seconds, one class after the other

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["cluster", "day", "resource"], name="one_capacity_day")
        ]

    def __str__(self) -> str:
        return f"{self.resource} on {self.day}"

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.GPU_SIZES if self.resource.startswith(self.GPU) else self.CPU_SIZES

    def set_waits(self, amounts: Any, waits_s: Any) -> None:
        classes = np.searchsorted(self.sizes, amounts)
        self.started = tuple(np.bincount(classes, minlength=len(self.sizes) + 1).tolist())
        self.waits = waits_s[np.argsort(classes, kind="stable")].astype(self.WAIT).tobytes()

    def waits_by_size(self) -> list[Any]:
        return np.split(np.frombuffer(self.waits, self.WAIT), np.cumsum(self.started)[:-1])
