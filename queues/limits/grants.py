"""A grant is a budget that an admin has entered. Its use is added up from the job history."""

import itertools
import math
from collections import Counter
from datetime import UTC, datetime, timedelta

from django.db.models import Q
from django.utils import timezone

from queues.access.identities import accounts_ever_under
from queues.limits import charges, periods
from queues.limits.budget import Budget
from queues.models import Grant, Job
from queues.past import coverage

_DAY = timedelta(days=1)
_EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)  # no history is older, whatever a first day says
_FIGURES = {"gres/gpu": "gpu_s", "cpu": "cpu_s", "node": "node_s", "billing": "billing_s"}


def budget_of(grant: Grant, only_of: str | None = None) -> Budget:
    """Returns the grant as a budget. With `only_of`, only that user's jobs are counted."""
    cluster, now = grant.cluster, timezone.now()
    start, end = grant.period
    since, until = max(start, _EARLIEST), min(end, now)
    which = Q(cluster=cluster, account__in=accounts_ever_under(cluster, grant.account))
    days = max(0, math.ceil((until - since) / _DAY))
    daily, by_user = [0.0] * days, Counter[str]()
    for day, user, seconds in periods.daily(
        since.date(), days, which, _FIGURES[grant.resource], only_of
    ):
        daily[(day - since.date()).days] += seconds / 3600
        by_user[user] += seconds
    jobs = Job.objects.filter(which, Q() if only_of is None else Q(user=only_of))
    running = charges.commitments(jobs, grant.resource, max(now, start), end)
    ends = (min(since + (day + 1) * _DAY, until) for day in range(days))
    is_covered = (read := cluster.history_coverage) and read.user in ("", only_of)
    known_since = (coverage.jobs_since(cluster) if is_covered else None) or now
    return Budget(
        key=f"grant/{grant.pk}",
        owner=f"account {grant.account}",
        resource=grant.resource,
        allocated=grant.hours,
        used=sum(daily),
        committed=charges.committed_hours(running),
        history=[(min(since, now), 0), *zip(ends, itertools.accumulate(daily), strict=True)],
        account=grant.account,
        grant=grant,
        by_user=by_user,
        held=round(sum(one.amount for one in running)),
        known_since=known_since if known_since > start else None,
        commitments=running,
        is_private=only_of is not None,
    )
