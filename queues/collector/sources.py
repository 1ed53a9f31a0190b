"""This module declares what is read from a cluster, and how often.

Each reader talks to the backend and returns the writing still to do, so that the database is
never locked while Slurm is slow.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller
from typing import Any

from django.conf import settings
from django.utils import timezone

from queues.collector import (
    events,
    history,
    history_windows,
    jobs,
    missing_records,
    node_events,
    privacy,
    pruning,
    rollups,
    samples,
    suspensions,
    unix_users,
)
from queues.db import sync
from queues.forecast import stuck
from queues.jobs import priority_factors, suspect_nodes
from queues.limits import budgets
from queues.models import (
    Association,
    Cluster,
    Job,
    Node,
    Partition,
    Qos,
    Reservation,
    Switch,
    SyncedModel,
)
from queues.past import recording
from queues.scheduler.backend import Backend, BackendError, ReadResult, Unreachable
from queues.scheduler.records import DiagnosticsRecord
from queues.usage import accounting, sstat, telemetry
from queues.usage import nodes as node_usage

Listing = Callable[[Backend], ReadResult[Any]]

_UNCOUNTED: dict[str, Any] = dict.fromkeys(
    ("running_jobs", "queued_jobs", "cpus_in_use", "gpus_in_use", "memory_in_use_mib")
)


@dataclass(frozen=True)
class Update:
    writes: list[Callable[[], object]]
    warning: str = ""
    after_publishing: Callable[[], object] | None = None  # It may read the new snapshot.
    keeps_jobs: bool = False  # It changes no column of the snapshot's jobs.
    keeps_snapshot: bool = False  # It changes nothing at all that the snapshot holds.


@dataclass(frozen=True)
class Source:
    """This declares one thing that is read from a cluster.

    The schedule, the warnings on pages, the health page, the metrics and `doctor` all follow it.
    """

    name: str
    every_s: int
    read: Callable[[Cluster, Backend], Update]
    busy_share: float = 0.1  # of the time that reading it may take; a slow one is read less often
    longest_s: float = math.inf  # but no less often than this
    needs_accounting: bool = False  # it is not tried once slurmdbd has failed to answer another
    changes_snapshot: bool = False
    is_minor: bool = False  # only the health page reports its failures
    listing: Listing | None = None  # `doctor` calls this, and counts the records
    is_optional: bool = False  # `doctor` says nothing if there are none


def table(
    name: str, every_s: int, model: type[SyncedModel], listing: Listing, needs: str = ""
) -> Source:
    """Declares an optional source whose records are stored as they are, one row for each.

    It is left empty where PrivateData withholds the kind of record that it `needs`.
    """

    def read(cluster: Cluster, backend: Backend) -> Update:
        reading = ReadResult([]) if needs in cluster.withheld else listing(backend)
        return _mirrored(cluster, {model: reading})

    return Source(name, every_s, read, listing=listing, is_optional=True)


def _save_fields(cluster: Cluster, **fields: object) -> Update:
    vars(cluster).update(fields)  # later sources of this collection depend on it
    return Update([partial(cluster.save, update_fields=fields)])


def _settings(cluster: Cluster, backend: Backend) -> Update:
    earlier_login = cluster.login_user
    update = _save_fields(cluster, **sync.fields_of(backend.describe()))
    if cluster.login_user != earlier_login:  # from which PrivateData may have hidden jobs
        update.writes.append(partial(history_windows.reopen, cluster))
    return update


def _privacy(cluster: Cluster, backend: Backend) -> Update:
    has_accounting, found = _has_accounting(cluster), dict[str, object]()
    if settings.PERSONAL and (cluster.private_data or not cluster.settings.read_only):
        found["is_read_by_operator"] = privacy.hides_nothing_from(
            cluster.login_user, backend, has_accounting=has_accounting
        )
    if has_accounting and (cluster.keeps_all_jobs or not settings.PERSONAL):
        found["accounting_private_data"] = backend.accounting_private_data()
    return _save_fields(cluster, **found)


def _diagnostics(cluster: Cluster, backend: Backend) -> Update:
    try:
        found = backend.diagnostics()
    except Unreachable:
        raise
    except BackendError as error:  # some sites keep it from users, and only one page shows it
        found = DiagnosticsRecord(text=str(error))
    return _save_fields(cluster, diagnostics=sync.fields_of(found))


def _licenses(cluster: Cluster, backend: Backend) -> Update:
    return _save_fields(cluster, licenses=tuple(backend.licenses()))


def _priorities(cluster: Cluster, backend: Backend) -> Update:
    if not (cluster.counts_usage and cluster.jobs.filter(Job.WAITING).exists()):
        return Update([])
    at, reading = timezone.now(), backend.priorities()
    rows = priority_factors.readings(cluster, reading.records, at)
    return Update([partial(priority_factors.store, cluster, rows)], _warning(reading))


def _groups(cluster: Cluster, backend: Backend) -> Update:
    named = {name for one in cluster.partitions.all() for name in one.allow_groups}
    named |= {name for one in cluster.reservations.all() for name in one.groups}
    return _save_fields(
        cluster, group_members=backend.group_members(sorted(named)) if named else {}
    )


def _stuck(cluster: Cluster, backend: Backend) -> Update:
    changes = stuck.changes(cluster)
    return Update([partial(stuck.store, changes)] if changes else [])


def _users(cluster: Cluster, backend: Backend) -> Update:
    asked = [] if settings.PERSONAL else unix_users.to_check(cluster)
    if cluster.settings.read_only:
        found = unix_users.known_to_slurm(cluster, backend, asked)
    else:
        found = unix_users.look_up(backend, asked)
    return Update([partial(unix_users.store, asked, found)])


def _usage(cluster: Cluster, backend: Backend) -> Update:
    asked = accounting.unmeasured(cluster) if _has_accounting(cluster) else []
    found = backend.usage(sorted({job.job_id for job in asked})) if asked else []
    return Update([partial(accounting.store, cluster, asked, found)])


def _sstat(cluster: Cluster, backend: Backend) -> Update:
    return Update(*sstat.read(cluster, backend), keeps_jobs=True)


def _telemetry(cluster: Cluster, backend: Backend) -> Update:
    return Update(*telemetry.read(cluster, backend), keeps_jobs=True)


def _mirrored(cluster: Cluster, readings: dict[type[SyncedModel], ReadResult[Any]]) -> Update:
    return Update(
        [partial(sync.mirror, cluster, model, reading) for model, reading in readings.items()],
        " ".join(filter(None, map(_warning, readings.values()))),
    )


def _partitions(cluster: Cluster, backend: Backend) -> Update:
    read = partial(missing_records.read_named, cluster.partitions.all(), backend.partitions)
    reading, refusals = privacy.unless_denied(cluster, "partitions", read)
    update = _mirrored(cluster, {Partition: reading})
    update.writes.extend(_save_fields(cluster, refusals=refusals).writes)
    return update


def _reservations(cluster: Cluster, backend: Backend) -> Update:
    reading = missing_records.read_named(cluster.reservations.all(), backend.reservations)
    return _mirrored(cluster, {Reservation: reading})


def _nodes(cluster: Cluster, backend: Backend) -> Update:
    read = partial(missing_records.read_named, cluster.nodes.all(), backend.nodes)
    reading, refusals = privacy.unless_denied(cluster, "nodes", read)
    last = cluster.sources.filter(name="nodes").first()
    lacks_gpus = bool(reading.records) and not any(node.gpus for node in reading.records)
    return Update(
        [
            *_save_fields(cluster, refusals=refusals, lacks_gpus=lacks_gpus).writes,
            partial(node_events.record, cluster, reading.records),
            partial(sync.mirror, cluster, Node, reading),
            partial(node_usage.store_loads, cluster, reading),
        ],
        _warning(reading),
        partial(samples.add, cluster, last.read_at if last else None),
    )


def _has_accounting(cluster: Cluster) -> bool:
    if cluster.has_accounting is None:
        raise BackendError("The cluster's settings have not been read yet.")
    return cluster.has_accounting


def _history(cluster: Cluster, backend: Backend) -> Update:
    if not _has_accounting(cluster):
        return Update([])
    reading, coverage = history.read(cluster, backend)
    store = partial(history.store, cluster, reading.records)
    return Update([store, coverage.save], _warning(reading), keeps_snapshot=not reading.records)


def _events(cluster: Cluster, backend: Backend) -> Update:
    return Update(list(events.read(cluster, backend)) if _has_accounting(cluster) else [])


def _former_accounts(cluster: Cluster, backend: Backend) -> Update:
    if not (_has_accounting(cluster) and cluster.slurm_identity):
        return Update([])
    present = set(cluster.associations.filter(user="").values_list("account", flat=True))
    known = {**cluster.former_accounts, **backend.account_parents(cluster.slurm_identity.name)}
    former = {name: parent for name, parent in known.items() if name not in present}
    return _save_fields(cluster, former_accounts=former)


def _suspensions(cluster: Cluster, backend: Backend) -> Update:
    found = suspensions.read(cluster, backend) if _has_accounting(cluster) else []
    return Update([partial(suspensions.store, found)] if found else [])


def _rollups(cluster: Cluster, backend: Backend) -> Update:
    return Update(list(rollups.read(cluster)))


def _suspects(cluster: Cluster, backend: Backend) -> Update:
    return Update([partial(suspect_nodes.store, cluster, suspect_nodes.find(cluster))])


def _retention(cluster: Cluster, backend: Backend) -> Update:
    retention = pruning.review(cluster, backend.clock())
    return Update([partial(pruning.prune, retention)], pruning.warning(retention))


def _allocations(cluster: Cluster, backend: Backend) -> Update:
    none: ReadResult[Any] = ReadResult([])
    associations, qos = backend.allocations() if _has_accounting(cluster) else (none, none)
    if not cluster.enforces_limits:  # then Slurm does not count these
        uncounted = [replace(one, **_UNCOUNTED) for one in associations.records]
        associations = replace(associations, records=uncounted)
    update = _mirrored(cluster, {Association: associations, Qos: qos})
    return Update([*update.writes, partial(budgets.record_readings, cluster)], update.warning)


def _jobs(cluster: Cluster, backend: Backend) -> Update:
    before = jobs.stored(cluster)
    reading = missing_records.read_jobs(backend, before)
    return Update([partial(jobs.store, cluster, before, reading)], _warning(reading))


def _placements(cluster: Cluster, backend: Backend) -> Update:
    asked = jobs.unplaced(cluster)
    found = backend.placements(list(asked.values()))
    store = partial(jobs.store_placements, cluster, asked, found)
    return Update([store] if asked else [], keeps_jobs=cluster.accounts_for_gpus)


def _recording(cluster: Cluster, backend: Backend) -> Update:
    return Update([], after_publishing=partial(recording.record, cluster))


def _ledger(cluster: Cluster, backend: Backend) -> Update:
    return Update([partial(pruning.book, cluster)])


def _warning(reading: ReadResult[Any]) -> str:
    if not reading.unreadable:
        return ""
    name, why = next(iter(reading.unreadable.items()))
    others = len(reading.unreadable) - 1
    more = f", nor could {others:,} more" if others else ""
    return f"The record of {name[:80]} could not be read ({why[:200]}){more}."


# Each group is committed as a whole. Nodes come after jobs because they decide which GPUs are
# busy, so should be the newer; accounting stands apart so that the map never waits for it.
GROUPS = (
    (
        Source("settings", 600, _settings),
        Source("partitions", 60, _partitions, listing=methodcaller("partitions")),
        table("switches", 600, Switch, methodcaller("switches"), needs="partitions"),
        Source("reservations", 60, _reservations, listing=methodcaller("reservations")),
        Source(
            "jobs", 15, _jobs, busy_share=1 / 3, changes_snapshot=True, listing=methodcaller("jobs")
        ),
        Source("nodes", 15, _nodes, changes_snapshot=True, listing=methodcaller("nodes")),
    ),
    # Placements are only ever read after the jobs, and a recording is made after the nodes.
    (
        Source("placements", 0, _placements, longest_s=20, changes_snapshot=True),
        Source("recording", 0, _recording, longest_s=0, is_minor=True),  # asks Slurm nothing
    ),
    (
        Source("licenses", 60, _licenses, is_minor=True),
        # sprio fetches the whole queue even for one job, so a page's request would cost as much.
        Source("priorities", 60, _priorities, busy_share=0.005, is_minor=True),
        Source("users", 120, _users, is_minor=True),
        Source("groups", 600, _groups, is_minor=True),
        Source("diagnostics", 300, _diagnostics, is_minor=True),
    ),
    (
        Source("allocations", 60, _allocations, needs_accounting=True),
        Source("privacy", 600, _privacy, needs_accounting=True, is_minor=True),
    ),
    (Source("verdicts", 30, _stuck, changes_snapshot=True, is_minor=True),),  # asks Slurm nothing
    # Ended tasks from the history change the counts of live arrays.
    (Source("history", 60, _history, needs_accounting=True, changes_snapshot=True),),
    (
        Source("events", 300, _events, needs_accounting=True, is_minor=True),
        Source("accounts", 600, _former_accounts, needs_accounting=True, is_minor=True),
        Source("suspensions", 60, _suspensions, needs_accounting=True, is_minor=True),
    ),
    (Source("retention", 60, _retention, is_minor=True),),
    (Source("sstat", 60, _sstat, changes_snapshot=True, is_minor=True),),
    (Source("telemetry", 60, _telemetry, busy_share=0.2, changes_snapshot=True, is_minor=True),),
    (Source("usage", 60, _usage, needs_accounting=True, is_minor=True),),
    (  # These ask Slurm nothing.
        Source("ledger", 60, _ledger, is_minor=True),
        Source("rollups", 60, _rollups, is_minor=True),
        Source("suspects", 600, _suspects, busy_share=0.005, is_minor=True),
    ),
)
SOURCES = {source.name: source for group in GROUPS for source in group}
LIVE = ("jobs", "nodes")
ACCOUNTING = [name for name, source in SOURCES.items() if source.needs_accounting]
