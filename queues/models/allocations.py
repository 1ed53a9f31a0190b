from datetime import UTC, datetime, time

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from queues.models.clusters import Cluster, NamedModel, SyncedModel
from queues.models.fields import AmountsField, LimitsField, NamesField, PreemptionField


class Association(SyncedModel):
    KEY = ("account", "user", "partition")

    account = models.TextField()
    user = models.TextField(blank=True)
    partition = models.TextField(blank=True)
    ancestors = NamesField()
    is_default = models.BooleanField()
    shares = models.BigIntegerField(null=True)
    level_shares = models.BigIntegerField(null=True)
    raw_usage = models.FloatField(null=True)
    fair_share = models.FloatField(null=True)
    priority = models.BigIntegerField(default=0)
    coordinators = NamesField()
    qos = NamesField()
    default_qos = models.TextField(blank=True)
    running_jobs = models.IntegerField(null=True)
    cpus_in_use = models.BigIntegerField(null=True)
    gpus_in_use = models.BigIntegerField(null=True)
    memory_in_use_mib = models.BigIntegerField(null=True)
    queued_jobs = models.IntegerField(null=True)
    minutes_used = AmountsField()
    limits = LimitsField()

    class Meta:
        ordering = ["account", "user", "partition"]
        constraints = [
            models.UniqueConstraint(
                fields=["cluster", "account", "user", "partition"], name="one_association"
            )
        ]
        indexes = [models.Index(fields=["cluster", "user"])]

    def __str__(self) -> str:
        return f"{self.account}/{self.user}/{self.partition}"


class Qos(NamedModel):
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="qos")
    priority = models.BigIntegerField()
    usage_factor = models.FloatField()
    preemption = PreemptionField()
    limit_factor = models.FloatField(null=True)
    flags = NamesField()
    limits = LimitsField()

    class Meta(NamedModel.Meta):
        ordering = ["name"]


class BudgetReading(models.Model):
    """A reading is how much of a budget had been used when it was first read on a given day."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="budget_readings")
    budget = models.TextField()  # see queues.limits.budgets.key_of
    day = models.DateField()
    at = models.DateTimeField()
    used_min = models.FloatField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["cluster", "budget", "day"], name="one_budget_reading")
        ]

    def __str__(self) -> str:
        return f"{self.budget} on {self.day}"


class Grant(models.Model):
    """A grant is a budget that Slurm does not know of. It is charged from the job history."""

    class Unit(models.TextChoices):
        GPU = "gres/gpu", "GPU-hours"
        CPU = "cpu", "CPU-hours"
        NODE = "node", "node-hours"
        BILLING = "billing", "billing-hours"

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="grants")
    account = models.CharField(max_length=200, help_text="Accounts below it are charged to it too.")
    hours = models.BigIntegerField(validators=[MinValueValidator(1), MaxValueValidator(10**12)])
    resource = models.CharField("unit", max_length=20, choices=Unit)
    first_day = models.DateField(help_text="Days are those of UTC.")
    last_day = models.DateField()
    title = models.CharField(max_length=200, blank=True)

    class Meta:
        ordering = ["account", "first_day"]
        constraints = [
            models.CheckConstraint(
                condition=models.Q(last_day__gte=models.F("first_day")),
                name="grant_ends_after_it_starts",
                violation_error_message="The last day is before the first.",
            )
        ]

    def __str__(self) -> str:
        return f"{self.hours:,} {self.get_resource_display()} for {self.account}"

    def clean(self) -> None:
        accounts = Association.objects.filter(cluster_id=self.cluster_id, user="")
        if self.cluster_id and self.account and accounts.exists():
            known = accounts.filter(account__iexact=self.account).first()
            if known is None:
                raise ValidationError({"account": f"{self.cluster} has no account {self.account}."})
            self.account = known.account

    @property
    def period(self) -> tuple[datetime, datetime]:
        first, last = self.first_day, self.last_day
        return datetime.combine(first, time.min, UTC), datetime.combine(last, time.max, UTC)

    @property
    def has_begun(self) -> bool:
        return self.period[0] <= timezone.now()

    @property
    def has_ended(self) -> bool:
        return self.period[1] < timezone.now()

    @property
    def is_current(self) -> bool:
        return self.has_begun and not self.has_ended
