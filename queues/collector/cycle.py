"""This module runs one collection of one cluster."""

import logging
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from django.db import transaction
from django.utils import timezone

from queues.clusters import identity_check
from queues.collector import renaming, schedule, slurm_calls
from queues.collector.sources import ACCOUNTING, GROUPS, SOURCES, Source, Update
from queues.db import bulk, leases
from queues.models import Cluster, SourceStatus
from queues.scheduler.backend import BackendError, NoAccounting, Unreachable
from queues.snapshot import store

logger = logging.getLogger(__name__)


def register_clusters(names: Iterable[str]) -> None:
    for name in names:
        Cluster.objects.get_or_create(name=name)


def hold(name: str) -> AbstractContextManager[leases.HeldLease | None]:
    """Holds the lease to collect this cluster. It yields None while another has it."""
    return leases.hold(f"collect {name}")


def collect_what_is_due(name: str) -> None:
    cluster, _ = Cluster.objects.get_or_create(name=name)
    if schedule.due(cluster):
        collect(cluster, None)


def collect(cluster: Cluster, names: Collection[str] | None = SOURCES) -> bool:
    """Reads these sources, or with None those that are due. Failures are stored, not raised.

    Returns False if another collection is under way, or has taken over meanwhile.
    """
    with hold(cluster.name) as lease:
        if lease is None:
            return False
        _reload(cluster)
        if names is None and not schedule.due(cluster):
            return True
        outage = _recognise(cluster)  # which may make more sources due
        chosen = schedule.due(cluster) if names is None else names
        is_whole = _collect(cluster, chosen, lease, outage)
        slurm_calls.store(cluster)
        return is_whole


def _reload(cluster: Cluster) -> None:
    """Reloads the cluster by its name, which a rename may have given to another row."""
    cluster.pk = Cluster.objects.get_or_create(name=cluster.name)[0].pk
    cluster.refresh_from_db()


def _recognise(cluster: Cluster) -> BackendError | None:
    """Returns why nothing may be read, unless the name is known to lead to the stored cluster."""
    try:
        found = cluster.settings.backend.identify()
        if renaming.is_new(cluster) and (old := renaming.predecessor(cluster, found)):
            with hold(old.name) as lease:
                if lease is None:
                    raise BackendError(f"Its history is that of {old}, which is in use just now.")
                renaming.rename(old, cluster.name, "configuration")
            _reload(cluster)
        identity_check.verify(cluster, found)
    except BackendError as error:
        return error
    return None


def record_outage(cluster: Cluster, error: BackendError) -> None:
    statuses = _statuses(cluster).values()
    for status in statuses:
        status.tried_at = timezone.now()
    _store([(status, error) for status in statuses])
    new_revision(cluster)


def _collect(
    cluster: Cluster, names: Collection[str], lease: leases.HeldLease, outage: BackendError | None
) -> bool:
    # What would only fail in the same way is not asked.
    outages = dict.fromkeys(SOURCES, outage) if outage else {}
    statuses = _statuses(cluster)
    for group in GROUPS:
        results = []
        for source in (source for source in group if source.name in names):
            status = statuses[source.name]
            status.tried_at, began = timezone.now(), time.monotonic()
            result = outages.get(source.name) or _read(source, cluster)
            status.took_s = time.monotonic() - began
            if isinstance(result, Unreachable):
                outages = dict.fromkeys(SOURCES, result)
            elif isinstance(result, NoAccounting):
                outages |= dict.fromkeys(ACCOUNTING, result)
            results.append((status, result))
        if not results:
            continue
        with transaction.atomic():
            if not lease.renew():
                return False
            changes = [one for status, one in results if _changes_snapshot(status, one)]
            _store(results)
            new_revision(cluster)
            if changes:
                keeps_jobs = all(isinstance(one, Update) and one.keeps_jobs for one in changes)
                publish(cluster, keeps_jobs=keeps_jobs)
            for status, result in results:
                if isinstance(result, Update) and result.after_publishing:
                    with _logging_faults(f"The last step of the {status.name} of {cluster}"):
                        result.after_publishing()
    return True


def _statuses(cluster: Cluster) -> dict[str, SourceStatus]:
    """Returns the status of each source, which is unsaved if the source was never tried."""
    stored = {status.name: status for status in cluster.sources.all()}
    return {name: stored.get(name) or SourceStatus(cluster=cluster, name=name) for name in SOURCES}


def _changes_snapshot(status: SourceStatus, result: Update | BackendError) -> bool:
    """A failure counts, so that a database that has no snapshot yet gets one during an outage."""
    keeps_it = isinstance(result, Update) and (result.keeps_snapshot or not result.writes)
    return SOURCES[status.name].changes_snapshot and not keeps_it


def new_revision(cluster: Cluster) -> None:
    """Outdates the cluster's open pages, and what is cached of its rows."""
    cluster.revision = store.next_revision(cluster.revision)
    cluster.save(update_fields=["revision"])


def publish(cluster: Cluster, *, keeps_jobs: bool = False) -> None:
    """Publishes the new revision's snapshot before it is committed, so that pages find it."""
    live_revision = cluster.revision
    with _logging_faults(f"Publishing the snapshot of {cluster}"):
        live_revision = store.publish(cluster, cluster.revision, keeps_jobs=keeps_jobs)
    if cluster.live_revision != live_revision:
        cluster.live_revision = live_revision
        cluster.save(update_fields=["live_revision"])


@contextmanager
def _logging_faults(step: str) -> Iterator[None]:
    """A fault of ours in this step must not cost what was collected."""
    try:
        with transaction.atomic():
            yield
    except Exception:
        logger.exception("%s failed", step)


def _read(source: Source, cluster: Cluster) -> Update | BackendError:
    try:
        return source.read(cluster, cluster.settings.backend)
    except BackendError as error:
        return error
    except Exception as error:  # a fault of ours must not cost the other sources
        logger.exception("Reading the %s of %s failed", source.name, cluster)
        return BackendError(f"Nodeglass failed to read them: {error!r}")


def _store(results: Sequence[tuple[SourceStatus, Update | BackendError]]) -> None:
    for status, result in results:
        if isinstance(result, Update):
            while result.writes:  # this frees the records before the snapshot is built
                result.writes.pop(0)()
            status.read_at, status.warning = status.tried_at, result.warning
            status.failures, status.error = 0, ""
        else:
            status.failures, status.error = status.failures + 1, str(result)
            status.last_error, status.failed_at = status.error, status.tried_at
    bulk.save([status for status, _ in results], ("cluster_id", "name"))
