from django.db import models

from queues.models.clusters import Cluster, Collected
from queues.models.fields import LimitsField, NamesField


class Association(Collected):
    KEY = ("account", "user", "partition")

    account = models.TextField()
    user = models.TextField(blank=True)
    partition = models.TextField(blank=True)
    ancestors = NamesField()
    is_default = models.BooleanField()
    shares = models.BigIntegerField(null=True)
    fair_share = models.FloatField(null=True)
    qos = NamesField()
    default_qos = models.TextField(blank=True)
    running_jobs = models.IntegerField(null=True)
    cpus_in_use = models.BigIntegerField(null=True)
    gpus_in_use = models.BigIntegerField(null=True)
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


class Qos(Collected):
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="qos")
    name = models.TextField()
    priority = models.BigIntegerField()
    usage_factor = models.FloatField()
    flags = NamesField()
    limits = LimitsField()

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["cluster", "name"], name="one_qos")]

    def __str__(self) -> str:
        return self.name
