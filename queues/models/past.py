"""These tables hold what the cluster was like: as Nodeglass saw it, and as accounting tells it."""

from datetime import datetime

from django.db import models
from django.db.models import Q

from queues.models.clusters import Cluster
from queues.models.fields import NamesField
from queues.scheduler.states import NodeState


class Recording(models.Model):
    """A recording holds what one reading changed on the map. `queues.past.encoding` has its format.

    The first of a chain holds everything, and the others only make sense after those before them.
    """

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="recordings", db_index=False)
    chain = models.BigIntegerField()  # the revision at which its chain began
    at = models.DateTimeField()
    until = models.DateTimeField()  # the last reading that found the same
    chain_bytes = models.BigIntegerField()  # the size of the chain, up to and with this one
    is_last = models.BooleanField(default=True)  # of its chain
    changes = models.BinaryField()

    class Meta:
        indexes = [
            models.Index(fields=["cluster", "at"], name="recording_at"),
            models.Index(fields=["cluster", "chain", "id"], name="recording_chain"),
            models.Index(fields=["cluster"], condition=Q(is_last=True), name="recording_last"),
        ]

    def __str__(self) -> str:
        return f"{self.cluster} at {self.at}"


class AccountingEvent(models.Model):
    """This stores an EventRecord."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="events", db_index=False)
    type = models.TextField()
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)
    nodelist = models.TextField(blank=True)
    state = models.TextField(blank=True)
    flags = NamesField()
    reason = models.TextField(blank=True)
    reason_user = models.TextField(blank=True)
    tres = models.TextField(blank=True)
    is_outage = models.BooleanField(default=False)

    class Meta:
        indexes = [
            models.Index(fields=["cluster", "ended_at", "started_at"], name="event_by_end"),
            models.Index(fields=["nodelist"], condition=Q(type="node"), name="event_by_node"),
        ]

    def __str__(self) -> str:
        return f"{self.type} {self.nodelist[:40]} from {self.started_at}"

    @staticmethod
    def overlapping(start: datetime, end: datetime) -> Q:
        """Selects the events that Slurm would list for this period."""
        return Q(started_at__lt=end) & (Q(ended_at__gte=start) | Q(ended_at=None))

    @property
    def condition(self) -> NodeState:
        return NodeState(self.state, self.flags)


class SuspectNode(models.Model):
    """The jobs of several users have lately failed unusually often on this node."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="suspect_nodes")
    node = models.TextField()
    since = models.DateTimeField()  # Jobs that ended from then on were counted.
    last_failed_at = models.DateTimeField()
    # Each user has a name, and a number of jobs, of failures and of expected failures.
    users = models.JSONField()

    def __str__(self) -> str:
        return self.node

    @property
    def evidence(self) -> str:
        jobs, failed, expected = (sum(row[at] for row in self.users) for at in (1, 2, 3))
        users = sum(bool(row[2]) for row in self.users)
        usual = f"about {expected:,.0f}" if expected >= 1 else "fewer than 1"
        return (
            f"{failed:,} of {jobs:,} jobs failed, of {users:,} users, where {usual} would be usual"
        )
