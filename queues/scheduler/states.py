"""This module groups the states of jobs and nodes by what they mean for resources."""

from dataclasses import dataclass

# Jobs that hold CPUs, memory and GPUs. A completing job has already given them back.
HOLDING = frozenset({"RUNNING", "CONFIGURING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING"})
WAITING = frozenset(
    {"PENDING", "EXPEDITING", "REQUEUED", "REQUEUE_FED"}
    | {"REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"}
)
FAILURES = frozenset(
    {"FAILED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL", "DEADLINE", "PREEMPTED"}
)
# Our names for a record that ended because its job went on in a new one.
WAS_REQUEUED, WAS_RESIZED = "WAS_REQUEUED", "WAS_RESIZED"
CONTINUED = frozenset({WAS_REQUEUED, WAS_RESIZED})
ENDED = FAILURES | CONTINUED | {"COMPLETED", "CANCELLED", "REVOKED"}
STOPPED_BECAUSE = {
    "CANCELLED": "The job was cancelled.",
    "TIMEOUT": "The job reached its time limit.",
    "DEADLINE": "The job could not finish before its deadline.",
    "OUT_OF_MEMORY": "The job used more memory than it was given.",
    "NODE_FAIL": "A node failed.",
    "BOOT_FAIL": "A node failed to boot.",
    "PREEMPTED": "Slurm preempted the job.",
    WAS_REQUEUED: "The job was requeued, and goes on as a new record.",
    WAS_RESIZED: "The job was resized, and goes on as a new record.",
}

_IN_SERVICE = frozenset({"IDLE", "MIXED", "ALLOCATED"})
DRAINING_FLAGS = frozenset({"DRAIN", "FAIL", "POWER_DOWN", "POWERING_DOWN"})
SET_ASIDE_FLAGS = frozenset({"MAINTENANCE", "RESERVED", "BLOCKED", "EXTERNAL"})


@dataclass(frozen=True, slots=True)
class NodeState:
    base: str | None
    flags: tuple[str, ...]

    @property
    def is_down(self) -> bool:
        # A node that is asleep or booting does not respond either, and that is no outage.
        flags = set(self.flags)
        silent = "NOT_RESPONDING" in flags and not flags & {"POWERING_UP", "POWERED_DOWN"}
        hides_its_base = self.base is None and bool(flags)
        if not hides_its_base and self.base not in _IN_SERVICE:
            return True
        return silent or bool(flags & {"INVALID_REG", "REBOOT_ISSUED"})

    @property
    def is_only_silent(self) -> bool:
        """Says whether the node merely has not answered yet, as after a resume, and is not DOWN."""
        others = tuple(flag for flag in self.flags if flag != "NOT_RESPONDING")
        return self.is_down and not NodeState(self.base, others).is_down

    @property
    def is_draining(self) -> bool:
        return not DRAINING_FLAGS.isdisjoint(self.flags)

    @property
    def is_withdrawn(self) -> bool:
        """Says whether the node was drained or failed on purpose, and not merely to save power."""
        return "DRAIN" in self.flags or "FAIL" in self.flags

    @property
    def is_set_aside(self) -> bool:
        return not SET_ASIDE_FLAGS.isdisjoint(self.flags)

    @property
    def schedulable(self) -> bool:
        """Says whether an ordinary job can be placed here once there is room."""
        return not (self.is_down or self.is_draining or self.is_set_aside)

    def __str__(self) -> str:
        return "+".join(filter(None, (self.base, *self.flags)))
