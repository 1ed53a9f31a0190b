"""One cluster as one person may see it, read once for many questions."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache, cached_property
from typing import Any

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from queues import visibility
from queues.access import Access
from queues.allocations.precedence import Limits
from queues.answers.answer import UNKNOWN
from queues.answers.floor import Block, Room, Slot
from queues.models import Association, Job, Partition, Placement, Reservation
from queues.occupancy import natural_order
from queues.slurm.values import hostlist, states

_TURNS = 64  # of a repeating reservation
# With any other reason a job is not in the race for nodes, unless Slurm has planned for it anyway:
# it does so even for one that its partition bars.
COMPETING = Q(priority__gt=0) & (
    Q(reason__in=("", "Priority", "Resources", "SchedDefer"))
    | Q(reason__startswith="ReqNodeNotAvail")
    | Q(reason__startswith="Nodes required")
    | ~Q(planned_nodes="")
)


@dataclass(frozen=True, slots=True, eq=False)
class Member:
    """The user whose job it is."""

    access: Access
    limits: Limits
    is_known: bool = True  # whether the viewer may see their accounts

    @property
    def user(self) -> str:
        return self.access.identity.user


class Scene:
    def __init__(self, access: Access, jobs: QuerySet[Job]) -> None:
        """`jobs` are those that the viewer may see."""
        self.access, self.cluster = access, access.cluster
        self.now = timezone.now().timestamp()
        self.jobs = jobs.filter(cluster=self.cluster)
        self.queue = self.jobs.filter(left_queue_at=None)
        self.viewer = Member(access, Limits(access))
        self.member, self.slots_in = cache(self._member), cache(self._slots_in)
        self.counted, self.kinds_in = cache(self._counted), cache(self._kinds_in)
        self.totals_in, self.hides_nodes_of = cache(self._totals_in), cache(self._hides_nodes_of)
        self.worked_out: dict[object, Any] = {}  # by those who ask, for the cases that follow

    @property
    def sees_all_jobs(self) -> bool:
        by_slurm = settings.PERSONAL and "jobs" in self.cluster.private_data
        return not by_slurm and "jobs" not in self.access.identity.private

    @cached_property
    def partitions(self) -> dict[str, Partition]:
        return {partition.name: partition for partition in self.access.partitions}

    @cached_property
    def running(self) -> dict[int, Job]:
        return {job.pk: self._own(job) for job in self.queue.filter(state__in=states.HOLDING)}

    @cached_property
    def competing(self) -> list[Job]:
        """The highest priority first."""
        waiting = self.queue.filter(COMPETING, state="PENDING")
        return [self._own(job) for job in waiting.order_by("-priority", "submitted_at", "job_id")]

    @cached_property
    def knows_plans(self) -> bool:
        """Whether a node that is kept for a waiting job can be traced to it."""
        return self.sees_all_jobs and not any(
            job.expected_start_at and job.shape is None and not job.planned_nodes
            for job in self.competing
        )

    @cached_property
    def slots(self) -> dict[str, Slot]:
        on_node = defaultdict(list)
        held = Placement.objects.filter(job__cluster=self.cluster, job__state__in=states.HOLDING)
        for placement in held:
            if job := self.running.get(placement.job_id):
                placement.job = job
                on_node[placement.node].append(placement)
        nodes = sorted(visibility.visible_nodes(self.access), key=lambda n: natural_order(n.name))
        return {node.name: Slot(node, on_node[node.name], self.now) for node in nodes}

    @cached_property
    def gpu_models(self) -> list[str]:
        return sorted({g.type for slot in self.slots.values() for g in slot.node.gpus if g.type})

    @cached_property
    def reservations(self) -> dict[str, Reservation]:
        shown = visibility.visible_reservations(self.access)
        return {one.name: one for one in shown if one.ends_at.timestamp() > self.now}

    @cached_property
    def reserved(self) -> dict[str, list[Block]]:
        """By node. One that is set aside for something that we may not see has no known end."""
        found: dict[str, list[Block]] = defaultdict(list)
        for one in self.reservations.values():
            turns = self._turns(one)
            for name in one.node_names & self.slots.keys():
                cores, node = one.cores_on.get(name), self.slots[name].node
                idle = (cores or 0) * node.threads_per_core - self.slots[name].cpus_in(one)
                part = Room(max(0, idle), 0, 0) if cores else None
                found[name] += (Block(start, end, one, part=part) for start, end in turns)
        for name, slot in self.slots.items():
            is_explained = any(block.meets(self.now, 1) for block in found.get(name, ()))
            if slot.is_away or (slot.node.condition.is_set_aside and not is_explained):
                found[name].append(Block(0, UNKNOWN))
        return dict(found)

    def is_lost(self, slot: Slot) -> bool:
        """Out of service, other than for a maintenance that has an end."""
        blocks = self.reserved.get(slot.node.name, ()) if slot.is_out else ()
        return slot.is_out and not any(
            one.reservation and one.reservation.is_maintenance and one.meets(self.now, 1)
            for one in blocks
        )

    def _turns(self, reservation: Reservation) -> list[tuple[float, float]]:
        turns: list[tuple[float, float]] = []
        for start, end in reservation.occurrences(timezone.now() + timedelta(days=730)):
            if len(turns) == _TURNS:  # a job that has found no gap by then never will
                return [*turns, (start.timestamp(), UNKNOWN)]
            turns.append((start.timestamp(), end.timestamp()))
        return turns

    def _own(self, job: Job) -> Job:
        job.cluster = self.cluster
        return job

    def _slots_in(self, partition: str) -> list[Slot]:
        return [slot for slot in self.slots.values() if partition in slot.node.partitions]

    def kind_of(self, slot: Slot) -> object:
        node = slot.node
        sizes = node.cpus, node.threads_per_core, node.memory_mib
        return sizes, tuple(gpu.type for gpu in node.gpus), node.features, self.is_lost(slot)

    def _kinds_in(self, partition: str) -> list[tuple[Slot, int]]:
        """One node of each kind, and how many are like it."""
        alike: dict[object, Slot] = {}
        slots = self.slots_in(partition)
        return list(Counter(alike.setdefault(self.kind_of(one), one) for one in slots).items())

    def _hides_nodes_of(self, partition: str) -> bool:
        """By PrivateData; Slurm 22.05 also leaves out cloud nodes that are powered down."""
        listed = hostlist.expand(self.partitions[partition].nodelist)
        return not self.slots or any(name not in self.slots for name in listed)

    def _totals_in(self, partition: str) -> Counter[str]:
        """By resource. Blank is the whole cluster."""
        totals: Counter[str] = Counter()
        for slot in self.slots_in(partition) if partition else self.slots.values():
            node = slot.node
            totals.update({"node": 1, "cpu": node.cpus, "mem": node.memory_mib})
            totals.update(
                name for gpu in node.gpus for name in ("gres/gpu", f"gres/gpu:{gpu.type}")
            )
        return totals

    def _counted(self, sharing: Q) -> list[Job]:
        """The jobs in the queue that share a limit."""
        return [self._own(job) for job in self.queue.filter(sharing).exclude(state__in=Job.OVER)]

    @cached_property
    def _associations(self) -> dict[str, list[Association]]:
        found = defaultdict(list)
        visible = visibility.visible_associations(self.access).exclude(user="")
        for one in visible.order_by("-is_default", "account", "partition"):
            found[one.user].append(one)
        return found

    def _member(self, user: str) -> Member:
        me = self.access.identity
        if user == me.user:
            return self.viewer
        groups = tuple(name for name, users in self.cluster.group_members.items() if user in users)
        own = self._associations.get(user, [])
        access = self.access.of_another(replace(me, user=user, groups=groups), own)
        return Member(access, self.viewer.limits.of_another(access), bool(own))
