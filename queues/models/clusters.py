from collections.abc import Callable
from datetime import timedelta, tzinfo
from typing import ClassVar, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone

from queues.backends.settings import ClusterSettings
from queues.cache import Cache
from queues.models.fields import IdentityField, LicensesField, NamesField, SchedulingField
from queues.scheduler.records import Unreported

Value = TypeVar("Value")

_shared = Cache(64)
# Under PrivateData, Slurm silently leaves other users' records out of these.
_SILENTLY_FILTERED = frozenset({"accounts", "jobs", "reservations", "usage", "users"})


class Cluster(models.Model):
    """The configuration declares a cluster. Its row stays until `nodeglass cluster forget`."""

    FORGOTTEN = " (forgotten)"  # ends the name of a row that only holds benchmark runs

    name = models.TextField(unique=True)
    watched_at = models.DateTimeField(null=True)  # when someone last needed it to be fresh
    refresh_asked_at = models.DateTimeField(null=True)
    # The first grows with every collection. The second is that of the snapshot, and follows it
    # whenever nodes or live jobs have changed.
    revision = models.BigIntegerField(default=0)
    live_revision = models.BigIntegerField(default=0)

    # These tell which cluster it is; see queues.clusters.identity_check.
    slurm_identity = IdentityField(null=True)
    address = models.TextField(blank=True)  # at which it was last recognised
    mismatch = models.TextField(blank=True)  # a message, while its name leads to another cluster

    # These come from its ClusterRecord, and are blank until the first collection.
    version = models.TextField(blank=True)
    login_user = models.TextField(blank=True)
    login_groups = NamesField()
    login_home = models.TextField(blank=True)
    has_accounting = models.BooleanField(null=True)
    enforces = NamesField()
    private_data = NamesField()
    usage_half_life_s = models.BigIntegerField(null=True)
    counts_usage = models.BooleanField(default=True)
    usage_reset = models.TextField(blank=True)
    access_is_inherited = models.BooleanField(default=True)
    accounts_for_gpus = models.BooleanField(default=True)
    scheduling = SchedulingField()
    utc_offset_s = models.IntegerField(null=True)
    time_zone = models.TextField(blank=True, default="")
    untold = NamesField()

    accounting_private_data = NamesField(null=True, default=None)  # None: not known
    is_read_by_operator = models.BooleanField(default=False)  # asked only by a personal instance
    refusals = models.JSONField(default=dict)  # when Slurm last denied us its nodes or partitions
    lacks_gpus = models.BooleanField(default=False)  # it shows nodes, and none has any
    diagnostics = models.JSONField(default=dict)  # a DiagnosticsRecord
    licenses = LicensesField()
    former_accounts = models.JSONField(default=dict)  # the parent of each that was deleted
    group_members = models.JSONField(default=dict)  # of the groups that its rules name

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("map", args=[self.name])

    @classmethod
    def not_forgotten(cls) -> models.QuerySet["Cluster"]:
        return cls.objects.exclude(name__endswith=cls.FORGOTTEN)

    def shared(self, name: object, read: Callable[[], Value]) -> Value:
        """Caches `read()` for all viewers until the next revision. Never change the result."""
        return _shared((self.pk, self.revision, name), read) if self.revision else read()

    @property
    def zone(self) -> tzinfo:
        """Returns the cluster's time zone. Without a known name, it keeps its present offset."""
        try:
            return ZoneInfo(self.time_zone)
        except (ValueError, ZoneInfoNotFoundError, OSError):
            return timezone.get_fixed_timezone(timedelta(seconds=self.utc_offset_s or 0))

    @property
    def cuts_exit_codes(self) -> bool:
        """Says whether its sacct takes 128 off an exit code of 128 or more."""
        return self.version < "25.11"

    @property
    def source_statuses(self) -> list["SourceStatus"]:
        return self.shared(SourceStatus, lambda: sorted(self.sources.all(), key=str))

    @property
    def history_coverage(self) -> "HistoryCoverage | None":
        return self.shared(HistoryCoverage, lambda: HistoryCoverage.objects.filter(pk=self).first())

    @property
    def keeps_all_jobs(self) -> bool:
        """Says whether the history is of all users. The demo's always is."""
        is_demo = self.name in settings.CLUSTERS and self.settings.simulated
        return bool(settings.HISTORY.everyone or is_demo)

    @property
    def hides_past_jobs(self) -> bool:
        """Says whether accounting silently keeps others' jobs from a personal instance's owner."""
        is_private = "jobs" in (*self.private_data, *(self.accounting_private_data or ()))
        return bool(settings.PERSONAL) and is_private and not self.is_read_by_operator

    @property
    def enforces_limits(self) -> bool:
        return "limits" in self.enforces or "safe" in self.enforces

    @property
    def has_untracked_gpus(self) -> bool:
        """Says whether jobs that only accounting knows may have held GPUs without a record."""
        return bool(self.has_accounting) and not (self.accounts_for_gpus or self.lacks_gpus)

    @property
    def allots_memory(self) -> bool:
        """Says whether Slurm counts the memory that jobs take. In doubt, it is taken to."""
        return self.scheduling.counts_memory or Unreported.DEFAULT_MEMORY in self.untold

    @property
    def withheld(self) -> frozenset[str]:
        """Returns the kinds of PrivateData that Slurm hides from a personal instance's owner."""
        if not settings.PERSONAL or self.is_read_by_operator:
            return frozenset()
        return _SILENTLY_FILTERED.intersection(self.private_data).union(self.refusals)

    @property
    def settings(self) -> ClusterSettings:
        declared: ClusterSettings = settings.CLUSTERS[self.name]
        return declared


