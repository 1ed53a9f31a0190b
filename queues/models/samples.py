from django.db import models

from queues.models.clusters import Cluster


class Sample(models.Model):
    """A sample holds a cluster's means over one span. A span without a row was not collected."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="samples")
    span_s = models.IntegerField()
    starts_at = models.DateTimeField()
    weight_s = models.FloatField(default=0)  # how much time its readings stand for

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
