"""This module finds the nodes on which the jobs of several users fail unusually often.

A job is expected to fail as often as its owner's other jobs in that partition do, so that a user
with a faulty program casts no suspicion. The tasks of an array on one node count as one job.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.utils import timezone

from queues.db.functions import EpochSeconds
from queues.models import Cluster, NodeEvent, SuspectNode
from queues.scheduler import hostlist

LOOK_BACK = timedelta(days=7)
MAX_JOBS = 300_000  # the latest
MAX_NODES_OF_A_JOB = 16  # A wider job's failure says little about any one of its nodes.
FAILED = ("FAILED", "NODE_FAIL", "BOOT_FAIL")  # Time and memory run out through no node's fault.
MIN_USERS, MIN_RATIO = 3, 2
MAX_EXCESS_OF_A_USER = 4  # A burst of one user's failures may all land on the one free node.
FALSE_ALARMS = 0.01  # the chance that a cluster of sound nodes has a suspect
_PRIOR_JOBS = 4  # A user with few other jobs is taken to fail as the partition's users do.

Owner = tuple[str, str]  # a user and a partition


class _Tally(NamedTuple):
    jobs: int = 0
    failed: int = 0

    def minus(self, other: "_Tally") -> "_Tally":
        return _Tally(self.jobs - other.jobs, self.failed - other.failed)


def find(cluster: Cluster) -> list[SuspectNode]:
    """Returns the suspect nodes as rows that are not saved yet."""
    since = timezone.now() - LOOK_BACK
    ended = cluster.jobs.filter(over_at__gte=since, state__in=("COMPLETED", *FAILED))
    narrow = ended.filter(node_count__lte=MAX_NODES_OF_A_JOB).order_by("-over_at")
    columns = "nodelist", "user", "partition", "family", "state", EpochSeconds("over_at")
    resumed_s = _resumed(cluster, since)
    balance, last_failed = Counter[tuple[str, str, str, int]](), dict[str, float]()
    for nodelist, user, partition, family, state, at in narrow.values_list(*columns)[:MAX_JOBS]:
        for node in (one for one in hostlist.expand(nodelist) if at > resumed_s.get(one, 0)):
            balance[node, user, partition, family] += -1 if state == "COMPLETED" else 1
            if state != "COMPLETED":
                last_failed.setdefault(node, at)
    on_node: defaultdict[str, dict[Owner, _Tally]] = defaultdict(dict)
    for (node, user, partition, _), excess in balance.items():
        jobs, failed = on_node[node].get((user, partition), (0, 0))
        on_node[node][user, partition] = _Tally(jobs + 1, failed + (excess > 0))
    return [
        SuspectNode(
            cluster=cluster,
            node=node,
            since=since,
            last_failed_at=datetime.fromtimestamp(last_failed[node], since.tzinfo),
            users=sorted(users, key=lambda row: (-row[2], row[0])),
        )
        for node, users in _unusual_nodes(on_node)
    ]


def _resumed(cluster: Cluster, since: datetime) -> dict[str, float]:
    """Returns when nodes last came back from being drained, after which they begin afresh."""
    found, was = {}, dict[str, str]()
    events = cluster.node_events.filter(at__gte=since).order_by("pk")
    for node, service, at in events.values_list("node", "service", "at"):
        if (was.get(node), service) == (NodeEvent.Service.DRAINING, NodeEvent.Service.IN_SERVICE):
            found[node] = at.timestamp()
        was[node] = service
    return found


def _unusual_nodes(
    on_node: dict[str, dict[Owner, _Tally]],
) -> Iterator[tuple[str, list[list[Any]]]]:
    everywhere = [pair for own in on_node.values() for pair in own.items()]
    by_owner = _sums(everywhere)
    by_partition = _sums((("", partition), one) for (_, partition), one in everywhere)
    for node, own in on_node.items():
        if len({user for (user, _), one in own.items() if one.failed}) < MIN_USERS:
            continue
        here = _sums((("", partition), one) for (_, partition), one in own.items())
        users: defaultdict[str, list[float]] = defaultdict(lambda: [0, 0, 0.0])
        for (user, partition), one in own.items():
            peers = by_partition["", partition].minus(here["", partition])
            usual = (peers.failed + 1) / (peers.jobs + 1)  # which is certain without any peers
            others = by_owner[user, partition].minus(one)
            rate = (others.failed + _PRIOR_JOBS * usual) / (others.jobs + _PRIOR_JOBS)
            users[user] = [a + b for a, b in zip(users[user], (*one, rate * one.jobs), strict=True)]
        if _is_unusual(users.values(), len(on_node)):
            yield node, [[user, *row[:2], round(row[2], 2)] for user, row in users.items()]


def _sums(tallies: Iterable[tuple[Owner, _Tally]]) -> dict[Owner, _Tally]:
    found: dict[Owner, _Tally] = {}
    for key, one in tallies:
        jobs, failed = found.get(key, (0, 0))
        found[key] = _Tally(jobs + one.jobs, failed + one.failed)
    return found


def _is_unusual(users: Iterable[list[float]], nodes: int) -> bool:
    """Says whether a node fails unusually often.

    For each user it takes the numbers of jobs, of failures and of expected failures.
    """
    pairs = [(min(failed, usual + MAX_EXCESS_OF_A_USER), usual) for _, failed, usual in users]
    failed, expected = (sum(column) for column in zip(*pairs, strict=True))
    if sum(own >= MIN_RATIO * usual for own, usual in pairs) < MIN_USERS:
        return False
    if failed < MIN_RATIO * expected:
        return False
    # This bounds the tail of the Poisson distribution by its first term and a geometric series.
    first = math.exp(failed * math.log(expected) - expected - math.lgamma(failed + 1))
    return first / (1 - expected / (failed + 1)) * nodes < FALSE_ALARMS


def store(cluster: Cluster, found: list[SuspectNode]) -> None:
    cluster.suspect_nodes.all().delete()
    SuspectNode.objects.bulk_create(found)
