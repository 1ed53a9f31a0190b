"""This module charts the hours that were held, by partition, GPU model, account or user."""

from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, timedelta

from django.utils import timezone

from queues.access import visibility
from queues.access.permissions import Access
from queues.limits import periods
from queues.models import Split
from queues.web.charts import steps
from queues.web.charts.chart import Chart
from queues.web.formats import gpu_models

LABELS = {"partition": "Partition", "model": "GPU model", "account": "Account", "user": "User"}
DAYS = {"week": 7, "month": 30, "year": 365}


def offered(access: Access) -> dict[str, str]:
    """Returns the charts on offer. They sum over all users, so PrivateData may leave none."""
    cluster, me = access.cluster, access.identity
    if (
        not cluster.keeps_all_jobs
        or cluster.hides_past_jobs
        or not visibility.sees_account_totals(me, "")
    ):
        return {}
    lacking = {"model"} if cluster.lacks_gpus or "nodes" in me.private else set()
    lacking |= {"partition"} if "partitions" in me.private else set()
    return {key: label for key, label in LABELS.items() if key not in lacking}


def charts(access: Access, by: str, period: str) -> list[Chart]:
    cluster, now = access.cluster, timezone.now()
    first = now.astimezone(UTC).date() - timedelta(days=DAYS[period] - 1)
    if is_monthly := period == "year":
        spans = periods.months(now - timedelta(days=400), now)[-12:]  # this one and 11 whole ones
    else:
        starts = [periods.midnight(first + timedelta(days=day)) for day in range(DAYS[period])]
        spans = list(zip(starts, [*starts[1:], now], strict=True))
    split = Split.PARTITION if by == "account" else Split(by)  # which has the fewest lines
    each = cluster.shared(
        (charts, split, period, first), lambda: periods.in_each(spans, cluster, by=split)
    )
    name_of = _naming(access, by)
    hours: dict[str, steps.Amounts] = {}
    for title, figure in (("GPU-hours", "gpu_s"), ("CPU-hours", "cpu_s")):
        amounts = defaultdict[str, list[float]](lambda: [0.0] * len(spans))
        for at, by_owner in enumerate(each):
            for (_, name, account), usage in by_owner.items():
                shown = name_of(account if by == "account" else name)
                amounts[shown][at] += getattr(usage, figure) / 3600
        if any(map(any, amounts.values())):
            hours[f"{title} by {LABELS[by] if by == 'model' else by}"] = amounts
    named = steps.largest(*hours.values())
    return [
        steps.stacked_bars(title, spans, own, named, is_monthly=is_monthly)
        for title, own in hours.items()
    ]


def _naming(access: Access, by: str) -> Callable[[str], str]:
    if by == "partition" and not access.identity.sees_all:
        visible = {one.name for one in visibility.partitions_in_sinfo(access)}
        return lambda name: name if name in visible else ""
    return gpu_models if by == "model" else str
