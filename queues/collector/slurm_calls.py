"""This module stores the last hour's calls to Slurm, for the health page and the metrics."""

from datetime import timedelta

from django.utils import timezone

from queues.db import sync
from queues.models import Cluster, SlurmCall

KEPT_FOR = timedelta(hours=1)


def store(cluster: Cluster) -> None:
    if calls := cluster.settings.backend.take_calls():
        SlurmCall.objects.bulk_create(
            SlurmCall(cluster=cluster, **sync.fields_of(call)) for call in calls
        )
        cluster.calls.filter(at__lt=timezone.now() - KEPT_FOR).delete()
