"""Whether one person could have what is idle on a node, and if not, the first obstacle."""

from collections.abc import Sequence
from datetime import datetime
from functools import cache

from django.utils import timezone

from queues import formatting
from queues.access import visibility
from queues.access.permissions import Access
from queues.capacity.classes import Use, Vacancy
from queues.models import Node, Placement, Reservation


class Rules:
    def __init__(self, access: Access, now: datetime) -> None:
        self._active = [one for one in access.reservations if one.is_active(now)]
        self._visible = visibility.visible_reservations(access)
        self._mine = {one.name for one in self._active if access.may_use(one)}
        self._closed = {one.name for one in access.partitions if not one.is_up}
        self._barred = {one.name for one in access.partitions if access.why_denied(one)}
        shown = {one.name for one in visibility.visible_partitions(access)}
        self._shown = None if access.identity.sees_all else frozenset(shown)
        self._words = cache(self._describe)
        # With the same key, every node looks the same.
        self.key = (
            tuple((one.digest, one in self._active, access.may_use(one)) for one in self._visible),
            tuple(one.digest for one in self._active),
            *map(frozenset, (self._mine, self._closed, self._barred)),
            self._shown,
            timezone.get_current_timezone_name(),
            timezone.localdate(now),
        )

    def partitions(self, node: Node) -> tuple[str, ...]:
        shown = self._shown
        return tuple(name for name in node.partitions if shown is None or name in shown)

    def vacancy(self, node: Node, placements: Sequence[Placement] = ()) -> Vacancy:
        condition = node.condition
        if condition.is_down:
            return Vacancy(Use.DOWN, node.reason or str(condition))
        if condition.is_withdrawn:
            return Vacancy(Use.DRAINING, node.reason or str(condition))
        partitions = set(node.partitions) - self._closed
        if not partitions:
            return Vacancy(Use.DRAINING, "it is in no partition that is up")
        covering = [
            one for one in self._active if condition.is_set_aside and node.name in one.node_names
        ]
        whole = self._foremost([one for one in covering if node.name not in one.cores_on])
        if (whole and whole.name not in self._mine) or (condition.is_set_aside and not covering):
            return Vacancy(Use.RESERVED, self._words(whole) or str(condition))
        if partitions <= self._barred:
            return Vacancy(Use.RESERVED, "its partitions are closed to you")
        reserved = self._cpus_reserved(node, covering, placements)
        if "POWERED_DOWN" in node.flags or condition.is_draining:
            return Vacancy(Use.POWERED_DOWN, "Slurm starts it when a job needs it", reserved)
        if node.cpus_free == reserved or not node.memory_free_mib:
            lacking = "CPU" if node.cpus_free == reserved else "memory"
            return Vacancy(Use.STRANDED, f"no {lacking} is left", reserved)
        if "PLANNED" in node.flags:
            return Vacancy(
                Use.PLANNED, "kept for a waiting job; a short one may still fit", reserved
            )
        return Vacancy(Use.USABLE, f"with --reservation={whole}" if whole else "", reserved)

    def is_open(self, node: Node) -> bool:
        """Whether they could use it but for its jobs and reservations."""
        return node.is_in_service and bool(set(node.partitions) - self._closed - self._barred)

    def _foremost(self, reservations: Sequence[Reservation]) -> Reservation | None:
        """Maintenance overrides the others; of those, one of mine is enough."""
        return max(
            reservations, key=lambda one: (one.is_maintenance, one.name in self._mine), default=None
        )

    def _describe(self, reservation: Reservation | None) -> str:
        if reservation is None or reservation not in self._visible:
            return ""
        holder = "for maintenance" if reservation.is_maintenance else f"by {reservation}"
        return f"{holder} until {formatting.clock(reservation.ends_at)}"

    def _cpus_reserved(
        self, node: Node, covering: Sequence[Reservation], placements: Sequence[Placement]
    ) -> int:
        idle = 0
        for one in covering:
            if one.name not in self._mine:
                inside = sum(held.cpus for held in placements if held.job.reservation == one.name)
                idle += max(0, one.cores_on.get(node.name, 0) * node.threads_per_core - inside)
        return min(idle, node.cpus_free)
