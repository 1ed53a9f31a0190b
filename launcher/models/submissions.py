from django.conf import settings
from django.db import models
from django.urls import reverse

from queues.models import Cluster
from queues.models.fields import NamesField


class ScriptSubmission(models.Model):
    """This is one submission of a person's own script. Only its owner may see it."""

    class State(models.TextChoices):
        WAITING = "waiting", "Waiting to be sent"
        SENT = "sent", "Sent"
        SUBMITTED = "submitted", "Submitted"
        REFUSED = "refused", "Refused"
        UNCONFIRMED = "unconfirmed", "Not confirmed"
        EXPIRED = "expired", "Not sent"

    OPEN = (State.WAITING, State.SENT)
    WITHOUT_JOB = (State.REFUSED, State.EXPIRED)

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+")
    unix_user = models.TextField()
    key = models.TextField(null=True)  # noqa: DJ001 (of the form, or an Idempotency-Key)
    digest = models.BigIntegerField()  # of what was asked under that key
    draft_key = models.TextField(blank=True)
    is_pinned = models.BooleanField(default=False)

    # These are the fields of its ScriptRequest.
    path = models.TextField(blank=True)
    text = models.BinaryField(default=b"")
    name = models.TextField(blank=True)
    folder = models.TextField()
    arguments = NamesField()
    changes = models.JSONField(default=dict)
    fixes = NamesField()
    ignores_folders = models.BooleanField(default=False)

    state = models.TextField(choices=State, default=State.WAITING, db_index=True)
    asked_at = models.DateTimeField(db_index=True)
    answered_at = models.DateTimeField(null=True)
    message = models.TextField(blank=True)  # in Slurm's words, or ours
    job_id = models.BigIntegerField(null=True, db_index=True)
    # These are stored just before sbatch starts. A job is recognised by the last three.
    command = models.TextField(blank=True)
    is_copy = models.BooleanField(default=False)
    job_name = models.TextField(blank=True)
    directory = models.TextField(blank=True)
    sent_at = models.DateTimeField(null=True)  # by the cluster's clock

    class Meta:
        constraints = [models.UniqueConstraint(fields=["owner", "key"], name="one_submission")]

    def __str__(self) -> str:
        return self.path or self.name

    def get_absolute_url(self) -> str:
        return reverse("submission", args=[self.pk])

    @property
    def job_url(self) -> str:
        return reverse("job", args=[self.cluster.name, self.job_id]) if self.job_id else ""
