"""This module lists what needs an admin's attention on a cluster, and the last day's changes."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from django.conf import settings
from django.db.models import Count
from django.urls import reverse

from queues import formatting, units
from queues.access import visibility
from queues.access.permissions import Access
from queues.collector import schedule
from queues.collector.freshness import freshness
from queues.collector.sources import LIVE
from queues.limits import budgets
from queues.models import Node, NodeEvent
from queues.scheduler import hostlist, states
from queues.snapshot.columns import Ints
from queues.units import counted
from queues.web import node_lists

LOOK_BACK, MAINTENANCE_WITHIN = timedelta(days=1), timedelta(days=7)
_MOST = 6  # lines of one kind
_BADNESS: dict[str, int] = {NodeEvent.Service.DRAINING: 1, NodeEvent.Service.DOWN: 2}
# Past these, the controller is struggling. It has 256 threads at most, and a pass of its main
# scheduler is cut short after two seconds.
_LIMITS = {"threads": 200, "for_nodes": 1000, "for_accounting": 1000, "cycle_s": 1.0}
_TROUBLES = {
    "threads": "The controller has {:,.0f} threads busy, so commands may hang",
    "for_nodes": "{:,.0f} of the controller’s messages wait for nodes",
    "for_accounting": "{:,.0f} of the controller’s messages wait for slurmdbd, so accounting lags",
    "cycle_s": "A scheduling cycle takes {:,.1f} s on average",
    "backfill_cycle_s": "A backfill cycle takes {:,.0f} s on average, which is all its interval",
}


class Urgency(IntEnum):
    BROKEN = 0
    WASTEFUL = 1
    NEWS = 2  # It needs no hand.


class Item(NamedTuple):
    urgency: Urgency
    kind: str
    text: str
    path: str  # of the page that tells more
    action: tuple[str, str] | None = None  # its label and its path; only for those who may act


def items(access: Access) -> list[Item]:
    """Lists what needs attention. The viewer must be allowed to see everything."""
    kinds = _sources, _scheduler, _partitions, _nodes, _suspects, _stuck, _idle, _budgets, _news
    return sorted((one for kind in kinds for one in kind(access)), key=lambda one: one.urgency)


def _sources(access: Access) -> Iterator[Item]:
    state, path = freshness(access.cluster), reverse("health")
    # A personal instance that nobody watches, as when this is mailed, reads slowly by design.
    is_resting = settings.PERSONAL and (state.age_s or 0) < 1.2 * schedule.UNWATCHED_EVERY_S
    if state.error or not state.read_at or (state.overdue and not is_resting):
        since = f"for {units.duration(state.age_s or 0)}" if state.read_at else "yet"
        why = _one_line(state.error) or "No worker has read it."
        text = f"It has not been read {since}, so all below may be out of date. {why}"
        yield Item(Urgency.BROKEN, "Stale", text, path)
        return
    failing = defaultdict(list)
    for source in access.cluster.source_statuses:
        if source.failures > 1 and source.name not in LIVE:
            failing[_one_line(source.error)].append(source.name)
    for error, names in failing.items():
        yield Item(Urgency.BROKEN, "Stale", f"Its {', '.join(names)} cannot be read. {error}", path)


def _scheduler(access: Access) -> Iterator[Item]:
    cluster, path = access.cluster, reverse("health")
    told = Counter(dict(cluster.diagnostics.get("amounts", ())))
    interval_s = cluster.scheduling.backfill.interval_s
    limits = _LIMITS | {"backfill_cycle_s": interval_s if interval_s > 0 else math.inf}
    for name, text in _TROUBLES.items():
        if told[name] >= limits[name]:
            yield Item(Urgency.BROKEN, "Scheduler", text.format(told[name]), path)


def _partitions(access: Access) -> Iterator[Item]:
    if stopped := [f"{one.name} ({one.state})" for one in access.partitions if not one.is_up]:
        text = f"{counted(len(stopped), 'partition')} not up: {_one_line(', '.join(stopped))}"
        path = reverse("partitions", args=[access.cluster.name])
        yield Item(Urgency.BROKEN, "Partitions", text, path)


def _changed_nodes(access: Access) -> tuple[set[str], set[str]]:
    """Returns the nodes whose state has got worse, and the nodes that are back in service.

    A node whose reason alone has changed is in neither set.
    """
    events, since = access.cluster.node_events, access.now - LOOK_BACK
    lately = events.filter(node__in=events.filter(at__gte=since).values("node")).order_by("pk")
    worse, returned, was = set(), set(), dict[str, str]()
    for name, service, at in lately.values_list("node", "service", "at"):
        if at >= since and _BADNESS.get(service, 0) > _BADNESS.get(was.get(name, ""), 0):
            worse.add(name)
        elif at >= since and service == NodeEvent.Service.IN_SERVICE:
            returned.add(name)
        was[name] = service
    return worse, returned


def _nodes(access: Access) -> Iterator[Item]:
    nodes, (worse, returned) = visibility.visible_snapshot(access).nodes, _changed_nodes(access)
    is_out = nodes.condition.map(
        lambda one: (one.is_down or one.is_withdrawn) and one.base != "FUTURE"
    )
    is_new = is_out & nodes.name.isin(worse)
    alike = defaultdict(list)
    for row in np.flatnonzero(is_new).tolist():
        word = "went down" if nodes.condition[row].is_down else "drained"
        alike[word, _one_line(nodes.reason[row]) or str(nodes.condition[row])].append(
            nodes.name[row]
        )
    groups = sorted(alike.items(), key=lambda pair: (pair[0][0] == "drained", -len(pair[1])))
    for (word, reason), names in groups[:_MOST]:
        verb = f"{'was' if len(names) == 1 else 'were'} " * (word == "drained") + word
        yield _about_nodes(access, Urgency.BROKEN, names, f"{verb}: {reason}")
    if more := sum(len(names) for _, names in groups[_MOST:]):
        yield Item(
            Urgency.BROKEN,
            "Nodes",
            f"{counted(more, 'more node')} went out of service",
            reverse("outages"),
        )
    if older := int((is_out & ~is_new).sum()):
        text = f"{counted(older, 'node')} went out of service over a day ago"
        yield Item(Urgency.WASTEFUL, "Nodes", text, reverse("outages"))
    if back := nodes.name.at(~is_out & nodes.name.isin(returned)):
        yield _about_nodes(access, Urgency.NEWS, back, "came back into service")._replace(
            action=None
        )


def _about_nodes(access: Access, urgency: Urgency, names: Sequence[str], said: str) -> Item:
    cluster, nodelist = access.cluster, hostlist.compress_sorted(names)
    subject = nodelist if len(nodelist) <= 60 else counted(len(names), "node")
    if len(nodelist) > node_lists.MAX_LENGTH:
        return Item(urgency, "Nodes", f"{subject} {said}", reverse("outages"))
    path = reverse("nodes", args=[cluster.name], query={"nodes": nodelist})
    path = Node(cluster=cluster, name=names[0]).get_absolute_url() if len(names) == 1 else path
    resume = reverse("change_nodes", args=[cluster.name, "resume"], query={"nodes": nodelist})
    return Item(urgency, "Nodes", f"{subject} {said}", path, ("Resume…", resume))


def _suspects(access: Access) -> Iterator[Item]:
    """Yields an item for each suspect node that is still in service."""
    cluster = access.cluster
    suspects = {one.node: one for one in cluster.suspect_nodes.order_by("-last_failed_at")[:200]}
    in_service = [one for one in cluster.nodes.filter(name__in=suspects) if one.is_in_service]
    for node in in_service[: 2 * _MOST]:
        query = {"reason": f"Jobs fail here: {suspects[node.name].evidence}"}
        drain = reverse("change_node", args=[cluster.name, "drain", node.name], query=query)
        text = f"On {node} this week, {suspects[node.name].evidence}"
        yield Item(Urgency.BROKEN, "Suspect", text, node.get_absolute_url(), ("Drain…", drain))
    if rest := in_service[2 * _MOST :]:
        item = _about_nodes(access, Urgency.BROKEN, [one.name for one in rest], "may be faulty too")
        yield item._replace(kind="Suspect", action=None)


def _stuck(access: Access) -> Iterator[Item]:
    jobs = visibility.visible_snapshot(access).jobs
    if len(rows := np.flatnonzero(~jobs.stuck_on.isin([""]) & (jobs.waiting_tasks > 0))):
        count, whose = counted(jobs.tasks[rows].sum(), "job"), _whose(access, rows, jobs.tasks)
        listed = reverse(
            "jobs", query={"who": "all", "cluster": access.cluster.name, "state": "stuck"}
        )
        yield Item(
            Urgency.WASTEFUL,
            "Jobs",
            f"{count} cannot start, of {whose}",
            reverse("stuck"),
            ("Select…", listed),
        )


def _idle(access: Access) -> Iterator[Item]:
    idle = visibility.visible_usage(access, visibility.visible_snapshot(access)).idle_gpus
    if len(rows := np.flatnonzero(idle)):
        whose = f"{counted(len(rows), 'job')}, of {_whose(access, rows, idle)}"
        text = f"{counted(idle.sum(), 'GPU')} held but idle in {whose}"
        listed = reverse(
            "jobs", query={"who": "all", "cluster": access.cluster.name, "state": "idle"}
        )
        yield Item(Urgency.WASTEFUL, "Idle GPUs", text, reverse("idle"), ("Select…", listed))


def _whose(access: Access, rows: Ints, amounts: Ints) -> str:
    users = visibility.visible_snapshot(access).jobs.user.take(rows)
    largest = np.argsort(-np.bincount(users.codes, amounts[rows]), kind="stable")
    named = ", ".join(users.values[code] for code in largest[:3].tolist())
    return f"{named} and {len(largest) - 3:,} more" if len(largest) > 3 else named


def _budgets(access: Access) -> Iterator[Item]:
    low = [one for one in budgets.visible(access) if one.is_running_out(access.now)]
    name = access.cluster.name
    for budget in sorted(low, key=lambda one: (one.is_spent, one.runs_out_at or access.now))[
        :_MOST
    ]:
        edit = None
        if budget.grant:
            edit = "Change…", reverse("admin:queues_grant_change", args=[budget.grant.pk])
        text = budget.what_is_left[0].upper() + budget.what_is_left[1:]
        yield Item(
            Urgency.WASTEFUL, "Budget", text, reverse("budget", args=[name, budget.key]), edit
        )
    if len(low) > _MOST:
        path = reverse("allocations", args=[name], query={"budgets": "all"})
        yield Item(
            Urgency.WASTEFUL,
            "Budget",
            f"{counted(len(low) - _MOST, 'more budget')} low or used up",
            path,
        )


def _news(access: Access) -> Iterator[Item]:
    cluster, now = access.cluster, access.now
    for one in visibility.visible_reservations(access):
        if one.is_maintenance and now < one.ends_at and one.starts_at - now < MAINTENANCE_WITHIN:
            when = (
                f"is under way until {formatting.clock(one.ends_at)}"
                if one.is_active(now)
                else f"begins {formatting.clock(one.starts_at)}"
            )
            text = f"{_one_line(one.name)} {when}, on {counted(len(one.node_names), 'node')}"
            change = reverse("maintenance", args=[cluster.name], query={"reservation": one.name})
            yield Item(
                Urgency.NEWS, "Maintenance", text, one.get_absolute_url(), ("Change…", change)
            )
    if cluster.keeps_all_jobs:
        ended = cluster.jobs.filter(over_at__gte=now - LOOK_BACK).exclude(
            state__in=states.CONTINUED
        )
        counts = Counter(dict(ended.values_list("state").annotate(Count("pk")).order_by()))
        if counts:
            failed = sum(counts[state] for state in states.FAILURES)
            lost = f", {counts['NODE_FAIL']:,} of them with their node" * bool(counts["NODE_FAIL"])
            text = f"{counted(counts.total(), 'job')} ended, and {failed:,} failed{lost}"
            query = {
                "who": "all",
                "cluster": cluster.name,
                "since": "1d",
                "state": "unsuccessful" if failed else "ended",
            }
            yield Item(Urgency.NEWS, "Jobs", text, reverse("jobs", query=query))


def _one_line(text: str) -> str:
    return " ".join(text[:200].split())
