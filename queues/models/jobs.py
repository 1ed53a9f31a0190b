from datetime import datetime

from django.db import models
from django.urls import reverse
from django.utils import timezone

from queues.models.clusters import Collected
from queues.models.fields import IndicesField, LimitField, NamesField, ShapeField
from queues.slurm.records import UNLIMITED
from queues.slurm.values import states


class Job(Collected):
    KEY = ("job_id", "submitted_at")  # ids are reused, and a requeue resets the submit time
    UNKNOWN = "UNKNOWN"  # the state of a job that left the queue before we saw it end
    OVER = states.ENDED | {UNKNOWN}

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
    eligible_at = models.DateTimeField(null=True)
    expected_start_at = models.DateTimeField(null=True)
    started_at = models.DateTimeField(null=True)
    ends_by = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    ran_s = models.BigIntegerField(null=True)
    restarts = models.IntegerField()
    time_limit_s = LimitField(null=True)
    node_count = models.BigIntegerField()
    cpus = models.BigIntegerField()
    memory_mib = models.BigIntegerField(null=True)
    gpus = models.BigIntegerField(null=True)
    gpu_types = NamesField()
    tres = models.TextField(blank=True)
    nodelist = models.TextField(blank=True)
    dependency = models.TextField(blank=True)
    reservation = models.TextField(blank=True)
    exit_code = models.IntegerField(null=True)
    exit_signal = models.IntegerField(null=True)
    directory = models.TextField(blank=True)
    output_path = models.TextField(blank=True)
    error_path = models.TextField(blank=True)
    licenses = models.TextField(blank=True)
    shape = ShapeField(null=True)
    planned_nodes = models.TextField(blank=True)

    left_queue_at = models.DateTimeField(null=True)
    family = models.BigIntegerField(db_index=True)  # shared by the parts of one submission
    requested_tres = models.TextField(blank=True)  # as seen while it waited
    name_at_start = models.TextField(blank=True)  # only if its output is named after it
    stuck_on = models.TextField(blank=True)  # while it waits: the kind of thing that bars it
    wait_counted = models.BooleanField(default=False)  # in the trends
    usage_asked = models.BooleanField(default=False)
    cpu_time_s = models.FloatField(null=True)  # this and the next: from its UsageRecord
    peak_memory_mib = models.FloatField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["cluster", "job_id", "submitted_at"], name="one_job")
        ]
        indexes = [
            models.Index(fields=["cluster", "state"]),
            models.Index(fields=["cluster", "user"]),
            models.Index(fields=["cluster", "left_queue_at"]),
            models.Index(fields=["cluster", "usage_asked", "ended_at"]),
        ]

    def __str__(self) -> str:
        return self.display_id

    def get_absolute_url(self) -> str:
        """An id alone means the latest job that has it."""
        path = reverse("job", args=[self.cluster.name, self.job_id])
        past = f"?submitted={self.submitted_at.timestamp():.0f}" if self.left_queue_at else ""
        return path + past

    @property
    def lead_id(self) -> int:
        """Of its array or heterogeneous job, or else its own."""
        return self.array_job_id or self.het_job_id or self.job_id

    @property
    def elapsed_s(self) -> float | None:
        if self.ran_s is not None or self.started_at is None or self.state == self.UNKNOWN:
            return self.ran_s
        now = self.ended_at or timezone.now()
        since_start = max(0, (now - self.started_at).total_seconds())
        if self.ends_by and self.time_limit_s and self.time_limit_s != UNLIMITED:
            # A suspension puts the end off, so this leaves it out.
            used = self.time_limit_s - (self.ends_by - now).total_seconds()
            return max(0, min(used, since_start))
        return since_start

    @property
    def deadline(self) -> datetime | None:
        """Slurm also prints an end for a job without a limit, and for a suspended one."""
        return None if self.time_limit_s == UNLIMITED or self.state == "SUSPENDED" else self.ends_by

    @property
    def has_ended(self) -> bool:
        return self.state in self.OVER

    @property
    def is_waiting(self) -> bool:
        return self.state in states.WAITING

    @property
    def is_stuck(self) -> bool:
        return self.is_waiting and bool(self.stuck_on)

    @property
    def is_held(self) -> bool:
        return self.is_waiting and (self.priority == 0 or self.reason.startswith("JobHeld"))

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
