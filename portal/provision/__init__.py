"""This package turns Debian and Ubuntu machines into a Slurm cluster. It uses no Django.

`probing` reads the hosts, `plan` is a pure function of what it found, and `apply` carries that out.
"""

from collections.abc import Callable
from dataclasses import dataclass

Log = Callable[[str], None]


class ProvisionError(Exception):
    """Each argument is one problem, and says what to do about it."""


@dataclass(frozen=True, slots=True)
class Options:
    name: str | None = None
    accounting: bool = False
    containers: bool = False
    forget: tuple[str, ...] = ()
