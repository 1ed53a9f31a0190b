from django.db import models

from queues.models.clusters import Collected
from queues.models.fields import IndicesField, LimitField, NamesField
from queues.slurm.values import states


class Job(Collected):
    KEY = ("job_id", "submitted_at")  # ids are reused, and a requeue resets the submit time
    UNKNOWN = "UNKNOWN"  # the state of a job that left the queue before we saw it end

    job_id = models.BigIntegerField()
    display_id = models.TextField()
    array_job_id = models.BigIntegerField(null=True)
    task_count = models.IntegerField(null=True)
    het_job_id = models.BigIntegerField(null=True)
    name = models.TextField(blank=True)
    user = models.TextField()
    account = models.TextField(blank=True)
    partition = models.TextField()
    qos = models.TextField(blank=True)
    state = models.TextField()
    reason = models.TextField(blank=True)
    priority = models.BigIntegerField()
    nice = models.BigIntegerField()
    submitted_at = models.DateTimeField()
    expected_start_at = models.DateTimeField(null=True)
    started_at = models.DateTimeField(null=True)
    ends_by = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    time_limit_s = LimitField(null=True)
    node_count = models.BigIntegerField()
    cpus = models.BigIntegerField()
    memory_mib = models.BigIntegerField(null=True)
    gpus = models.BigIntegerField()
    gpu_types = NamesField()
    tres = models.TextField(blank=True)
    nodelist = models.TextField(blank=True)
    dependency = models.TextField(blank=True)
    reservation = models.TextField(blank=True)
    exit_code = models.IntegerField(null=True)
    exit_signal = models.IntegerField(null=True)

    left_queue_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["cluster", "job_id", "submitted_at"], name="one_job")
        ]
        indexes = [
            models.Index(fields=["cluster", "state"]),
            models.Index(fields=["cluster", "user"]),
            models.Index(fields=["cluster", "left_queue_at"]),
        ]

    def __str__(self) -> str:
        return self.display_id

    @property
    def is_waiting(self) -> bool:
        return self.state in states.WAITING

    @property
    def is_holding(self) -> bool:
        return self.state in states.HOLDING


class Placement(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="placements")
    stamp = models.BigIntegerField()  # of the allocation it was read for
    node = models.TextField(db_index=True)
    cpus = models.IntegerField()
    memory_mib = models.BigIntegerField()
    gpu_indices = IndicesField()
    shared_gpu_indices = IndicesField()

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.node
