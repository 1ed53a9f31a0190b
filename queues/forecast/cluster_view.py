"""A view holds one cluster as one person may see it, and serves the questions of one request."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from django.db import DEFAULT_DB_ALIAS
from django.db.models import QuerySet
from django.utils import timezone

from queues.access import visibility
from queues.access.permissions import Access, default_first
from queues.cache import Cache
from queues.forecast import node_table
from queues.forecast.answer import UNKNOWN
from queues.forecast.node_steps import Steps
from queues.forecast.node_table import Capacity, NodeInfo, NodePool, NodeTable
from queues.forecast.node_timeline import Booking, Timeline
from queues.forecast.pending_queue import PendingQueue
from queues.limits.precedence import Limits
from queues.models import Association, Job, Partition, Reservation
from queues.scheduler import features
from queues.snapshot.columns import Ints, Mask
from queues.snapshot.tables import Snapshot

Value = TypeVar("Value")

_USERS_READ_SINGLY = 60
_MANY_NODES = 1000
_MAX_SHARED = 256
_MAX_OCCURRENCES = 64  # of a repeating reservation


@dataclass(frozen=True, slots=True, eq=False)
class Submitter:
    """The submitter is the user whose job is being placed, who need not be the viewer."""

    access: Access
    limits: Limits
    is_known: bool = True  # whether the viewer may see their accounts

    @property
    def user(self) -> str:
        return self.access.identity.user


class ClusterView:
    def __init__(self, access: Access) -> None:
        self.access, self.cluster = access, access.cluster
        self.now = timezone.now().timestamp()
        self.viewer = Submitter(access, Limits(access))
        self._submitters = {access.identity.user: self.viewer}
        self._cache: dict[Hashable, Any] = {}

    def cached(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Computes a value once for this view.

        The value must not refer to the view, or its arrays would outlive the request.
        """
        if key not in self._cache:
            self._cache[key] = compute()
        value: Value = self._cache[key]
        return value

    def shared(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Computes a value once for all who see the whole snapshot. Never change the result.

        The key must hold everything else that the value depends on.
        """
        return self.cached(key, lambda: self._shared_cache(key, compute))

    @cached_property
    def _shared_cache(self) -> Cache:
        own = Cache(_MAX_SHARED)
        return own if self.snapshot.restriction else self.snapshot.cached(ClusterView, lambda: own)

    @cached_property
    def snapshot(self) -> Snapshot:
        return visibility.visible_snapshot(self.access)

    @cached_property
    def jobs(self) -> QuerySet[Job]:
        return self.cluster.jobs.filter(visibility.job_q(self.access))

    @cached_property
    def nodes(self) -> NodeTable:
        return self.shared(NodeTable, lambda: NodeTable(self.snapshot.nodes))

    @cached_property
    def steps(self) -> Steps:
        return self.shared(Steps, lambda: Steps(self.snapshot))

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.steps, self.now)

    @cached_property
    def queue(self) -> PendingQueue:
        tiers = {name: partition.priority_tier for name, partition in self.partitions.items()}
        key = PendingQueue, *tiers.items()
        return self.shared(key, lambda: PendingQueue(self.snapshot.jobs, tiers))

    @cached_property
    def tested_rows(self) -> Ints:
        rules = self.cluster.scheduling.backfill
        return self.shared((self.queue, rules), lambda: self.queue.tested(rules))

    @cached_property
    def tested(self) -> Mask:
        """Marks the jobs of the queue that the backfill scheduler comes to."""
        return self.queue.marks(self.tested_rows.tolist())

    @cached_property
    def read_at(self) -> float:
        """Returns when the queue was last read."""
        read = (one.read_at for one in self.cluster.source_statuses if one.name == "jobs")
        return next((at.timestamp() for at in read if at), self.now)

    @cached_property
    def partitions(self) -> dict[str, Partition]:
        return {partition.name: partition for partition in self.access.partitions}

    @cached_property
    def reservations(self) -> dict[str, Reservation]:
        shown = visibility.visible_reservations(self.access)
        return {one.name: one for one in shown if one.ends_at.timestamp() > self.now}

    @cached_property
    def hidden_reservations(self) -> list[tuple[Reservation, list[Booking]]]:
        """Show nothing of these but that one holds a job, which Slurm tells whoever submits it."""
        current = (one for one in self.access.reservations if one.ends_at.timestamp() > self.now)
        return [(one, _occurrences(one)) for one in current if one.name not in self.reservations]

    @property
    def sees_all_jobs(self) -> bool:
        return "jobs" not in self.access.identity.private

    @cached_property
    def knows_plans(self) -> bool:
        """Says whether each node that Slurm keeps for a waiting job can be traced to that job."""
        jobs, rows = self.snapshot.jobs, self.queue.rows[~self.queue.is_planned]
        is_untraced = ~jobs.has_shape[rows] & ~np.isnan(jobs.expected_start_s[rows])
        return self.sees_all_jobs and not is_untraced.any()

    @property
    def gpu_models(self) -> list[str]:
        return [model for model in self.snapshot.gpus.model.values if model]

    def job(self, row: int) -> Job:
        """Returns a job of the snapshot with the fields that name it. Others load when used."""
        return self.cached(("job", row), lambda: self._job(row))

    def _job(self, row: int) -> Job:
        jobs = self.snapshot.jobs
        tasks = jobs.task_count.item(row)
        fields = {
            "id": jobs.id.item(row),
            "cluster_id": self.cluster.pk,
            "job_id": jobs.job_id.item(row),
            "display_id": jobs.display_id(row),
            "task_count": None if np.isnan(tasks) else int(tasks),
            "state": jobs.state[row],
            "left_queue_at": None,
        }
        job = Job.from_db(DEFAULT_DB_ALIAS, list(fields), list(fields.values()))
        job.cluster = self.cluster
        return job

    def pool(
        self,
        partition: str,
        constraint: str = "",
        exclude: frozenset[str] = frozenset(),
        within: tuple[frozenset[str], ...] = (),
    ) -> NodePool:
        """Selects nodes of a partition, or of the whole cluster if its name is blank.

        A constraint that cannot be judged node by node rules out no node.
        """

        def select() -> NodePool:
            rows = self.nodes.in_partition(partition)
            for names in within:
                rows = rows[self.named(names)[rows]]
            rows = rows[~self.named(exclude)[rows]]
            if constraint and (matches := features.matcher(constraint)):
                rows = rows[self.snapshot.nodes.features.map(matches)[rows]]
            return NodePool(self.nodes, rows, self.unavailable)

        cached = self.cached if constraint or exclude or within else self.shared
        return cached((NodePool, partition, constraint, exclude, within, self._maintained), select)

    def named(self, names: frozenset[str]) -> Mask:
        """Returns a mask of the named nodes. Viewers share only the masks of long lists."""
        cached = self.shared if len(names) > _MANY_NODES else self.cached
        return cached(names, lambda: self.snapshot.nodes.name.isin(names))

    def hides_nodes_of(self, partition: str) -> bool:
        """PrivateData hides nodes, and Slurm 22.05 leaves out cloud nodes that are powered down.

        Any other node that a partition lists is in state FUTURE, unless its record was unreadable.
        """
        cluster, listed = self.cluster, self.partitions[partition].node_names
        if not self.nodes or np.count_nonzero(self.named(listed)) == len(listed):
            return not self.nodes
        if cluster.version < "23.02" and "cloud" not in cluster.private_data:
            return True
        return self.cached(
            "unread nodes", cluster.sources.filter(name="nodes").exclude(warning="").exists
        )

    @cached_property
    def unavailable(self) -> Mask:
        """Marks the nodes that are out of service, other than until a known time."""
        is_out: Mask = self.snapshot.nodes.condition.map(node_table.is_out_of_service)
        is_out &= np.isnan(self.snapshot.nodes.resumes_s)
        for names in self._maintained:
            is_out &= ~self.named(names)
        return is_out

    @cached_property
    def _maintained(self) -> tuple[frozenset[str], ...]:
        """Returns the nodes of each maintenance that is in progress."""
        return tuple(
            one.node_names
            for name, one in self.reservations.items()
            if one.is_maintenance and _is_booked(self.occurrences[name], self.now)
        )

    @cached_property
    def occurrences(self) -> dict[str, list[Booking]]:
        """Returns the current and future times of each reservation."""
        return {name: _occurrences(one) for name, one in self.reservations.items()}

    def bookings_on(self, node: NodeInfo) -> list[Booking]:
        """Returns when a node is reserved. If the viewer cannot see why, that has no known end."""
        return self.cached(node, lambda: self._bookings_on(node))

    def _bookings_on(self, node: NodeInfo) -> list[Booking]:
        found = list[Booking]()
        for name, one in self.reservations.items():
            if cores := one.cores_on.get(node.name):
                cpus = cores * node.hardware.threads_per_core - self.reserved_cpus_held(node, name)
                part = Capacity(max(0, cpus), 0, 0)
                inside = self.timeline.held(node, self._jobs_in(name))
                found += (replace(b, part=part, inside=inside) for b in self.occurrences[name])
            elif node.name in one.node_names:
                found += self.occurrences[name]
        state = node.state
        is_set_aside = state.is_set_aside and "BLOCKED" not in state.flags  # see `attempts`
        if not math.isnan(resumes := self.snapshot.nodes.resumes_s.item(node.row)):
            found.append(Booking(0, max(resumes, self.now + 1)))
        elif node_table.is_away(state) or (is_set_aside and not _is_booked(found, self.now)):
            found.append(Booking(0, UNKNOWN))
        return found

    def reserved_cpus_held(self, node: NodeInfo, reservation: str, at: float = 0) -> int:
        return self.timeline.cpus_held(node, at, self._jobs_in(reservation))

    def _jobs_in(self, reservation: str) -> Mask:
        column = self.snapshot.jobs.reservation
        return self.cached(("jobs in", reservation), lambda: column.isin([reservation]))

    def partition_cpus_held(self, node: NodeInfo, partition: str, at: float) -> int:
        def select() -> Mask:
            return self.snapshot.jobs.partition.map(lambda names: names.split(",")[0] == partition)

        return self.timeline.cpus_held(node, at, self.cached(("jobs of", partition), select))

    def submitter(self, user: str) -> Submitter:
        if user not in self._submitters:
            groups = (name for name, users in self.cluster.group_members.items() if user in users)
            identity = replace(self.access.identity, user=user, groups=tuple(groups))
            access = self.access.for_user(identity, default_first(self._associations(user)))
            self._submitters[user] = Submitter(access, Limits(access), bool(access.associations))
        return self._submitters[user]

    def _associations(self, user: str) -> list[Association]:
        """Returns a user's associations. After the first few users, everyone's are read at once."""
        if len(self._submitters) < _USERS_READ_SINGLY:
            return list(self._visible_associations.filter(user=user))
        return self.cached(Association, lambda: _by_user(self._visible_associations))[user]

    @cached_property
    def _visible_associations(self) -> QuerySet[Association]:
        return visibility.visible_associations(self.access).order_by()


def _occurrences(reservation: Reservation) -> list[Booking]:
    if "TIME_FLOAT" in reservation.flags:  # it never comes, and so it is never over
        return [Booking(reservation.starts_at.timestamp(), UNKNOWN, reservation)]
    found: list[Booking] = []
    for start, end in reservation.occurrences(timezone.now() + timedelta(days=730)):
        if len(found) == _MAX_OCCURRENCES:  # a job that has found no gap by then never will
            return [*found, Booking(start.timestamp(), UNKNOWN, reservation)]
        found.append(Booking(start.timestamp(), end.timestamp(), reservation))
    return found


def _is_booked(bookings: Sequence[Booking], at: float) -> bool:
    return any(booking.overlaps(at, 1) for booking in bookings)


def _by_user(associations: Iterable[Association]) -> dict[str, list[Association]]:
    found = defaultdict(list)
    for one in associations:
        found[one.user].append(one)
    return found
