import secrets
from typing import TYPE_CHECKING, Any

from django.db import models
from django.urls import reverse
from django.utils import timezone

from launcher.core.names import HOSTS, LOG, LOG_FILE
from launcher.logs.log_result import Status
from launcher.models.sweeps import Sweep
from queues.models import Cluster

if TYPE_CHECKING:
    from launcher.core.spec import Figure

CAUSES: dict[str, str] = {
    Status.INCOMPLETE: "Incomplete",
    Status.WRONG_RESULT: "Wrong result",
    Status.GPU_OOM: "Out of GPU memory",
    Status.HOST_OOM: "Out of host memory",
    Status.TIME_LIMIT: "Timed out",
    Status.NODE_FAIL: "Node failed",
    Status.PREEMPTED: "Preempted",
    Status.NCCL_TIMEOUT: "NCCL timeout",
    Status.NCCL_ERROR: "NCCL error",
    Status.RENDEZVOUS_ERROR: "Rendezvous failed",
    Status.IO_ERROR: "I/O error",
    Status.CONFIG_ERROR: "Setup error",
    Status.CRASHED: "Crashed",
}


class Run(models.Model):
    """A run is one attempt at one repeat of a point, with at most one job, or one imported log."""

    class State(models.TextChoices):
        PLANNED = "planned", "Planned"  # its sweep has not released it yet
        READY = "ready", "Sending"  # released, and certainly not with Slurm yet
        UNCONFIRMED = "unconfirmed", "Sending"  # sent, or being sent; the job may exist
        QUEUED = "queued", "Pending"
        RUNNING = "running", "Running"
        ENDING = "ending", "Reading results"
        REFUSED = "refused", "Refused"
        SUCCEEDED = "succeeded", "Succeeded"
        INVALID = "invalid", "Invalid"  # it ended well, but did not measure what was asked
        FAILED = "failed", "Failed"
        CANCELLED = "cancelled", "Cancelled"
        UNKNOWN = "unknown", "Outcome unknown"

    UNSENT = (State.PLANNED, State.READY)
    UNDER_WAY = (State.READY, State.UNCONFIRMED, State.QUEUED, State.RUNNING)
    ACTIVE = (*UNDER_WAY, State.ENDING)
    OPEN = (State.PLANNED, *ACTIVE)
    CANCELLABLE = (State.PLANNED, *UNDER_WAY)

    sweep = models.ForeignKey(Sweep, models.CASCADE, related_name="runs")
    point = models.PositiveIntegerField()
    repeat = models.PositiveIntegerField(default=1)
    attempt = models.PositiveIntegerField(default=1)
    is_latest = models.BooleanField(default=True)  # of its attempts
    retried_for = models.JSONField(default=list)  # the causes of its automatic retries so far
    values = models.JSONField(default=dict)
    setting = models.TextField()  # a digest of the values that comparable runs share
    traits = models.JSONField(default=dict)  # see core/run_traits.py

    cluster = models.ForeignKey(Cluster, models.PROTECT, null=True, related_name="runs")
    unix_user = models.TextField(blank=True)
    partition = models.TextField(blank=True)  # these three are among its values too
    account = models.TextField(blank=True)
    qos = models.TextField(blank=True)
    tag = models.TextField(unique=True)  # in the job's name; ids and submit times can change
    directory = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    state = models.TextField(choices=State, default=State.PLANNED)
    cause = models.TextField(blank=True)  # a Status, if it did not succeed
    message = models.TextField(blank=True)  # why it is in that state
    remarks = models.TextField(blank=True)  # what sbatch said as it accepted the job
    trouble = models.TextField(blank=True)  # why the last attempt to reach the cluster failed
    due_at = models.DateTimeField(default=timezone.now)  # when a worker should look again
    watched_at = models.DateTimeField(null=True)
    sends = models.PositiveIntegerField(default=0)
    sent_at = models.DateTimeField(null=True)
    doubted_at = models.DateTimeField(null=True)  # since when its job or its log has been missing
    cancel_asked_at = models.DateTimeField(null=True)
    cancel_sent_at = models.DateTimeField(null=True)

    job_id = models.BigIntegerField(null=True)
    job_state = models.TextField(blank=True)
    nodelist = models.TextField(blank=True)
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    exit_code = models.IntegerField(null=True)

    hardware = models.TextField(blank=True)  # the kind of its nodes
    gpu_model = models.TextField(blank=True)
    slurm_version = models.TextField(blank=True)
    system = models.JSONField(default=dict)  # see results/system.py
    figures = models.JSONField(default=dict)

    class Meta:
        ordering = ["pk"]
        indexes = [
            models.Index(fields=["state", "due_at"]),
            models.Index(fields=["sweep", "state"]),
        ]
        constraints = [
            models.UniqueConstraint(fields=["sweep", "point", "repeat", "attempt"], name="one_run")
        ]

    def __str__(self) -> str:
        return f"Run {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.pk])

    @property
    def required_cluster(self) -> Cluster:
        """Returns the cluster of a run that was not imported."""
        assert self.cluster
        return self.cluster

    @property
    def parameters(self) -> dict[str, Any]:
        """Returns the run's values, and for an imported log also what its reader found."""
        found = self.traits if LOG_FILE in self.values else {}
        return {**self.values, **{name: found[name] for name in found if name != HOSTS}}

    @property
    def job_name(self) -> str:
        return f"{self.sweep.template_name}-{self.tag}"

    @property
    def log_path(self) -> str:
        return f"{self.directory}/{LOG}"

    @property
    def is_open(self) -> bool:
        return self.state in self.OPEN

    @property
    def can_be_cancelled(self) -> bool:
        return self.state in self.CANCELLABLE and not self.cancel_asked_at

    @property
    def status(self) -> str:
        if self.cancel_asked_at and self.is_open:
            return "Cancelling"
        return status_name(self.state, self.cause)

    @property
    def tone(self) -> str:
        return status_tone(self.state)

    @property
    def results(self) -> list[tuple["Figure", float | None]]:
        """Pairs each figure with its value. A figure that a reader did not give is left out."""
        return [
            (figure, self.figures.get(key))
            for key, figure in self.sweep.figures.items()
            if key in self.figures or figure.pattern
        ]

    def change(self, **fields: object) -> None:
        """Writes these fields alone, since the web and a worker both change a run."""
        Run.objects.filter(pk=self.pk).update(**fields)
        vars(self).update(fields)


class RunOutput(models.Model):
    """A run's log, script and curves are kept here, to outlive the cluster's scratch space."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="output")
    curves = models.JSONField(default=list)
    notes = models.JSONField(default=list)
    lines = models.JSONField(default=list)  # the log's lines that show why it failed
    details = models.JSONField(default=dict)
    script = models.TextField(blank=True)
    files = models.JSONField(default=dict)  # the files that were rendered for this run
    log = models.TextField(blank=True)

    class Meta:
        db_table = "launcher_transcript"

    def __str__(self) -> str:
        return f"Output of run {self.pk}"


def new_tag() -> str:
    return secrets.token_hex(6)


def status_name(state: str, cause: str) -> str:
    return CAUSES.get(cause) or Run.State(state).label


def status_tone(state: str) -> str:
    tones = {"succeeded": "good", "running": "active", "ending": "active"}
    tones |= dict.fromkeys(("failed", "refused", "invalid"), "bad")
    return tones.get(state, "waiting" if state in Run.ACTIVE else "quiet")
