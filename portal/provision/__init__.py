"""Turns Debian and Ubuntu machines into a Slurm cluster. No Django.

`survey` reads the hosts, `plan` is a pure function of what it found, and `apply` carries that out.
"""

from collections.abc import Callable
from dataclasses import dataclass

Say = Callable[[str], None]


class ProvisionError(Exception):
    """Each argument is one problem, and says what to do about it."""


@dataclass(frozen=True, slots=True)
class Wishes:
    name: str | None = None
    accounting: bool = False
    containers: bool = False
    forget: tuple[str, ...] = ()
