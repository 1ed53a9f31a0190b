"""Budgets that an admin has entered, charged from the job history."""

import itertools
import math
from collections import Counter
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from queues.allocations import charges
from queues.allocations.budget import Budget
from queues.models import Cluster, Coverage, Grant

_DAY = timedelta(days=1)


def accounts_under(cluster: Cluster, account: str) -> set[str]:
    rows = cluster.associations.filter(user="").values_list("account", "ancestors")
    return {account, *(name for name, above in rows if account in above)}


def budget_of(grant: Grant) -> Budget:
    cluster, now = grant.cluster, timezone.now()
    start, end = grant.period
    since, until = max(start, now - settings.HISTORY.retention), min(end, now)
    jobs = cluster.jobs.filter(account__in=accounts_under(cluster, grant.account))
    days = max(0, math.ceil((until - since) / _DAY))
    daily, committed = [0.0] * days, 0.0
    by_user: Counter[str] = Counter()
    for job in charges.present_between(jobs.exclude(started_at=None), since, until):
        amount = charges.amount(job, grant.resource)
        first = max(0, ((job.started_at or since) - since) // _DAY)
        last = min(days - 1, ((job.ended_at or until) - since) // _DAY)
        for day in range(first, last + 1):
            morning = since + day * _DAY
            hours = amount * charges.hours_run(job, morning, min(morning + _DAY, until), now)
            daily[day] += hours
            by_user[job.user] += round(hours * 3600)
        if job.is_holding and job.deadline:
            committed += (
                amount * max(0, (min(job.deadline, end) - max(now, start)).total_seconds()) / 3600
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
