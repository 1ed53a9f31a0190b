"""This module names the classes of capacity and the resources that they divide."""

from functools import cached_property

from django.db import models

from queues import units
from queues.models import Cluster


class Status(models.TextChoices):
    """Each GPU, CPU and MiB of memory has exactly one status, or class, for a given viewer."""

    MINE = "mine", "Mine"
    OTHERS = "others", "Others’"
    SUSPENDED = "suspended", "Suspended"
    SHARED = "shared", "Shared"
    USABLE = "usable", "Usable now"
    STRANDED = "stranded", "Stranded"
    PLANNED = "planned", "Planned"
    RESERVED = "reserved", "Reserved"
    POWERED_DOWN = "powered_down", "Powered down"
    DRAINING = "draining", "Draining"
    DOWN = "down", "Down"
    # These two occur only in the past.
    UNHELD = "unheld", "Idle"
    UNKNOWN = "unknown", "Not known"

    @property
    def meaning(self) -> str:
        return _HELP_TEXTS[self]

    @property
    def past_label(self) -> str:
        return str(self.label).removesuffix(" now")

    @property
    def is_busy(self) -> bool:
        return self in BUSY

    @cached_property
    def code(self) -> int:
        """Returns the number that stands for this status in arrays: its index in STATUSES."""
        return STATUSES.index(self)


STATUSES = tuple(Status)
_HELP_TEXTS = {
    Status.MINE: "Held by a job of mine",
    Status.OTHERS: "Held by someone else’s job",
    Status.SUSPENDED: "Held by a job that is suspended",
    Status.SHARED: "Lent to jobs in shards or by MPS, so not to be had whole",
    Status.USABLE: "Idle, on a node that I may use and that has CPUs and memory left",
    Status.STRANDED: "Idle, but its node has no CPU or no memory left",
    Status.PLANNED: "Idle, but kept for a pending job",
    Status.RESERVED: "Idle, in a reservation or a partition that is closed to me",
    Status.POWERED_DOWN: "On a node that Slurm starts when a job needs it",
    Status.DRAINING: "Idle, on a node that takes no new jobs",
    Status.DOWN: "On a node that is down or does not respond",
    Status.UNHELD: "No job held it. Whether a job could have used it is not known",
    Status.UNKNOWN: "A job may have held it",
}


class Resource(models.TextChoices):
    GPU = "gpu", "GPU"
    CPU = "cpu", "CPU"
    MEMORY = "memory", "Memory"

    @classmethod
    def allotted_on(cls, cluster: Cluster) -> list["Resource"]:
        """Slurm can leave memory to whoever takes it, and then reports none in use."""
        return [one for one in cls if one != cls.MEMORY or cluster.allots_memory]

    def figure(self, amount: float) -> str:
        return units.size(amount) if self == Resource.MEMORY else f"{amount:,.0f}"

    def words(self, amount: float) -> str:
        if self == Resource.MEMORY:
            return self.figure(amount)
        return f"{self.figure(amount)} {self.label}{'' if amount == 1 else 's'}"


UNTYPED = "GPU"  # This stands in for the model of a GPU that has none in Slurm.
BUSY = frozenset({Status.MINE, Status.OTHERS, Status.SUSPENDED, Status.SHARED})
OUT_OF_SERVICE = frozenset({Status.DRAINING, Status.DOWN})
OF_THE_PAST = frozenset({Status.UNHELD, Status.UNKNOWN})
