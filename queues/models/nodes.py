from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache

from django.db import models
from django.urls import get_script_prefix, reverse
from django.utils import timezone

from queues.models.clusters import Cluster, NamedModel
from queues.models.fields import (
    AmountsField,
    GpusField,
    GresField,
    IndicesField,
    LayoutField,
    LimitField,
    NamesField,
    PolicyField,
)
from queues.scheduler import hostlist
from queues.scheduler.states import NodeState

_REPEATS = {
    "HOURLY": ("every hour", timedelta(hours=1), range(7)),
    "DAILY": ("every day", timedelta(days=1), range(7)),
    "WEEKDAY": ("on weekdays", timedelta(days=1), range(5)),
    "WEEKEND": ("at weekends", timedelta(days=1), range(5, 7)),
    "WEEKLY": ("every week", timedelta(weeks=1), range(7)),
}


@lru_cache(maxsize=256)
def _names_in(nodelist: str) -> frozenset[str]:
    return frozenset(hostlist.expand(nodelist))


class Node(NamedModel):
    state = models.TextField()
    flags = NamesField()
    reason = models.TextField(blank=True)
    reason_user = models.TextField(blank=True)
    reason_at = models.DateTimeField(null=True)
    resumes_at = models.DateTimeField(null=True)
    cpus = models.IntegerField()
    cpus_allocated = models.IntegerField()
    memory_mib = models.BigIntegerField()
    memory_allocated_mib = models.BigIntegerField()
    threads_per_core = models.IntegerField()
    gpus = GpusField()
    gres = models.TextField(blank=True)
    features = NamesField()
    partitions = NamesField()
    inactive_features = NamesField()
    other_gres = GresField()
    layout = LayoutField(null=True)
    weight = models.BigIntegerField(default=1)
    topology = models.TextField(blank=True, default="")
    owner = models.TextField(blank=True, default="")
    mcs_label = models.TextField(blank=True, default="")
    host_names = NamesField()

    def get_absolute_url(self) -> str:
        return _node_path(get_script_prefix(), self.cluster.name, self.name)

    @property
    def condition(self) -> NodeState:
        return NodeState(self.state, self.flags)

    @property
    def is_in_service(self) -> bool:
        """Says whether it is neither down nor drained. It may still be busy, reserved or asleep."""
        condition = self.condition
        return not (condition.is_down or condition.is_withdrawn)

    @property
    def cpus_free(self) -> int:
        return max(0, self.cpus - self.cpus_allocated)

    @property
    def memory_free_mib(self) -> int:
        return max(0, self.memory_mib - self.memory_allocated_mib)


class NodeEvent(models.Model):
    """A node went out of service, came back, or was given another reason."""

    class Service(models.TextChoices):
        IN_SERVICE = "in_service", "In service"
        MAINTENANCE = "maintenance", "In maintenance"
        DRAINING = "draining"
        DOWN = "down"

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="node_events")
    node = models.TextField()
    at = models.DateTimeField()
    service = models.TextField(choices=Service)
    state = models.TextField()  # in Slurm's words
    reason = models.TextField(blank=True)
    reason_user = models.TextField(blank=True)

    class Meta:
        indexes = [models.Index(fields=["cluster", "node"])]

    def __str__(self) -> str:
        return f"{self.node} {self.service}"


class Switch(NamedModel):
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="switches")
    nodelist = models.TextField(blank=True)
    topology = models.TextField(blank=True, default="")
    kind = models.TextField(default="switch")
    top_switches = NamesField()
    block_index = models.IntegerField(default=0)
    block_sizes = IndicesField()

    class Meta(NamedModel.Meta):
        ordering = ["name"]


