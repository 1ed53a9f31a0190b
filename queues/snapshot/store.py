"""This module publishes snapshots, and finds the one that belongs to a cluster's revision."""

import contextlib
import logging
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Iterator

from queues.db.transactions import consistent_read
from queues.models import Cluster
from queues.scheduler.backend import BackendError
from queues.snapshot import files
from queues.snapshot.build import build
from queues.snapshot.tables import Snapshot

logger = logging.getLogger(__name__)

# This process keeps the newest snapshot that it has seen of each cluster.
_newest: dict[int, Snapshot] = {}
_locks: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)


def next_revision(previous: int) -> int:
    """Returns a higher revision that has never stood for other content.

    The clock sees to that after a rollback or a restore, and chance does if the clock was set back.
    """
    return max(previous, time.time_ns()) + 1 + secrets.randbits(24)


def get(cluster: Cluster) -> Snapshot:
    """Returns the snapshot of the revision that this row of the cluster was read with.

    Pages must go through `queues.access.visibility`, since it holds everyone's jobs. Outside
    `consistent_read` the result can be newer than the row.
    """
    pk, revision = cluster.pk, cluster.live_revision
    if not revision:  # nothing has been collected, so there is nothing to know its content by
        with consistent_read():
            return build(cluster, revision)
    if found := _in_memory(pk, revision):
        return found
    with _locks[pk]:
        return _keep(pk, _in_memory(pk, revision) or files.read(pk, revision) or _rebuild(cluster))


def publish(cluster: Cluster, revision: int, *, keeps_jobs: bool = False) -> int:
    """Writes the snapshot of the rows that the current transaction is about to commit.

    Returns the cluster's new live revision: the given one, or the old one if nothing has changed.
    With `keeps_jobs`, the caller vouches that no job has changed since the live revision.
    """
    pk = cluster.pk
    previous = _in_memory(pk, cluster.live_revision) or files.read(pk, cluster.live_revision)
    jobs = previous.jobs if previous and keeps_jobs else None
    snapshot = build(cluster, revision, previous or _newest.get(pk), jobs)
    if previous and _have_same_content(previous, snapshot):
        return previous.revision
    _save(pk, snapshot)
    # It takes no lock, because a thread that has one may be waiting for this transaction.
    _keep(pk, snapshot)
    return revision


def remove(cluster: Cluster) -> None:
    with _despite_the_disk():
        files.remove(cluster.pk)


def forget() -> None:
    _newest.clear()


def _in_memory(pk: int, revision: int) -> Snapshot | None:
    found = _newest.get(pk)
    return found if found and found.revision == revision else None


def _keep(pk: int, snapshot: Snapshot) -> Snapshot:
    old = _newest.setdefault(pk, snapshot)
    if old.revision < snapshot.revision:
        _newest[pk] = snapshot
        old.cache.clear()  # its values may refer back to it, which would keep it in memory
    return snapshot


def _rebuild(cluster: Cluster) -> Snapshot:
    """One process of the machine builds the snapshot, and the others wait and read its file."""
    pk, revisions = cluster.pk, Cluster.objects.values_list("live_revision", flat=True)
    with contextlib.ExitStack() as stack:
        with _despite_the_disk():
            stack.enter_context(files.lock(pk))
        with consistent_read():
            while True:
                revision = revisions.get(pk=pk)
                if found := _in_memory(pk, revision) or files.read(pk, revision):
                    return found
                snapshot = build(cluster, revision, _newest.get(pk))
                # In a caller's own transaction, PostgreSQL shows what is committed meanwhile.
                if revision == revisions.get(pk=pk):
                    return _save(pk, snapshot)


def _save(pk: int, snapshot: Snapshot) -> Snapshot:
    with _despite_the_disk():
        files.write(pk, snapshot)
    return snapshot


@contextlib.contextmanager
def _despite_the_disk() -> Iterator[None]:
    try:
        yield
    except (OSError, BackendError) as error:
        logger.warning("Snapshots cannot be stored, so each process builds its own: %s", error)


def _have_same_content(one: Snapshot, other: Snapshot) -> bool:
    pairs = zip(files.arrays(one).values(), files.arrays(other).values(), strict=True)
    return all(mine.tobytes() == theirs.tobytes() for mine, theirs in pairs)
