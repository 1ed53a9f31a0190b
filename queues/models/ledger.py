from django.db import models

from queues.models.clusters import Cluster


class LedgerLine(models.Model):
    """A line sums the ended jobs of one user and account over one day or month of UTC."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="ledger", db_index=False)
    is_month = models.BooleanField()
    day = models.DateField()  # of a month, its first day
    user = models.TextField()
    account = models.TextField(blank=True)

    # The fields of queues.limits.usage_totals.Usage.
    started = models.BigIntegerField()
    carried = models.BigIntegerField()
    waited_s = models.BigIntegerField()
    gpu_s = models.BigIntegerField()
    cpu_s = models.BigIntegerField()
    node_s = models.BigIntegerField()
    billing_s = models.BigIntegerField()
    measured_cpu_s = models.BigIntegerField()
    idle_cpu_s = models.BigIntegerField()
    measured_mib_s = models.BigIntegerField()
    unused_mib_s = models.BigIntegerField()
    measured_gpu_s = models.BigIntegerField(default=0)
    used_gpu_s = models.BigIntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["is_month", "day", "cluster", "account", "user"], name="one_ledger_line"
            )
        ]
        indexes = [models.Index(fields=["account", "day"])]

    def __str__(self) -> str:
        return f"{self.user} in {self.account} on {self.day}"


class GpuLedgerLine(models.Model):
    """A line sums the same jobs as LedgerLine by their account and GPU model, over one day."""

    AMOUNTS = ("gpu_s", "measured_gpu_s", "used_gpu_s")

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="gpu_ledger", db_index=False)
    day = models.DateField()
    account = models.TextField(blank=True)
    gpu_model = models.TextField(blank=True)  # several are joined by commas

    gpu_s = models.BigIntegerField()
    measured_gpu_s = models.BigIntegerField()
    used_gpu_s = models.BigIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["day", "cluster", "account", "gpu_model"], name="one_gpu_ledger_line"
            )
        ]

    def __str__(self) -> str:
        return f"{self.gpu_model} in {self.account} on {self.day}"
