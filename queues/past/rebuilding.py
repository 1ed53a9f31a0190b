"""This module rebuilds a moment that was not recorded, from the history and accounting's events."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from queues.db import bulk
from queues.models import AccountingEvent, Cluster, Job, Placement, Reservation
from queues.past import coverage, encoding
from queues.past import jobs as past_jobs
from queues.past.holdings import Holdings, JobTotals
from queues.past.recording import READING_LASTS
from queues.scheduler import hostlist, suspension, tres
from queues.scheduler.events import EventType
from queues.snapshot import reading, store
from queues.snapshot.columns import Categorical, Ints, Mask, find
from queues.snapshot.reading import Columns
from queues.snapshot.tables import Nodes, Placements, Snapshot, Unknown

_OF_JOBS = (
    *("job_id", "array_job_id", "het_job_id", "task_count", "compound_id", "name", "user"),
    *("account", "state", "node_count", "cpus", "memory_mib", "gpus", "gpu_types", "tres"),
    *("nodelist", "time_limit_s", "ran_s", "ends_by_s"),
)
_PLACED = ("job_pk", *list(encoding.COLUMNS["placements"])[1:])
_HARDWARE = ("name", "cpus", "memory_mib", "threads_per_core", "gres", "features", "partitions")
_ROUNDING_S = 2
_NOBODY_KNOWN = ("(not recorded)",)  # accounting does not name who could use a reservation


def tables(
    cluster: Cluster, at: datetime, events: Sequence[AccountingEvent], *, has_all_jobs: bool
) -> dict[str, Columns]:
    """Returns the columns of nodes, jobs and placements. Nodes have today's hardware."""
    live, at_s = store.get(cluster), at.timestamp()
    jobs = past_jobs.present_between(cluster, at, at, *_OF_JOBS)
    holdings = Holdings(live)
    if at < (coverage.gpus_since(cluster) or at):
        jobs["gpus"] = np.where(jobs["gpus"] > 0, jobs["gpus"], np.nan)
    # Of a job that left the queue unseen, or after the last reading, nobody knows if it was there.
    is_unread = at > (coverage.queue_read_at(cluster) or at) + READING_LASTS
    is_lost = jobs["state"].isin([Job.UNKNOWN]) | is_unread
    for nodelist in jobs["nodelist"].at(is_lost & (jobs["started_s"] <= at_s)):
        holdings.add_doubt(nodelist)
    latest_first = np.flatnonzero(~is_lost)[np.argsort(-jobs["submitted_s"][~is_lost])]
    _, firsts = np.unique(jobs["job_id"][latest_first], return_index=True)
    jobs = reading.take(jobs, latest_first[firsts])
    is_running = jobs["started_s"] <= at_s
    placements = _place(holdings, live, reading.take(jobs, np.flatnonzero(is_running)))

    nodes = {name: getattr(live.nodes, name) for name in _HARDWARE} | holdings.node_columns()
    nodes |= _states(live.nodes, events)
    nodes["unknown"] |= Unknown.STATE
    if not has_all_jobs:
        nodes["unknown"] |= Unknown.GPU | Unknown.CPU | Unknown.MEMORY
    for event in (one for one in events if one.type == EventType.CLUSTER and one.nodelist):
        is_member = nodes["name"].isin(hostlist.expand(event.nodelist))
        nodes = reading.take(nodes, np.flatnonzero(is_member))
    jobs |= {
        "task_count": past_jobs.tasks(jobs),
        "state": Categorical(is_running.astype(np.int32), ["PENDING", "RUNNING"]),
        "ends_by_s": np.where(is_running, jobs["started_s"] + jobs["time_limit_s"], np.nan),
    }
    shown = {name: jobs[name] for name in encoding.COLUMNS["jobs"] if name in jobs}
    return {"nodes": nodes, "jobs": shown, "placements": placements}


