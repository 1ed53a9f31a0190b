"""Accounting keeps these records of nodes, reservations and the cluster's size over time."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from queues.scheduler.states import NodeState


class EventType(StrEnum):
    NODE = "node"  # a node was down, drained or powered down, and had no job
    CLUSTER = "cluster"  # the cluster consisted of these nodes
    RESERVATION = "reservation"


@dataclass(frozen=True, slots=True, kw_only=True)
class EventRecord:
    type: str  # a value of EventType
    started_at: datetime
    ended_at: datetime | None  # None while it lasts
    nodelist: str
    state: str = ""  # a node's base state
    flags: tuple[str, ...] = ()  # of the node's state, or of the reservation
    reason: str = ""  # or the reservation's name
    reason_user: str = ""
    tres: str = ""  # what the cluster had, or the reservation held

    @property
    def is_outage(self) -> bool:
        """Says whether its nodes were down, drained or in maintenance, and not merely asleep."""
        if self.type != EventType.NODE:
            return "MAINT" in self.flags
        condition = NodeState(self.state, self.flags)
        return self.state != "FUTURE" and (condition.is_down or condition.is_withdrawn)
