"""This module defines a rule, which says what one kind of message in a log means."""

import re
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property

from queues.failures.causes import CauseType


class Priority(IntEnum):
    """A failure with a lower value explains those with higher ones."""

    NODE_LOST = auto()
    ENDED_BY_SLURM = auto()
    KILLED_FOR_MEMORY = auto()
    OWN_ERROR = auto()
    PEER_LOST = auto()  # what the other ranks report when one has died
    HINT = auto()  # it names a cause only if nothing else does
    SYMPTOM = auto()  # it passes on an error that the log should show before it
    VAGUE = auto()  # it shows that something failed, but not what
    CANCELLED = auto()


@dataclass(frozen=True, eq=False)
class Rule:
    type: CauseType | None
    # One of these texts, separated by " | ", must be in the line, in upper or lower case.
    # Plain text is many times faster to look for than a pattern.
    texts: str
    summary: str = ""  # {} stands for what `detail` captures; without that, the type's is used
    detail: str = ""
    advice: str = ""
    when: str = ""  # a pattern that the line must match
    unless: str = ""  # a pattern that it must not
    near: str = ""  # a pattern that it or the lines around it must match
    priority: Priority = Priority.OWN_ERROR
    survivable: bool = False  # programs print it and carry on
    never_fatal: bool = False  # scripts carry on, although it looks like an exception
    in_warnings: bool = False  # it counts even in a line that is marked as a warning
    node: str = ""  # a pattern that captures the faulty node
    more_memory_helps: bool = True

    @cached_property
    def needles(self) -> tuple[str, ...]:
        return tuple(self.texts.lower().split(" | "))

    def accepts(self, line: str) -> bool:
        when, unless = self._patterns
        return bool(when.search(line)) and not unless.search(line)

    @cached_property
    def _patterns(self) -> tuple[re.Pattern[str], re.Pattern[str]]:
        return re.compile(self.when), re.compile(self.unless or r"\A(?!)")
