"""This module names the classes of capacity and the resources that they divide."""

from functools import cached_property

from django.db import models

from queues import units
from queues.models import Cluster


class Use(models.TextChoices):
    """Each GPU, CPU and MiB of memory is in exactly one of these classes for a given viewer."""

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
        """Returns the number that stands for this class in arrays, which is its index in USES."""
        return USES.index(self)


USES = tuple(Use)
_HELP_TEXTS = {
    Use.MINE: "Held by a job of mine",
    Use.OTHERS: "Held by someone else’s job",
    Use.SUSPENDED: "Held by a job that is suspended",
    Use.SHARED: "Lent to jobs in shards or by MPS, so not to be had whole",
    Use.USABLE: "Idle, on a node that I may use and that has CPUs and memory left",
    Use.STRANDED: "Idle, but its node has no CPU or no memory left",
    Use.PLANNED: "Idle, but kept for a pending job",
    Use.RESERVED: "Idle, in a reservation or a partition that is closed to me",
    Use.POWERED_DOWN: "On a node that Slurm starts when a job needs it",
    Use.DRAINING: "Idle, on a node that takes no new jobs",
    Use.DOWN: "On a node that is down or does not respond",
    Use.UNHELD: "No job held it. Whether a job could have used it is not known",
    Use.UNKNOWN: "A job may have held it",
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
BUSY = frozenset({Use.MINE, Use.OTHERS, Use.SUSPENDED, Use.SHARED})
OUT_OF_SERVICE = frozenset({Use.DRAINING, Use.DOWN})
OF_THE_PAST = frozenset({Use.UNHELD, Use.UNKNOWN})
