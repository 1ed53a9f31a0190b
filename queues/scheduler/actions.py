"""This module names the actions that a backend can take on jobs, nodes and reservations."""

from enum import StrEnum
from typing import Final


class ActionType(StrEnum):
    CANCEL = "cancel"
    HOLD = "hold"  # with the reason ADMIN_HOLD, the job's owner cannot release it
    RELEASE = "release"
    REQUEUE = "requeue"
    CHANGE = "change"  # the reason is scontrol's settings, such as Nice=5, joined by shlex
    SIGNAL = "signal"  # the reason is a signal, and steps, batch or full: "USR1 batch"
    DRAIN = "drain"
    RESUME = "resume"
    # The reason of these three is scontrol's settings, and their target is a reservation's name.
    RESERVE = "reserve"
    RESCHEDULE = "reschedule"
    UNRESERVE = "unreserve"


JOB_VERBS = (ActionType.CANCEL, ActionType.HOLD, ActionType.RELEASE, ActionType.REQUEUE)
NODE_VERBS = (ActionType.DRAIN, ActionType.RESUME)
RESERVATION_VERBS = (ActionType.RESERVE, ActionType.RESCHEDULE, ActionType.UNRESERVE)
ADMIN_HOLD: Final = "by an admin"
