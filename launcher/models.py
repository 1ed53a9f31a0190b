from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone

from launcher.core.spec import Figure, Template, templates
from queues import acting
from queues.models import Cluster
from queues.slurm.backend import Backend


class Run(models.Model):
    """One benchmark job, from the form to its figures."""

    class State(models.TextChoices):
        WAITING = "waiting", "Sending"  # certainly not with Slurm yet
        UNCONFIRMED = "unconfirmed", "Sending"  # sent, or being sent; the job may exist
        QUEUED = "queued", "Waiting"
        RUNNING = "running", "Running"
        ENDING = "ending", "Reading results"
        REFUSED = "refused", "Refused"
        SUCCEEDED = "succeeded", "Succeeded"
        FAILED = "failed", "Failed"
        CANCELLED = "cancelled", "Cancelled"
        UNKNOWN = "unknown", "Outcome unknown"

    CANCELLABLE = (State.WAITING, State.UNCONFIRMED, State.QUEUED, State.RUNNING)
    ACTIVE = (*CANCELLABLE, State.ENDING)

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="runs")
    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="runs")
    unix_user = models.TextField()
    template_name = models.TextField()
    tag = models.TextField(unique=True)  # in the job's name; ids and submit times can change
    typed = models.JSONField(default=dict)  # the form as it was filled in
    script = models.TextField()
    directory = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    state = models.TextField(choices=State, default=State.WAITING)
    message = models.TextField(blank=True)  # why it is in that state
    remarks = models.TextField(blank=True)  # what sbatch said as it accepted the job
    trouble = models.TextField(blank=True)  # why the last attempt to reach the cluster failed
    due_at = models.DateTimeField(default=timezone.now)  # when a worker should look again
    watched_at = models.DateTimeField(null=True)
    attempts = models.PositiveIntegerField(default=0)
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

    log = models.TextField(blank=True)  # its end, if it is long
    log_is_cut = models.BooleanField(default=False)
    figures = models.JSONField(default=dict)

    class Meta:
        ordering = ["-pk"]
        indexes = [models.Index(fields=["state", "due_at"])]

    def __str__(self) -> str:
        return f"Run {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.pk])

    @property
    def template(self) -> Template:
        return templates()[self.template_name]

    @property
    def backend(self) -> Backend:
        return acting.backend_for(self.owner, self.cluster, self.unix_user)

    @property
    def job_name(self) -> str:
        return f"{self.template_name}-{self.tag}"

    @property
    def log_path(self) -> str:
        return f"{self.directory}/output.log"

    @property
    def is_active(self) -> bool:
        return self.state in self.ACTIVE

    @property
    def can_be_cancelled(self) -> bool:
        return self.state in self.CANCELLABLE and not self.cancel_asked_at

    @property
    def results(self) -> list[tuple[Figure, float | None]]:
        return [
            (figure, self.figures.get(key)) for key, figure in self.template.spec.figures.items()
        ]

    def change(self, **fields: object) -> None:
        """Writes these fields alone, since the web and a worker both change a run."""
        Run.objects.filter(pk=self.pk).update(**fields)
        vars(self).update(fields)