def _place(holdings: Holdings, live: Snapshot, running: Columns) -> Columns:
    """Adds the jobs to the holdings, and returns their placements."""
    lasted_s = running["over_s"] - running["started_s"]
    suspended_s = suspension.seconds(
        running["started_s"], running["ends_by_s"], running["time_limit_s"]
    )
    lost_s = np.fmax(suspended_s, lasted_s - running["ran_s"])
    was_suspended = running["state"].isin(["SUSPENDED"]) | (lost_s > _ROUNDING_S)
    seen, job = _seen(live, running)
    # A job that was resized has only its last placements.
    is_seen: Mask = np.bincount(job, minlength=len(lasted_s)) == running["node_count"]
    seen = seen | {"job_id": running["job_id"][job], "cpus": seen["cpus"] * ~was_suspended[job]}
    seen = reading.take(seen, np.flatnonzero(is_seen[job]))
    holdings.add_placements(seen)
    for nodelist in running["nodelist"].at(is_seen & was_suspended):
        holdings.add_doubt(nodelist, Unknown.CPU)
    rows = np.flatnonzero(~is_seen)[np.argsort(running["node_count"][~is_seen], kind="stable")]
    columns = reading.take(running | {"was_suspended": was_suspended}, rows)
    lists = (
        one.at(slice(None)) if isinstance(one, Categorical) else one.tolist()
        for one in map(columns.__getitem__, JobTotals._fields)
    )
    for totals in map(JobTotals, *lists):
        holdings.add_job(totals)
    kinds = {name: (kind, None) for name, kind in encoding.COLUMNS["placements"].items()}
    return reading.stack(reading.columns_of(holdings.placements, kinds), seen)


def _seen(live: Snapshot, running: Columns) -> tuple[Columns, Ints]:
    """Returns the stored placements of these jobs, and for each the row of its job."""
    sources = {name: reading.sources_of(Placements)[name] for name in _PLACED}
    gone = running["id"][find(running["id"], live.jobs.id[live.jobs.is_holding]) < 0].tolist()
    stored = Placement.objects.order_by()
    batches = (stored.filter(job__in=pks) for pks in bulk.batches(gone, 5000))
    placed = reading.stack(
        {name: getattr(live.placements, name) for name in sources},
        *(reading.fetch(batch, sources) for batch in batches),
    )
    job = find(placed["job_pk"], running["id"])
    return reading.take(placed, np.flatnonzero(job >= 0)), job[job >= 0]


def _states(nodes: Nodes, events: Sequence[AccountingEvent]) -> Columns:
    """Returns the nodes' states and reasons from the events. A node without one counts as idle."""
    rows = [["IDLE", (), "", "", np.nan] for _ in range(len(nodes))]
    for event in sorted(events, key=lambda one: (one.type != EventType.NODE, one.started_at)):
        members = nodes.rows(hostlist.expand(event.nodelist)).tolist()
        if event.type == EventType.NODE:
            told = [event.reason, event.reason_user, event.started_at.timestamp()]
            for row in members:
                rows[row] = [
                    event.state,
                    event.flags,
                    *(told if event.is_outage else rows[row][2:]),
                ]
        elif event.type == EventType.RESERVATION and _has_whole_nodes(event, nodes, members):
            added = ("MAINTENANCE", "RESERVED") if event.is_outage else ("RESERVED",)
            for row in members:
                rows[row][1] = tuple(sorted({*rows[row][1], *added}))
    names = "state", "flags", "reason", "reason_user", "reason_s"
    return reading.columns_of(map(tuple, rows), {n: reading.sources_of(Nodes)[n] for n in names})


def _has_whole_nodes(event: AccountingEvent, nodes: Nodes, rows: list[int]) -> bool:
    return bool((tres.parse(event.tres).cpus or np.inf) >= nodes.cpus[rows].sum())


def reservations(cluster: Cluster, events: Sequence[AccountingEvent]) -> list[Reservation]:
    return [
        Reservation(
            cluster=cluster,
            pk=-event.pk,
            name=event.reason,
            starts_at=event.started_at,
            ends_at=event.ended_at,
            nodelist=event.nodelist,
            flags=event.flags,
            users=_NOBODY_KNOWN,
        )
        for event in events
        if event.type == EventType.RESERVATION and event.ended_at
    ]
