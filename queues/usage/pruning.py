"""This module deletes jobs' series after a while. Their summaries stay as long as the jobs do."""

from datetime import datetime, timedelta

from queues.db import bulk
from queues.models import Cluster, SstatSample, UsageSeries

SERIES_KEPT_FOR = timedelta(days=30)
MAX_SERIES = 200_000  # of all clusters together
_MAX_DELETED = 20_000


def prune(cluster: Cluster, now: datetime) -> None:
    SstatSample.objects.filter(job__cluster=cluster, job__over_at__isnull=False).delete()
    latest = UsageSeries.objects.order_by("-read_at").values_list("read_at", flat=True)
    oldest = max([now - SERIES_KEPT_FOR, *latest[MAX_SERIES : MAX_SERIES + 1]])
    old = UsageSeries.objects.filter(read_at__lt=oldest, job__cluster=cluster)
    pks = list(old.filter(job__over_at__isnull=False).values_list("pk", flat=True)[:_MAX_DELETED])
    for some in bulk.in_batches(UsageSeries.objects.all(), pks):
        some.delete()
