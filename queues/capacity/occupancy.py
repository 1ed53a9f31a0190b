"""An Occupancy is a selection of a snapshot's nodes as one viewer sees them. Pages start here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from queues.access import visibility
from queues.access.permissions import Access
from queues.capacity.classes import OUT_OF_SERVICE, STATUSES, Resource, Status
from queues.capacity.idle import IdleCapacity, Rules, is_closed
from queues.capacity.segments import Segments, divide
from queues.models import Partition
from queues.snapshot.columns import Categorical, Ints, Mask, rows_with
from queues.snapshot.tables import Snapshot, Unknown
from queues.snapshot.usage import MeasuredUsage


@dataclass(frozen=True, eq=False)
class Occupancy:
    """An occupancy's masks and arrays cover all nodes of the snapshot, selected or not."""

    access: Access
    snapshot: Snapshot  # It holds only what the viewer may see.
    idle: IdleCapacity
    user: str  # This user's jobs are in the class "mine".
    is_selected: Mask

    @classmethod
    def of(cls, access: Access) -> "Occupancy":
        """Selects every node that the viewer may see."""
        snapshot, rules = visibility.visible_snapshot(access), Rules.of(access, access.now)
        idle = snapshot.cached(rules, lambda: IdleCapacity.of(snapshot, rules))
        return cls(access, snapshot, idle, access.identity.user, np.ones(len(snapshot.nodes), bool))

    def where(self, is_wanted: Mask) -> "Occupancy":
        return replace(self, is_selected=self.is_selected & is_wanted)

    def at(self, rows: Ints | Sequence[int]) -> "Occupancy":
        is_wanted = np.zeros_like(self.is_selected)
        is_wanted[rows] = True
        return self.where(is_wanted)

    def named(self, names: Iterable[str]) -> "Occupancy":
        return self.where(self.snapshot.nodes.name.isin(names))

    def through(self, partition: Partition) -> "Occupancy":
        """Selects the partition's nodes, for a job sent to it. Other partitions do not count."""
        members = self.where(self.partitions.map(lambda names: partition.name in names))
        if partition.is_up and not is_closed(partition, self.access):
            return members
        closed = Status.RESERVED if partition.is_up else Status.DRAINING
        status = np.where(self.is_out_of_service, self.idle.status, closed.code)
        return replace(
            members, idle=replace(self.idle, status=status, cpus_reserved=np.zeros_like(status))
        )

    @cached_property
    def rows(self) -> Ints:
        return np.flatnonzero(self.is_selected)

    @cached_property
    def partitions(self) -> Categorical[tuple[str, ...]]:
        """Returns each node's partitions, leaving out any that the viewer may not see."""
        partitions = self.snapshot.nodes.partitions
        if self.access.identity.sees_all:
            return partitions
        visible = {one.name for one in visibility.visible_partitions(self.access)}
        return partitions.recode(lambda names: tuple(name for name in names if name in visible))

    @cached_property
    def usage(self) -> MeasuredUsage:
        return visibility.visible_usage(self.access, self.snapshot)

    @cached_property
    def held_idle(self) -> Ints:
        """Returns how many GPUs of each node a job holds and leaves idle."""
        nodes = self.snapshot.gpus.node[self.usage.gpu_is_idle]
        return np.bincount(nodes, minlength=len(self.is_selected))

    @cached_property
    def is_out_of_service(self) -> Mask:
        return np.array([status in OUT_OF_SERVICE for status in STATUSES])[self.idle.status]

    @cached_property
    def is_available(self) -> Mask:
        """Marks the nodes that are in service and not set aside for others, even if busy."""
        is_set_aside = self.snapshot.nodes.condition.map(lambda state: state.is_set_aside)
        is_reserved: Mask = is_set_aside & (self.idle.status == Status.RESERVED.code)
        return ~self.is_out_of_service & ~is_reserved

    @property
    def is_idle(self) -> Mask:
        nodes = self.snapshot.nodes
        is_empty = (nodes.cpus_allocated == 0) & ~nodes.lack(Unknown.CPU)
        is_idle: Mask = nodes.state.isin(["IDLE"]) & (is_empty | (nodes.unknown == 0))
        return self.is_available & is_idle

    def has_job(self, jobs: Mask) -> Mask:
        """Marks the nodes on which one of these jobs is placed."""
        placements = self.snapshot.placements
        has_job = np.zeros_like(self.is_selected)
        has_job[placements.node[jobs.take(placements.job)]] = True
        return has_job

    @cached_property
    def for_anyone(self) -> "Occupancy":
        """Returns the same selection with no job as "mine", which viewers can share.

        It differs from a viewer's own only in that it counts their jobs as others'.
        """
        return replace(self, user="")

    @cached_property
    def with_own_jobs(self) -> "Occupancy":
        """Selects the nodes on which the viewer has a job."""
        users = self.snapshot.jobs.user
        return self.where(self.has_job(users.codes == users.code(self.user)))

    def segments(self, resource: Resource, *, with_jobs: bool = True) -> Segments:
        """Divides the selected nodes into segments.

        Without `with_jobs` it is several times faster, and each class still has the right amount.
        """
        nodes = self.rows if with_jobs else self._classifying
        placements = rows_with(self.snapshot.placements.node, nodes)
        return divide(self.snapshot, resource, self.idle, self.user, self.rows, placements)

    def amounts(self, resource: Resource) -> Ints:
        """Returns a table with a row for each class and a column for each node."""
        segments, shape = (
            self.segments(resource, with_jobs=False),
            (len(STATUSES), len(self.idle.status)),
        )
        amounts = np.zeros(shape, np.int64)
        np.add.at(amounts.reshape(-1), segments.status * shape[1] + segments.node, segments.amount)
        return amounts

    def own_amounts(self, resource: Resource) -> Ints:
        """Returns how much of each node is in the class "mine"."""
        segments = self.with_own_jobs.segments(resource)
        mine = segments.amount * (segments.status == Status.MINE.code)
        return np.bincount(segments.node, mine, len(self.is_selected)).astype(np.int64)

    @cached_property
    def _classifying(self) -> Ints:
        """Returns the nodes where not everything busy is simply others'."""
        jobs = self.snapshot.jobs
        is_mine = jobs.user.codes == jobs.user.code(self.user)
        is_suspended = jobs.state.codes == jobs.state.code("SUSPENDED")
        return self.where(self.has_job(is_mine | is_suspended)).rows
