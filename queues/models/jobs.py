from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING

from django.db import models
from django.db.models import Q
from django.urls import get_script_prefix, reverse
from django.utils import timezone

from queues.models.clusters import Cluster, SyncedModel
from queues.models.fields import (
    AmountsField,
    IndicesField,
    LimitField,
    MarksField,
    NamesField,
    ShapeField,
    WaitsField,
)
from queues.scheduler import states
from queues.scheduler.records import UNLIMITED

if TYPE_CHECKING:
    from queues.models.usage import JobUsage

_IN_QUEUE = Q(left_queue_at=None)
# With these in the index, diffing the queue or counting towards a limit reads no table row.
_QUEUE_COLUMNS = (
    *("cluster", "left_queue_at", "over_at", "digest", "priority", "stuck_on", "placed", "state"),
    *("allocation", "task_count", "wait_counted", "partition", "user", "account", "qos", "gpus"),
    *("family", "array_job_id"),
)
_HISTORY_COLUMNS = ("cluster", "state", "partition", "family", "id")


@cache
def _jobs_path(prefix: str, cluster: str) -> str:
    """A map links to thousands of jobs, and `reverse` is slow."""
    return reverse("job", args=[cluster, 0]).removesuffix("0/")


def jobs_path(cluster: Cluster) -> str:
    """Returns the path with which the URLs of all the cluster's jobs begin."""
    return _jobs_path(get_script_prefix(), cluster.name)


class Phase(models.IntegerChoices):
    """Job lists show the phases in this order."""

    RUNNING = 0  # or on its way in or out
    WAITING = 1
    OVER = 2


class Job(SyncedModel):
    KEY = ("job_id", "submitted_at")  # ids are reused, and a requeue resets the submit time
    UNKNOWN = "UNKNOWN"  # the state of a job that left the queue before we saw it end
    OVER = states.ENDED | {UNKNOWN}
    # Each condition is more specific than it need be, so that the best index can be used.
    _ACTIVE = Q(left_queue_at=None, over_at=None)
    ACTIVE = _ACTIVE & Q(phase__in=(Phase.RUNNING, Phase.WAITING))
    HOLDING = _ACTIVE & Q(phase=Phase.RUNNING, state__in=sorted(states.HOLDING))
    WAITING = _ACTIVE & Q(phase=Phase.WAITING)

    # No index begins with it. Most rows share one, and SQLite would take that for a short cut.
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="jobs", db_index=False)
    job_id = models.BigIntegerField()
    display_id = models.TextField()
    array_job_id = models.BigIntegerField(null=True)
    # In an array: how many tasks this is the latest record of. None if Slurm did not name them.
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
    min_time_s = LimitField(null=True)
    deadline_at = models.DateTimeField(null=True)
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
    is_exit_code_in_doubt = models.BooleanField(null=True)
    exit_signal = models.IntegerField(null=True)
    directory = models.TextField(blank=True)
    output_path = models.TextField(blank=True)
    error_path = models.TextField(blank=True)
    licenses = models.TextField(blank=True)
    shape = ShapeField(null=True)
    planned_nodes = models.TextField(blank=True)

    left_queue_at = models.DateTimeField(null=True)
    phase = models.SmallIntegerField(choices=Phase)
    over_at = models.DateTimeField(null=True)  # its end, or else when it left the queue
    family = models.BigIntegerField(db_index=True)  # shared by the parts of one submission
    task_id = models.IntegerField(null=True)  # its index in its array; of a range, the first
    recall_at = models.DateTimeField(null=True)  # when to ask accounting about it once more
    name_key = models.BigIntegerField()  # its SearchTerm; names can be too long to index
    allocation = models.BigIntegerField()  # a digest of what it was given
    placed = models.BigIntegerField(default=0)  # the allocation that its placements were read for
    is_booked = models.BooleanField(default=False)  # whether the ledger counts it
    requested_tres = models.TextField(blank=True)  # as seen while it waited
    name_at_start = models.TextField(blank=True)  # only if its output is named after it
    stuck_on = models.TextField(blank=True)  # while it waits: the type of its blocker
    wait_counted = models.BooleanField(default=False)  # whether the trends count its wait
    waits = WaitsField(null=True)  # by reason; see queues.collector.waits
    # If it was suspended: times since 1970, each with the seconds that it had run by then.
    run_marks = MarksField(null=True)
    is_suspension_in_doubt = models.BooleanField(default=False)  # whether it needs more marks
    gpu_model_of_nodes = models.TextField(blank=True, default="")  # if Slurm named none
    usage_asked = models.BooleanField(default=False)
    cpu_time_s = models.FloatField(null=True)  # this and the next: from its UsageRecord
    peak_memory_mib = models.FloatField(null=True)

    # Its usage, once `queues.access.visibility.attach_usage` has found that the viewer may see it.
    visible_usage: "JobUsage | None" = None

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["job_id", "submitted_at", "cluster"], name="one_job")
        ]
        indexes = [
            # The queue is a small part of the table, so its indexes leave the rest out.
            models.Index(
                fields=["phase", "job_id", *_QUEUE_COLUMNS],
                condition=_IN_QUEUE,
                name="job_queue",
            ),
            # Queries that need the rows get them from here in the order that they are stored.
            models.Index(fields=["phase"], condition=_IN_QUEUE, name="job_phase"),
            models.Index(fields=["over_at"], condition=Q(is_booked=False), name="job_unbooked"),
            models.Index(
                fields=["ended_at"],
                condition=Q(usage_asked=False, ended_at__isnull=False),
                name="job_unmeasured",
            ),
            models.Index(
                fields=["recall_at"], condition=Q(recall_at__isnull=False), name="job_to_recall"
            ),
            models.Index(
                fields=["over_at"], condition=Q(is_suspension_in_doubt=True), name="job_suspended"
            ),
            # History is walked from its latest end. The further columns spare a look at the row.
            models.Index(
                fields=["over_at", "job_id", "submitted_at", *_HISTORY_COLUMNS],
                condition=Q(over_at__isnull=False),
                name="job_history",
            ),
            *(
                models.Index(fields=[name, "over_at", "job_id", *more], name=f"job_by_{name}")
                for name, *more in (
                    ("name_key",),
                    ("account", "user", *_HISTORY_COLUMNS),
                    ("user", "account", *_HISTORY_COLUMNS),
                )
            ),
            models.Index(
                fields=["partition", "started_at", "gpus", "node_count", "cpus", "time_limit_s"],
                condition=Q(started_at__isnull=False),
                name="job_starts",
            ),
            models.Index(fields=["nodelist"], condition=Q(node_count=1), name="job_by_node"),
            models.Index(
                fields=["reservation", "over_at"],
                condition=Q(reservation__gt=""),
                name="job_by_reservation",
            ),
            *(
                models.Index(
                    fields=[name], condition=Q(**{f"{name}__isnull": False}), name=f"job_by_{name}"
                )
                for name in ("array_job_id", "het_job_id")
            ),
        ]

    def __str__(self) -> str:
        return self.display_id

    def get_absolute_url(self) -> str:
        """Adds the submit time for a past job, since an id alone means the latest job with it."""
        path = f"{jobs_path(self.cluster)}{self.job_id}/"
        past = f"?submitted={self.submitted_at.timestamp():.0f}" if self.left_queue_at else ""
        return path + past

    @property
    def lead_id(self) -> int:
        """Returns the id of its array or heterogeneous job, or else its own."""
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
        """Returns when the time limit runs out, or None for an unlimited or suspended job.

        Slurm prints an end for such jobs too, but it means nothing.
        """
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
    def other_exit_code(self) -> int | None:
        """Returns the code that `exit_code` may also stand for, since sacct prints both alike."""
        if self.exit_code is None or not self.is_exit_code_in_doubt:
            return None
        return self.exit_code + 128

    @property
    def is_held(self) -> bool:
        return self.is_waiting and (self.priority == 0 or self.reason.startswith("JobHeld"))

    @property
    def is_deferred(self) -> bool:
        """Says whether it waits for something that no room on the cluster would change."""
        by_reason = self.reason in ("BeginTime", "JobArrayTaskLimit")
        return self.is_held or bool(self.dependency) or by_reason

    @property
    def is_holding(self) -> bool:
        return self.state in states.HOLDING


