from django.db import models

from queues.models.clusters import Cluster
from queues.models.fields import NamesField


class Retention(models.Model):
    """This says what history is kept, which can be more than the configuration now asks for."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, primary_key=True)
    period = models.DurationField(null=True)  # the one in force; with None, nothing is deleted
    users = NamesField()  # all that the cluster has been read as, whose jobs are kept
    everyone_until = models.DateTimeField(null=True)  # anyone's job that ended by then is kept

    # These make up the clock by which history ages; see queues.collector.trusted_clock.
    read_at = models.DateTimeField()
    trusted_at = models.DateTimeField()
    proposed_at = models.DateTimeField()
    proposed_for_s = models.FloatField(default=0)

    def __str__(self) -> str:
        return f"Retention of {self.cluster}"
