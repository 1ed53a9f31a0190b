"""The launcher stores here the results of node checks, which search for slow nodes."""

from django.conf import settings
from django.db import models
from django.urls import get_script_prefix

from queues.models.clusters import Cluster


class NodeCheckSummary(models.Model):
    """A summary holds what node pages need of a node check: its name, and who may see it."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="node_checks")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="node_checks")
    is_shared = models.BooleanField(default=False)
    benchmark = models.TextField()
    path = models.TextField()  # of its page, below wherever Nodeglass is served

    class Meta:
        db_table = "queues_nodesurvey"

    def __str__(self) -> str:
        return f"{self.benchmark} on {self.cluster}"

    def get_absolute_url(self) -> str:
        return get_script_prefix() + self.path


class NodeResult(models.Model):
    class Verdict(models.TextChoices):
        SLOW = "slow"
        FAILING = "failing"
        MISSED = "missed", "Missed its target"
        UNCLEAR = "unclear", "Cannot tell"
        CLEARED = "cleared", "Passed a retest"
        NORMAL = "normal"

    BLAMED = (Verdict.SLOW, Verdict.FAILING, Verdict.MISSED)

    node_check = models.ForeignKey(
        NodeCheckSummary, models.CASCADE, related_name="results", db_column="survey_id"
    )
    node = models.TextField(db_index=True)
    measured_at = models.DateTimeField()
    verdict = models.TextField(choices=Verdict)
    why = models.TextField(blank=True)
    label = models.TextField(blank=True)  # of the figure
    unit = models.TextField(blank=True)
    figure = models.FloatField(null=True)
    speed = models.FloatField(null=True)  # as a share of that of like nodes

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["node_check", "node"], name="one_node_result")
        ]

    def __str__(self) -> str:
        return f"{self.node} {self.verdict}"

    @property
    def is_blamed(self) -> bool:
        return self.verdict in self.BLAMED

    @property
    def summary(self) -> str:
        speed = "" if self.speed is None else f", {self.speed:.0%} of the usual speed"
        return f"{self.get_verdict_display()}{speed}"

    @property
    def drain_reason(self) -> str:
        confirmed = "" if self.verdict == self.Verdict.MISSED else ", confirmed by retests"
        return f"{self.summary} ({self.node_check.benchmark[:80]}{confirmed})"
