"""One collection of one cluster."""

import logging
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager

from django.db import transaction
from django.utils import timezone

from queues.clusters import identity_check
from queues.collector import extras, renaming, schedule
from queues.collector.sources import ACCOUNTING, GROUPS, IN_THE_SNAPSHOT, SOURCES, Source, Update
from queues.db import leases
from queues.models import Cluster, SourceStatus
from queues.scheduler.backend import BackendError, NoAccounting, Unreachable
from queues.snapshot import store

logger = logging.getLogger(__name__)


def register_clusters(names: Iterable[str]) -> None:
    for name in names:
        Cluster.objects.get_or_create(name=name)


def hold(name: str) -> AbstractContextManager[leases.HeldLease | None]:
    """The right to collect this cluster, or None while another has it."""
    return leases.hold(f"collect {name}")


def collect_what_is_due(name: str) -> None:
    cluster, _ = Cluster.objects.get_or_create(name=name)
    if schedule.due(cluster):
        _collect_leased(cluster, schedule.due)


def collect(cluster: Cluster, names: Collection[str] = SOURCES) -> bool:
    """False if another collection of this cluster is under way. Failures go to its sources."""
    return _collect_leased(cluster, lambda _: names)


def _collect_leased(cluster: Cluster, choose: Callable[[Cluster], Collection[str]]) -> bool:
    with hold(cluster.name) as lease:
        if lease is None:
            return False
        _reload(cluster)
        if not choose(cluster):
            return True
        outage = _recognise(cluster)
        is_whole = _collect(cluster, choose(cluster), lease, outage)
        extras.store_calls(cluster)
        return is_whole


def _reload(cluster: Cluster) -> None:
    """By its name, which a rename gives to another row."""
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
    for name in SOURCES:
        source = _source(cluster, name)
        source.tried_at = timezone.now()
        _store(source, error)
    revise(cluster)


def _collect(
    cluster: Cluster, names: Collection[str], lease: leases.HeldLease, outage: BackendError | None
) -> bool:
    # What would only fail in the same way is not asked.
    outages = dict.fromkeys(SOURCES, outage) if outage else {}
    sources = {source.name: source for source in cluster.sources.all()}
    for group in GROUPS:
        results = []
        for kind in (kind for kind in group if kind.name in names):
            source = sources.get(kind.name) or _source(cluster, kind.name)
            source.tried_at, began = timezone.now(), time.monotonic()
            result = outages.get(kind.name) or _read(kind, cluster)
            source.took_s = time.monotonic() - began
            if isinstance(result, Unreachable):
                outages = dict.fromkeys(SOURCES, result)
            elif isinstance(result, NoAccounting):
                outages |= dict.fromkeys(ACCOUNTING, result)
            results.append((source, result))
        if not results:
            continue
        with transaction.atomic():
            if not lease.renew():
                return False
            for source, result in results:
                _store(source, result)
            revise(cluster, [source.name for source, _ in results])
    return True


def _source(cluster: Cluster, name: str) -> SourceStatus:
    return SourceStatus.objects.get_or_create(cluster=cluster, name=name)[0]


def revise(cluster: Cluster, names: Collection[str] = ()) -> None:
    """Gives the cluster a new revision, after writing these sources.

    The snapshot is published first, so that it is there when pages see the revision.
    """
    cluster.revision = store.next_revision(cluster.revision)
    cluster.save(update_fields=["revision"])
    if not set(names).isdisjoint(IN_THE_SNAPSHOT):
        cluster.live_revision = _publish(cluster)
        cluster.save(update_fields=["live_revision"])


def _publish(cluster: Cluster) -> int:
    try:
        with transaction.atomic():
            return store.publish(cluster, cluster.revision)
    except Exception:  # a fault of ours must not cost what was collected
        logger.exception("Publishing the snapshot of %s failed", cluster)
        return cluster.revision


def _read(kind: Source, cluster: Cluster) -> Update | BackendError:
    try:
        return kind.read(cluster, cluster.settings.backend)
    except BackendError as error:
        return error
    except Exception as error:  # a fault of ours must not cost the other sources
        logger.exception("Reading the %s of %s failed", kind.name, cluster)
        return BackendError(f"Nodeglass failed to read them: {error!r}")


def _store(source: SourceStatus, result: Update | BackendError) -> None:
    if isinstance(result, Update):
        for write in result.writes:
            write()
        source.read_at, source.warning = source.tried_at, result.warning
        source.failures, source.error = 0, ""
    else:
        source.failures, source.error = source.failures + 1, str(result)
        source.last_error, source.failed_at = source.error, source.tried_at
    source.save()
