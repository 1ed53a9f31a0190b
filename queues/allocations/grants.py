"""Budgets that an admin has entered, charged from the job history."""

import itertools
import math
from collections import Counter
from datetime import timedelta

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from queues.allocations import charges, periods
from queues.allocations.budget import Budget
from queues.models import Cluster, Coverage, Grant, Job

_DAY = timedelta(days=1)
_FIGURES = {"gres/gpu": "gpu_s", "cpu": "cpu_s", "node": "node_s", "billing": "billing_s"}


def accounts_under(cluster: Cluster, account: str) -> set[str]:
    rows = cluster.associations.filter(user="").values_list("account", "ancestors")
    return {
        account,
        *(
            name
            for name, above in cluster.shared("ancestors", lambda: list(rows))
            if account in above
        ),
    }


def budget_of(grant: Grant) -> Budget:
    cluster, now = grant.cluster, timezone.now()
    start, end = grant.period
    since = max(start, periods.midnight((now - settings.HISTORY.retention).date()))
    until = min(end, now)
    which = Q(cluster=cluster, account__in=accounts_under(cluster, grant.account))
    days = max(0, math.ceil((until - since) / _DAY))
    daily, by_user = [0.0] * days, Counter[str]()
    for day, user, seconds in periods.daily(since.date(), days, which, _FIGURES[grant.resource]):
        daily[(day - since.date()).days] += seconds / 3600
        by_user[user] += seconds
    committed = sum(
        charges.amount(job, grant.resource)
        * max(0, (min(job.deadline, end) - max(now, start)) / timedelta(hours=1))
        for job in Job.objects.filter(which, Job.HOLDING)
        if job.deadline
    )
    ends = (min(since + (day + 1) * _DAY, until) for day in range(days))
    coverage = Coverage.objects.filter(cluster=cluster, user="").first()
    known_since = max(since, coverage.since) if coverage else now
    return Budget(
        key=f"grant/{grant.pk}",
        owner=f"account {grant.account}",
        resource=grant.resource,
        allocated=grant.hours,
        used=sum(daily),
        committed=committed,
        course=[(min(since, now), 0), *zip(ends, itertools.accumulate(daily), strict=True)],
        account=grant.account,
        grant=grant,
        by_user=by_user,
        known_since=known_since if known_since > start else None,
    )
