"""Each cluster has a limited share of the action workers, so a hung one cannot take them all."""

from contextlib import AbstractContextManager

from queues.db import leases
from queues.models import Cluster

FOR_ACTING = 4
FOR_READING = 4  # apart, so that a hung file system never holds up a cancellation
PER_CLUSTER = FOR_ACTING + FOR_READING


def to_act(cluster: Cluster) -> AbstractContextManager[leases.HeldLease | None]:
    return leases.hold(*(f"act {cluster} {n}" for n in range(FOR_ACTING)))


def to_read(cluster: Cluster) -> AbstractContextManager[leases.HeldLease | None]:
    return leases.hold(*(f"read {cluster} {n}" for n in range(FOR_READING)))


def for_person(
    cluster: Cluster, person_id: int, *, is_urgent: bool
) -> AbstractContextManager[leases.HeldLease | None]:
    """Leases a thread for reading a person's files.

    A person gets two such threads at most, and only one if no page is waiting.
    """
    numbers = (0, 1) if is_urgent else (1,)
    return leases.hold(*(f"read {cluster} for {person_id} {n}" for n in numbers))
