from django.db import models

from queues.models.clusters import Cluster


class Split(models.TextChoices):
    USER = "user"
    PARTITION = "partition"
    MODEL = "model", "GPU model"  # whose lines have only the amounts of GPUs


class LedgerLine(models.Model):
    """A line sums some of an account's ended jobs over one day or month of UTC."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="ledger", db_index=False)
    is_month = models.BooleanField()
    day = models.DateField()  # of a month, its first day
    split = models.TextField(choices=Split, default=Split.USER)
    name = models.TextField(blank=True)  # of the user, the partition or the GPU model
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
    start_waits_s = models.BigIntegerField(default=0)
    prompt_starts = models.BigIntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["split", "is_month", "day", "cluster", "account", "name"],
                name="one_ledger_line",
            )
        ]
        indexes = [
            models.Index(fields=["account", "split", "is_month", "day"], name="ledger_of_account")
        ]

    def __str__(self) -> str:
        return f"{self.name} in {self.account} on {self.day}"