class SourceStatus(models.Model):
    """This records when one source of a cluster was last read, and how that went."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="sources")
    name = models.TextField()
    tried_at = models.DateTimeField(null=True)
    read_at = models.DateTimeField(null=True)  # when the last good read began
    took_s = models.FloatField(default=0)
    failures = models.PositiveIntegerField(default=0)  # in a row
    error = models.TextField(blank=True)
    warning = models.TextField(blank=True)
    last_error = models.TextField(blank=True)  # kept after it has recovered
    failed_at = models.DateTimeField(null=True)

    class Meta:
        db_table = "queues_source"
        constraints = [models.UniqueConstraint(fields=["cluster", "name"], name="one_source")]

    def __str__(self) -> str:
        return self.name


class SlurmCall(models.Model):
    """This is one command or request that was sent to Slurm in the last hour."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="calls")
    at = models.DateTimeField(db_index=True)
    command = models.TextField()
    took_s = models.FloatField()
    failed = models.BooleanField()

    class Meta:
        db_table = "queues_call"

    def __str__(self) -> str:
        return self.command


class HistoryCoverage(models.Model):
    """The coverage is the period whose ended jobs have been read from accounting."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, primary_key=True)
    user = models.TextField(blank=True)  # blank: everyone's
    since = models.DateTimeField()
    until = models.DateTimeField()
    window_s = models.IntegerField()  # how much to ask for at once
    reread_from = models.DateTimeField(null=True)  # what was read after a gap is read once more,
    reread_at = models.DateTimeField(null=True)  # when accounting has had time to catch up
    check_before = models.DateTimeField(null=True)  # all before this is being read again
    events_since = models.DateTimeField(null=True)  # the period whose events have been read
    events_until = models.DateTimeField(null=True)
    summed_since = models.DateTimeField(null=True)  # the period that trends were rebuilt for
    summed_until = models.DateTimeField(null=True)

    class Meta:
        db_table = "queues_coverage"

    def __str__(self) -> str:
        return f"{self.since} to {self.until}"


class SyncedModel(models.Model):
    """Each row of such a model mirrors one of a backend's records, field for field."""

    KEY: ClassVar[tuple[str, ...]]  # what identifies it within its cluster

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="%(class)ss")
    digest = models.BigIntegerField(default=0)  # of the record; 0 has it read and stored again

    class Meta:
        abstract = True


class NamedModel(SyncedModel):
    """This mirrors a kind of record whose name is unique within its cluster."""

    KEY = ("name",)

    name = models.TextField()

    class Meta:
        abstract = True
        constraints = [models.UniqueConstraint(fields=["cluster", "name"], name="one_%(class)s")]

    def __str__(self) -> str:
        return self.name
