"""One cluster as one person may see it, read once for many questions."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache, cached_property

from django.db.models import Q
from django.utils import timezone

from queues.access import visibility
from queues.access.permissions import Access
from queues.cache import Memo
from queues.forecast.answer import UNKNOWN
from queues.forecast.node_timeline import Booking, Capacity, NodeTable, NodeTimeline
from queues.forecast.pending_queue import COMPETING, PendingQueue
from queues.limits.precedence import Limits
from queues.models import Association, Job, Partition, Reservation
from queues.scheduler import states
from queues.snapshot.census import Census

_FEW_MEMBERS = 60
_TURNS = 64  # of a repeating reservation


@dataclass(frozen=True, slots=True, eq=False)
class Submitter:
    """The user whose job it is."""

    access: Access
    limits: Limits
    is_known: bool = True  # whether the viewer may see their accounts

    @property
    def user(self) -> str:
        return self.access.identity.user


class ClusterView:
    def __init__(self, access: Access, census: Census | None = None) -> None:
        self.access, self.cluster = access, access.cluster
        self.now = timezone.now().timestamp()
        self.jobs = visibility.jobs_on(access)
        self.queue = self.jobs.filter(Job.ACTIVE)
        self.viewer = Submitter(access, Limits(access))
        self.submitter, self.blocks_on = cache(self._submitter), cache(self._blocks_on)
        self.kinds_in, self.totals_in = cache(self._kinds_in), cache(self._totals_in)
        self.memo = Memo()  # what one question has worked out, for those that follow
        if census:
            self.census = census

    def close(self) -> None:
        """Its caches refer back to it, and would keep its nodes until a full garbage collection."""
        vars(self).clear()

    @cached_property
    def census(self) -> Census:
        return visibility.visible_census(self.access)

    @property
    def sees_all_jobs(self) -> bool:
        return "jobs" not in self.access.identity.private

    @cached_property
    def partitions(self) -> dict[str, Partition]:
        return {partition.name: partition for partition in self.access.partitions}

    @cached_property
    def line(self) -> PendingQueue:
        me = self.access.identity
        whose = (me.user, me.coordinates) if "jobs" in me.filtered else None
        return self.census.memo(
            (PendingQueue, self.cluster.live_revision, whose), lambda: PendingQueue(self.access)
        )

    @cached_property
    def knows_plans(self) -> bool:
        """Whether a node that is kept for a waiting job can be traced to it."""
        untraced = self.jobs.filter(Job.WAITING, shape__isnull=True, planned_nodes="")
        untraced = untraced.exclude(expected_start_at=None)
        return self.sees_all_jobs and not self.census.memo(
            ("untraced", self.cluster.live_revision), untraced.filter(COMPETING).exists
        )

    @cached_property
    def nodes(self) -> NodeTable:
        return NodeTable.of(self.census, self.now)

    @property
    def slots(self) -> dict[str, NodeTimeline]:
        return self.nodes.slots

    def slots_in(self, partition: str) -> list[NodeTimeline]:
        return self.nodes.slots_in(partition)

    @cached_property
    def gpu_models(self) -> list[str]:
        return sorted({g.type for slot, _ in self.kinds_in("") for g in slot.node.gpus if g.type})

    @cached_property
    def reservations(self) -> dict[str, Reservation]:
        shown = visibility.visible_reservations(self.access)
        return {one.name: one for one in shown if one.ends_at.timestamp() > self.now}

    @cached_property
    def turns(self) -> dict[str, list[Booking]]:
        """Of each reservation."""
        return {
            name: [Booking(start, end, one) for start, end in self._turns(one)]
            for name, one in self.reservations.items()
        }

    def _blocks_on(self, slot: NodeTimeline) -> list[Booking]:
        """One that is set aside for something that we may not see has no known end."""
        node, found = slot.node, list[Booking]()
        for name, one in self.reservations.items():
            if cores := one.cores_on.get(node.name):
                part = Capacity(max(0, cores * node.threads_per_core - slot.cpus_in(one)), 0, 0)
                found += (replace(block, part=part) for block in self.turns[name])
            elif node.name in one.node_names:
                found += self.turns[name]
        if slot.is_away or (slot.is_set_aside and not any(b.meets(self.now, 1) for b in found)):
            found.append(Booking(0, UNKNOWN))
        return found

    @cached_property
    def lost(self) -> frozenset[NodeTimeline]:
        """Out of service, other than for a maintenance that has an end."""
        return frozenset(
            slot
            for slot in self.nodes.out
            if not any(
                one.reservation and one.reservation.is_maintenance and one.meets(self.now, 1)
                for one in self.blocks_on(slot)
            )
        )

    def _turns(self, reservation: Reservation) -> list[tuple[float, float]]:
        turns: list[tuple[float, float]] = []
        for start, end in reservation.occurrences(timezone.now() + timedelta(days=730)):
            if len(turns) == _TURNS:  # a job that has found no gap by then never will
                return [*turns, (start.timestamp(), UNKNOWN)]
            turns.append((start.timestamp(), end.timestamp()))
        return turns

    def kind_of(self, slot: NodeTimeline) -> object:
        return slot.kind, slot in self.lost

    def _kinds_in(self, partition: str) -> list[tuple[NodeTimeline, int]]:
        """One node of each kind, and how many are like it. Blank is the whole cluster."""
        alike, counts = dict[object, NodeTimeline](), Counter[NodeTimeline]()
        for slot, count in self.nodes.kinds_in(partition):
            counts[alike.setdefault(self.kind_of(slot), slot)] += count
        return list(counts.items())

    def hides_nodes_of(self, partition: str) -> bool:
        """By PrivateData; Slurm 22.05 also leaves out cloud nodes that are powered down."""
        listed = self.partitions[partition].node_names
        return not self.slots or self.nodes.memo(
            ("hidden", listed), lambda: not self.slots.keys() >= listed
        )

    def _totals_in(self, partition: str) -> Counter[str]:
        """By resource."""
        totals: Counter[str] = Counter()
        for slot, count in self.kinds_in(partition):
            node = slot.node
            totals.update({"node": count, "cpu": count * node.cpus, "mem": count * node.memory_mib})
            for gpu in node.gpus:
                totals.update({"gres/gpu": count, f"gres/gpu:{gpu.type}": count})
        return totals

    def counted(self, sharing: Q, *, with_waiting: bool) -> list[Job]:
        """The jobs that share a limit."""
        jobs, running = self.queue.filter(sharing), self.census.jobs
        pks = sorted(jobs.filter(state__in=states.HOLDING).values_list("pk", flat=True))
        waiting = jobs.filter(state__in=states.WAITING) if with_waiting else ()
        return [*(running[pk] for pk in pks if pk in running), *waiting]

    def _associations(self, user: str) -> list[Association]:
        """The first few are read alone, and then everyone's at once."""
        visible = visibility.visible_associations(self.access)
        ordered = visible.order_by("-is_default", "account", "partition")
        if self.submitter.cache_info().currsize < _FEW_MEMBERS:
            return list(ordered.filter(user=user))
        return self.memo(Association, lambda: _by_user(ordered)).get(user, [])

    def _submitter(self, user: str) -> Submitter:
        me = self.access.identity
        if user == me.user:
            return self.viewer
        groups = tuple(name for name, users in self.cluster.group_members.items() if user in users)
        own = self._associations(user)
        access = self.access.for_user(replace(me, user=user, groups=groups), own)
        return Submitter(access, self.viewer.limits.for_user(access), bool(own))


def _by_user(associations: Iterable[Association]) -> dict[str, list[Association]]:
    found: dict[str, list[Association]] = {}
    for one in associations:
        found.setdefault(one.user, []).append(one)
    return found
