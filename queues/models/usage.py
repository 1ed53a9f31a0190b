"""These tables hold what jobs and nodes were measured to use."""

from django.db import models
from django.utils import timezone

from queues.models.clusters import Cluster
from queues.models.jobs import Job


class JobUsage(models.Model):
    """This sums up a job's readings, and is kept as long as the job. Unknown is NULL.

    Pages get it through `queues.access.visibility`. Each source is a value of UsageSource.
    """

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="usage")

    gpu_percent = models.FloatField(null=True)  # the mean over its GPUs, while they were measured
    gpu_measured_s = models.FloatField(default=0)  # the GPU-seconds that this mean covers
    gpu_peak_percent = models.FloatField(null=True)
    gpu_peak_memory_mib = models.FloatField(null=True)  # the sum of its GPUs' peaks
    gpu_source = models.TextField(blank=True, default="")

    cpu_percent = models.FloatField(null=True)  # the mean, of the CPUs that it was given
    cpu_source = models.TextField(blank=True, default="")

    peak_memory_mib = models.FloatField(null=True)  # of all its nodes together
    memory_percent = models.FloatField(null=True)  # that peak, of the memory that it was given
    # No node had more than this. It is known only once the whole run has been accounted for.
    node_peak_memory_mib = models.FloatField(null=True)
    memory_source = models.TextField(blank=True, default="")

    gpu_energy_j = models.FloatField(null=True)
    gpu_energy_measured_s = models.FloatField(default=0)  # in GPU-seconds
    node_energy_j = models.FloatField(null=True)  # from accounting, if it had its nodes to itself

    # These describe the present of a running job, and are worth nothing after `current_until`.
    current_until = models.DateTimeField(null=True)
    idle_gpus = models.IntegerField(default=0)
    idle_since = models.DateTimeField(null=True)  # when the first of those fell idle
    gpus_now = models.BinaryField(default=b"")  # see queues.snapshot.usage.GPU_NOW

    class Meta:
        indexes = [
            models.Index(
                fields=["current_until"], condition=models.Q(idle_gpus__gt=0), name="usage_idle"
            )
        ]

    def __str__(self) -> str:
        return f"usage of {self.job}"

    @property
    def is_current(self) -> bool:
        until = self.current_until
        return self.job.state == "RUNNING" and until is not None and until > timezone.now()

    @property
    def idle_now(self) -> int | None:
        """Returns how many of its GPUs are idle, or None if none is being measured."""
        return self.idle_gpus if self.is_current else None

    @property
    def gpu_coverage(self) -> float | None:
        """Returns the share of the job's GPU time that `gpu_percent` covers."""
        return self._share_of_gpu_time(self.gpu_measured_s)

    @property
    def gpu_energy_coverage(self) -> float | None:
        return self._share_of_gpu_time(self.gpu_energy_measured_s)

    def _share_of_gpu_time(self, seconds: float) -> float | None:
        held_s = (self.job.gpus or 0) * (self.job.elapsed_s or 0)
        return min(1, seconds / held_s) if seconds and held_s else None


class UsageSeries(models.Model):
    """This holds a job's readings over time, by node and GPU. It is deleted before the job is."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True)
    read_at = models.DateTimeField(db_index=True)
    series = models.BinaryField()  # see queues.usage.series.SERIES

    def __str__(self) -> str:
        return f"series of {self.job}"


class SstatSample(models.Model):
    """A sample notes when `sstat` last read a running job, and its steps' CPU times then."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True)
    asked_at = models.DateTimeField()
    cpu_times_s = models.JSONField(null=True)  # by step; None if it gave no answer
    has_used_gpus = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"sample of {self.job}"


class NodeUsage(models.Model):
    """This holds one source's latest readings of all nodes, since they all change at once."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="node_usage")
    source = models.TextField()  # "nodes" or "telemetry", as the collector calls them
    read_until = models.DateTimeField()
    readings = models.BinaryField()  # see queues.snapshot.usage.NODE_NOW
    # This has the time at which a node's readings last contradicted Slurm, if that was lately.
    contradicted_s = models.JSONField(default=dict)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "source"], name="one_node_usage")]

    def __str__(self) -> str:
        return f"{self.source} of {self.cluster}"


class JobMessage(models.Model):
    """An admin has written this to a job's owner. Only the owner and the staff may see it."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="messages")
    key = models.UUIDField()  # of the form, so that posting it twice sends it once
    sender = models.TextField()
    text = models.TextField()
    sent_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"message about {self.job}"
