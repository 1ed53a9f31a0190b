"""This module works out what PrivateData hides from the user that a cluster is read as."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.utils import timezone

from queues.models import Cluster
from queues.scheduler.backend import Backend, Denied, ReadResult
from queues.scheduler.records import ClusterRecord, Unreported

# The controller logs each denied request as a security violation.
ASK_AGAIN_AFTER = timedelta(minutes=10)


def hides_nothing_from(user: str, backend: Backend, *, has_accounting: bool) -> bool:
    return user in ("root", "slurm") or (has_accounting and backend.is_operator(user))


def may_be_denied(kind: str, about: Cluster | ClusterRecord) -> bool:
    """Private partitions count too, since Slurm needs them to list the nodes."""
    return Unreported.PRIVACY in about.untold or not {kind, "partitions"}.isdisjoint(
        about.private_data
    )


def unless_denied(
    cluster: Cluster, kind: str, read: Callable[[], ReadResult[Any]]
) -> tuple[ReadResult[Any], dict[str, float]]:
    """Returns the records and the cluster's refusals. For a site, a refusal is a failure."""
    now, refusals = timezone.now().timestamp(), dict(cluster.refusals)
    is_private = settings.PERSONAL and may_be_denied(kind, cluster)
    if is_private and 0 <= now - refusals.get(kind, 0) < ASK_AGAIN_AFTER.total_seconds():
        return ReadResult([]), cluster.refusals
    refusals.pop(kind, None)
    try:
        return read(), refusals
    except Denied:
        if not is_private:
            raise
        return ReadResult([]), refusals | {kind: now}
