"""These rows hold what a page has asked a worker to read or do on a cluster, and the answer."""

from django.conf import settings
from django.db import models

from queues.models.clusters import Cluster
from queues.models.fields import NamesField, StepsField
from queues.models.jobs import Job
from queues.scheduler.actions import NODE_VERBS, RESERVATION_VERBS, ActionType

_TITLES: dict[str, str] = {
    ActionType.RESERVE: "Create the reservation",
    ActionType.RESCHEDULE: "Change the reservation",
    ActionType.UNRESERVE: "Delete the reservation",
}


class JobDetails(models.Model):
    """This stores a JobDetailsRecord, which is read when someone opens the job's page."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True)
    asked_at = models.DateTimeField(null=True)
    read_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True)
    requested_tres = models.TextField(blank=True)
    steps = StepsField()
    output_path = models.TextField(blank=True)
    error_path = models.TextField(blank=True)

    class Meta:
        db_table = "queues_report"

    def __str__(self) -> str:
        return f"report on {self.job}"


class FileRequest(models.Model):
    """This holds a question about files, and its answer. Only its owner may see it."""

    class State(models.TextChoices):
        WAITING = "waiting"
        SENT = "sent"
        ANSWERED = "answered"

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    cluster = models.ForeignKey(Cluster, models.CASCADE)
    unix_user = models.TextField()
    digest = models.BigIntegerField()
    state = models.TextField(choices=State, default=State.WAITING, db_index=True)
    asked_at = models.DateTimeField(db_index=True)
    answered_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True)
    kind = models.TextField()  # the class of the question
    question = models.BinaryField()  # this and the next are MessagePack
    answer = models.BinaryField(default=b"")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["owner", "cluster", "digest"], name="one_file_request")
        ]

    def __str__(self) -> str:
        return self.kind


class Diagnosis(models.Model):
    """A diagnosis holds the cause that a failed job's log shows. It is as private as that log."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True)
    reader = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)  # whose rights are used
    is_due = models.BooleanField(default=True, db_index=True)
    is_thorough = models.BooleanField(default=False)  # whether the job's own page has asked
    asked_at = models.DateTimeField()
    read_at = models.DateTimeField(null=True, db_index=True)
    error = models.TextField(blank=True)
    finding = models.JSONField(null=True)  # a LogFinding

    def __str__(self) -> str:
        return f"diagnosis of {self.job}"


class WillRunTest(models.Model):
    """This holds a question for `sbatch --test-only`, and the answer. Only its owner may see it."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    cluster = models.ForeignKey(Cluster, models.CASCADE)
    unix_user = models.TextField()
    digest = models.TextField()
    script = models.TextField(blank=True)  # until it is sent
    flags = NamesField()
    asked_at = models.DateTimeField()
    is_sent = models.BooleanField(default=False)

    answered_at = models.DateTimeField(null=True)
    is_accepted = models.BooleanField(null=True)  # None: Slurm gave no answer
    message = models.TextField(blank=True)
    starts_at = models.DateTimeField(null=True)
    partition = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"test of a script on {self.cluster}"


class Action(models.Model):
    class State(models.TextChoices):
        WAITING = "waiting", "Waiting to be sent"
        SENT = "sent", "Sent"
        DONE = "done", "Done"
        PARTIAL = "partial", "Partly done"
        SKIPPED = "skipped", "Not done"  # the job or node was no longer as it had been shown
        REFUSED = "refused", "Refused"
        UNCONFIRMED = "unconfirmed", "Not confirmed"
        EXPIRED = "expired", "Not sent"

    OPEN = (State.WAITING, State.SENT)

    batch = models.UUIDField()  # the confirmation that it came from
    question = models.BigIntegerField(null=True)  # a digest of that confirmation's address
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="actions")
    unix_user = models.TextField()
    verb = models.TextField(choices=[(verb.value, verb.value) for verb in ActionType])
    target = models.TextField()  # a job's id as printed, a hostlist, or a reservation
    reason = models.TextField(blank=True)
    job_id = models.BigIntegerField(null=True)
    job_name = models.TextField(blank=True)
    job_submitted_at = models.DateTimeField(null=True)  # tells it from a job that reuses its id
    only = models.TextField(blank=True, default="")  # the state that the job must still be in
    job_user = models.TextField(blank=True, default="")  # only if it is someone else
    shown = models.JSONField(default=dict)  # the nodes or the reservation, as they were confirmed
    state = models.TextField(choices=State, default=State.WAITING, db_index=True)
    answer = models.TextField(blank=True)
    asked_at = models.DateTimeField()
    answered_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(
                fields=["batch", "cluster", "verb", "target"], name="one_action"
            )
        ]

    def __str__(self) -> str:
        return f"{self.verb} {self.target}"

    @property
    def title(self) -> str:
        return _TITLES.get(self.verb) or self.verb.capitalize()

    @property
    def needs_an_admin(self) -> bool:
        return bool(self.job_user) or self.verb in (*NODE_VERBS, *RESERVATION_VERBS)
