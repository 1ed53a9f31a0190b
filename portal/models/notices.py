from django.db import models
from django.utils import timezone

from portal.models.users import User

MAIL = "mail"
WEBHOOK = "webhook:"  # A webhook's destination is this and its name.


class Topic(models.TextChoices):
    JOB_STARTED = "job_started", "A job of mine starts"
    JOB_FAILED = "job_failed", "A job of mine fails"
    JOB_STUCK = "job_stuck", "A job of mine cannot start"
    JOB_IDLE = "job_idle", "A job of mine leaves GPUs idle"
    SWEEP_ENDED = "sweep_ended", "A sweep of mine ends"
    SWEEP_REGRESSED = "sweep_regressed", "A sweep of mine regresses"
    BUDGET = "budget", "A budget of mine runs out soon"
    ANY_JOB_IDLE = "any_job_idle", "Anyone’s job leaves GPUs idle"
    NODE_DOWN = "node_down", "A node goes down"
    STALE = "stale", "A cluster is no longer being read"
    TODAY = "today", "It is 07:00, with what needs an admin’s hand"

    @property
    def is_for_staff(self) -> bool:
        return self in (Topic.ANY_JOB_IDLE, Topic.NODE_DOWN, Topic.STALE, Topic.TODAY)


class Subscription(models.Model):
    """A subscription says what a person wants to be notified of, and where."""

    owner = models.OneToOneField(User, models.CASCADE, primary_key=True)
    topics = models.JSONField(default=dict)  # when each topic was chosen, in seconds of the epoch
    channels = models.JSONField(default=list)  # MAIL, and webhooks
    address = models.TextField(blank=True)
    is_confirmed = models.BooleanField(default=False)  # whether they have proved the address theirs
    looked_at = models.DateTimeField(null=True)
    budgets_looked_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"notifications of {self.owner}"


class Notice(models.Model):
    """A notice is one event for one destination. Its unique row keeps it from being sent twice."""

    class State(models.TextChoices):
        WAITING = "waiting", "Waiting"
        UNCONFIRMED = "unconfirmed", "Not confirmed"  # being sent, or it may have arrived
        SENT = "sent", "Sent"
        FAILED = "failed", "Not sent"

    owner = models.ForeignKey(User, models.CASCADE, related_name="notices")
    destination = models.TextField()  # an address, or a webhook
    key = models.TextField()  # identifies the event
    topic = models.TextField(choices=Topic, blank=True)  # blank for a test or a confirmation
    text = models.TextField()
    detail = models.TextField(
        blank=True, default=""
    )  # from a log; only in a mail, until it is sent
    link = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    state = models.TextField(choices=State, default=State.WAITING, db_index=True)
    due_at = models.DateTimeField(default=timezone.now)
    error = models.TextField(blank=True)

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["key", "destination"], name="one_notice")]

    def __str__(self) -> str:
        return self.text
