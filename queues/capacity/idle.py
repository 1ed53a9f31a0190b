"""This module decides whether a viewer can use what is idle on each node, and if not, why."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from queues import formatting
from queues.access.permissions import Access
from queues.capacity.classes import STATUSES, Status
from queues.models import Node, Partition, Reservation
from queues.snapshot.columns import Ints, Mask
from queues.snapshot.tables import Nodes, Snapshot, Unknown


@dataclass(frozen=True)
class Rules:
    """Viewers with equal rules may use the same nodes, so the rules serve as a cache key."""

    stopped_partitions: frozenset[str]
    denied_partitions: frozenset[str]
    reservations: tuple[Reservation, ...]  # The active ones. A later one overrides an earlier one.
    digests: tuple[int, ...]  # Model rows compare by id alone, so this tells their versions apart.
    usable_reservations: frozenset[Reservation]

    @classmethod
    def of(cls, access: Access, now: datetime) -> "Rules":
        """Returns the rules for this viewer.

        Where reservations overlap on a node, a maintenance wins, and otherwise one that the viewer
        may use.
        """
        active = [one for one in access.reservations if one.is_active(now)]
        usable = frozenset(() if access.is_onlooker else filter(access.may_use, active))
        ranked = sorted(active, key=lambda one: (one.is_maintenance, one in usable), reverse=True)
        return cls(
            frozenset(one.name for one in access.partitions if not one.is_up),
            frozenset(one.name for one in access.partitions if is_closed(one, access)),
            tuple(reversed(ranked)),
            tuple(one.digest for one in ranked),
            usable,
        )


def is_closed(partition: Partition, access: Access) -> bool:
    """To an onlooker no partition is closed, so that they see what is free for others."""
    return not access.is_onlooker and bool(access.why_denied(partition))


@dataclass(frozen=True, eq=False)
class IdleCapacity:
    """Each array has an entry for every node of a snapshot."""

    rules: Rules
    status: Ints  # This is the class of whatever is idle on the node.
    cpus_reserved: Ints  # These idle CPUs are in others' reservations of single cores.
    reservation: Ints  # This indexes the rules' reservation of the whole node, or is -1.
    is_reserved: Mask  # The whole node is set aside for others.
    is_open: Mask  # The viewer could use the node but for its jobs and reservations.

    @classmethod
    def of(cls, snapshot: Snapshot, rules: Rules) -> "IdleCapacity":
        nodes, states = snapshot.nodes, snapshot.nodes.condition
        is_set_aside = states.map(lambda state: state.is_set_aside)
        is_reserved, reservation = is_set_aside.copy(), np.full(len(nodes), -1)
        cpus_reserved = np.zeros(len(nodes), np.int64)
        for index, one in enumerate(rules.reservations if is_set_aside.any() else ()):
            is_covered = is_set_aside & nodes.name.isin(one.node_names)
            is_whole = is_covered & ~nodes.name.isin(one.cores_on)
            is_reserved[is_covered & (reservation < 0)] = False
            is_reserved[is_whole] = one not in rules.usable_reservations
            reservation[is_whole] = index
            if one.cores and one not in rules.usable_reservations:
                cpus_reserved += is_covered * _idle_cpus_in(one, snapshot)
        is_offered = _has_other_partition(nodes, rules.stopped_partitions)
        is_allowed = _has_other_partition(nodes, rules.stopped_partitions | rules.denied_partitions)
        is_untold = nodes.lack(Unknown.STATE)  # and neither are its partitions of that time
        is_offered, is_allowed = is_offered | is_untold, is_allowed | is_untold
        is_open = is_allowed & ~states.map(lambda state: state.is_down or state.is_withdrawn)
        cpus_reserved = np.minimum(cpus_reserved, nodes.cpus_free) * (is_open & ~is_reserved)
        status = classify(nodes, is_offered, is_reserved | ~is_allowed, cpus_reserved)
        status[is_untold & (status == Status.USABLE.code)] = Status.UNHELD.code
        return cls(rules, status, cpus_reserved, reservation, is_reserved, is_open)

    def explain(self, row: int, node: Node, visible: Sequence[Reservation]) -> str:
        """Says why the node's idle capacity is in its class, naming only a visible reservation."""
        index = self.reservation[row]
        reservation = self.rules.reservations[index] if index >= 0 else None
        match STATUSES[self.status[row]]:
            case Status.DOWN | Status.DRAINING if not node.is_in_service:
                return node.reason or str(node.condition)
            case Status.DRAINING:
                return "it is in no partition that is up"
            case Status.RESERVED if not self.is_reserved[row]:
                return "its partitions are closed to you"
            case Status.RESERVED if reservation and reservation in visible:
                holder = "for maintenance" if reservation.is_maintenance else f"by {reservation}"
                return f"{holder} until {formatting.clock(reservation.ends_at)}"
            case Status.RESERVED:
                return str(node.condition)
            case Status.POWERED_DOWN:
                return "Slurm starts it when a job needs it"
            case Status.STRANDED:
                lacking = "CPU" if node.cpus_free == self.cpus_reserved[row] else "memory"
                return f"no {lacking} is left"
            case Status.PLANNED:
                return "kept for a pending job; a short one may still fit"
        return f"with --reservation={reservation}" if reservation else ""


def classify(
    nodes: Nodes, is_offered: Mask, is_reserved: Mask, cpus_reserved: Ints | int = 0
) -> Ints:
    """Returns the class of what is idle on each node, which is the first obstacle that applies.

    A node is offered if one of its partitions is up.
    """
    states = nodes.condition
    obstacles = {
        Status.DOWN: states.map(lambda state: state.is_down),
        Status.DRAINING: states.map(lambda state: state.is_withdrawn) | ~is_offered,
        Status.RESERVED: is_reserved,
        Status.POWERED_DOWN: states.map(lambda one: "POWERED_DOWN" in one.flags or one.is_draining),
        Status.STRANDED: (nodes.cpus_free == cpus_reserved) | (nodes.memory_free_mib == 0),
        Status.PLANNED: states.map(lambda state: "PLANNED" in state.flags),
    }
    return np.select(
        [*obstacles.values()], [status.code for status in obstacles], Status.USABLE.code
    )


def _has_other_partition(nodes: Nodes, excluded: Collection[str]) -> Mask:
    return nodes.partitions.map(lambda names: any(name not in excluded for name in names))


def _idle_cpus_in(reservation: Reservation, snapshot: Snapshot) -> Ints:
    """Returns, for each node, how many CPUs of the reserved cores no job of the reservation has."""
    nodes, placements = snapshot.nodes, snapshot.placements
    cores = nodes.name.map(lambda name: reservation.cores_on.get(name, 0), np.int64)
    is_inside = snapshot.jobs.reservation.isin([reservation.name])[placements.job]
    used = np.bincount(placements.node, placements.cpus * is_inside, len(nodes))
    idle: Ints = cores * nodes.threads_per_core - used.astype(np.int64)
    return idle.clip(0)