class Partition(NamedModel):
    state = models.TextField()
    is_default = models.BooleanField(null=True)
    hidden = models.BooleanField(null=True)
    nodelist = models.TextField(blank=True)
    default_time_s = LimitField(null=True)
    max_time_s = LimitField(null=True)
    min_nodes = models.IntegerField()
    max_nodes = LimitField(null=True)
    max_cpus_per_node = LimitField(null=True)
    max_memory_per_node_mib = LimitField(null=True)
    max_memory_per_cpu_mib = LimitField(null=True)
    priority_tier = models.IntegerField()
    qos = models.TextField(blank=True)
    allow_groups = NamesField()
    allow_accounts = NamesField()
    deny_accounts = NamesField()
    allow_qos = NamesField()
    deny_qos = NamesField()
    root_only = models.BooleanField(null=True)
    needs_reservation = models.BooleanField(null=True)
    priority_factor = models.IntegerField()
    policy = PolicyField()

    class Meta(NamedModel.Meta):
        ordering = ["-is_default", "name"]

    def get_absolute_url(self) -> str:
        return reverse("partition", args=[self.cluster.name, self.name])

    @property
    def node_names(self) -> frozenset[str]:
        return _names_in(self.nodelist)

    @property
    def accepts_jobs(self) -> bool:
        return self.is_up or self.state == "DOWN"  # one that is down queues them

    @property
    def is_up(self) -> bool:
        """A partition whose state is not known counts as up."""
        return self.state in ("UP", "UNKNOWN")


class Reservation(NamedModel):
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField()
    nodelist = models.TextField(blank=True)
    cores = AmountsField()
    partition = models.TextField(blank=True)
    flags = NamesField()
    users = NamesField()
    groups = NamesField()
    accounts = NamesField()
    qos = NamesField()
    allowed_partitions = NamesField()
    licenses = models.TextField(blank=True, default="")

    class Meta(NamedModel.Meta):
        ordering = ["starts_at", "name"]

    def get_absolute_url(self) -> str:
        return reverse("reservation", args=[self.cluster.name, self.name])

    @cached_property
    def node_names(self) -> frozenset[str]:
        return _names_in(self.nodelist)

    @cached_property
    def cores_on(self) -> dict[str, int]:
        return dict(self.cores)

    @property
    def repeats(self) -> str:
        return next((_REPEATS[flag][0] for flag in self.flags if flag in _REPEATS), "")

    def occurrences(self, until: datetime) -> Iterator[tuple[datetime, datetime]]:
        """Yields each repeat, since Slurm lists only the next. Days are the cluster's, or UTC's."""
        yield self.starts_at, self.ends_at
        for flag in (flag for flag in self.flags if flag in _REPEATS):
            _, step, weekdays = _REPEATS[flag]
            # Slurm keeps the time of day when the clocks change.
            zone = UTC if flag == "HOURLY" else self.cluster.zone
            start, end = self.starts_at.astimezone(zone), self.ends_at.astimezone(zone)
            while (start := start + step) <= until:
                end += step
                if start.weekday() in weekdays:
                    yield start.astimezone(UTC), end.astimezone(UTC)

    @property
    def is_maintenance(self) -> bool:
        return "MAINT" in self.flags

    @property
    def is_under_way(self) -> bool:
        return self.is_active(timezone.now())

    @property
    def is_within_a_day(self) -> bool:
        return self.starts_at < timezone.now() + timedelta(days=1)

    @property
    def is_over(self) -> bool:
        return self.ends_at <= timezone.now()

    @property
    def audience(self) -> str:
        """Describes who may use the reservation. A job has to be on each list that is set."""
        lists = {"user": self.users, "group": self.groups, "account": self.accounts}
        lists |= {"QOS": self.qos, "partition": self.allowed_partitions}
        return "; ".join(
            f"{'any ' + kind + ' but' if names[0].startswith('-') else kind} "
            + ", ".join(name.lstrip("-") for name in names)
            for kind, names in lists.items()
            if names
        )

    def is_active(self, at: datetime) -> bool:
        return self.starts_at <= at < self.ends_at


@lru_cache(maxsize=1 << 14)
def _node_path(prefix: str, cluster: str, node: str) -> str:
    """Caches `reverse`, since a map has hundreds of links. The prefix is only a cache key."""
    return reverse("node", args=[cluster, node])