class Placement(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="placements")
    node = models.TextField()
    cpus = models.IntegerField()
    memory_mib = models.BigIntegerField()
    gpu_indices = IndicesField()
    shared_gpu_indices = IndicesField()
    cpu_ids = models.TextField(blank=True, default="")
    other_gres = AmountsField()
    oversubscribe = models.BooleanField(default=False)

    class Meta:
        ordering = ["pk"]
        indexes = [models.Index(fields=["node", "job"], name="placement_on_node")]

    def __str__(self) -> str:
        return self.node


class JobNode(models.Model):
    """Each row names a node of an ended job that had several, and that has no placements."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="nodes")
    node = models.TextField()

    class Meta:
        indexes = [models.Index(fields=["node", "job"], name="job_on_node")]

    def __str__(self) -> str:
        return self.node


class JobDependency(models.Model):
    """Each row says that a job's dependency has named this job id."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="dependencies", db_index=False)
    for_id = models.BigIntegerField(db_index=True)

    class Meta:
        db_table = "queues_wait"
        constraints = [models.UniqueConstraint(fields=["job", "for_id"], name="one_wait")]

    def __str__(self) -> str:
        return str(self.for_id)


class PriorityReading(models.Model):
    """A reading holds the PriorityRecords of a range of job ids, which all change at once."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="priority_readings")
    first_id = models.BigIntegerField()
    read_at = models.DateTimeField()
    jobs = models.TextField()  # JSON

    def __str__(self) -> str:
        return f"priorities from job {self.first_id}"


class SearchTerm(models.Model):
    """A term is a name, user, account or partition of some job. Searches scan terms, not jobs."""

    class JobField(models.TextChoices):
        NAME = "name"
        USER = "user"
        ACCOUNT = "account"
        PARTITION = "partition"

    key = models.BigIntegerField(primary_key=True)  # a digest of the other two
    kind = models.TextField(choices=JobField)
    text = models.TextField()  # a job's name is folded to lower case

    class Meta:
        db_table = "queues_term"
        indexes = [models.Index(fields=["kind"], condition=~Q(kind="name"), name="term_kinds")]

    def __str__(self) -> str:
        return self.text
