"""This module parses the states of nodes and jobs as Slurm's commands and slurmrestd spell them."""

import re
from collections.abc import Sequence
from functools import lru_cache

from queues.scheduler.states import (
    DRAINING_FLAGS,
    SET_ASIDE_FLAGS,
    WAS_REQUEUED,
    WAS_RESIZED,
    NodeState,
)

# In accounting, these states mark a record whose job went on in a new record.
IN_ACCOUNTING = {"REQUEUED": WAS_REQUEUED, "RESIZING": WAS_RESIZED}

_SUFFIXES = {
    "*": "NOT_RESPONDING",
    "~": "POWERED_DOWN",
    "#": "POWERING_UP",
    "!": "POWER_DOWN",
    "%": "POWERING_DOWN",
    "$": "MAINTENANCE",
    "@": "REBOOT_REQUESTED",
    "^": "REBOOT_ISSUED",
    "-": "PLANNED",
    "+": "COMPLETING",
}
_FLAGS = {
    *DRAINING_FLAGS,
    *SET_ASIDE_FLAGS,
    *_SUFFIXES.values(),
    "INVALID_REG",
    "POWER_UP",
    "CLOUD",
}
# sinfo's words. Most of those for a flag hide the base state.
_WORDS = {
    word: meaning
    for words, meaning in {
        "ALLOC": ("ALLOCATED",),
        "MIX": ("MIXED",),
        "UNK": ("UNKNOWN",),
        "FUTR": ("FUTURE",),
        "ERR": ("ERROR",),
        "DRNG DRAINING DRAINED": ("DRAIN",),
        "FAILG FAILING": ("FAIL",),
        "MAINT": ("MAINTENANCE",),
        "COMP": ("COMPLETING",),
        "INVAL": ("INVALID_REG",),
        "BOOT REBOOT": ("REBOOT_REQUESTED",),
        "POW_DN": ("POWER_DOWN",),
        "POW_UP": ("POWER_UP",),
        "POWRING_DN": ("POWERING_DOWN",),
        "POWERED_DN": ("POWERED_DOWN",),
        "RESV RESERVED": ("IDLE", "RESERVED"),
        "PLND PLANNED": ("IDLE", "PLANNED"),
        "BLOCK BLOCKED": ("IDLE", "BLOCKED"),
        "NPC PERFCTRS": ("IDLE", "PERFCTRS"),
    }.items()
    for word in words.split()
}


@lru_cache(maxsize=1024)
def node_state(text: str) -> NodeState:
    """Reads scontrol's `IDLE+DRAIN` and sinfo's `drng*`."""
    text = text.strip().upper()
    first, *flags = re.findall(r"\w+", text) or ["UNKNOWN"]
    marks = [_SUFFIXES[mark] for mark in re.sub(r"\+?\w+", "", text) if mark in _SUFFIXES]
    if first in ("BOOT", "REBOOT") and "REBOOT_ISSUED" in marks:
        return node_state_of(marks)
    return node_state_of([*_WORDS.get(first, (first,)), *flags, *marks])


def node_state_of(words: Sequence[str]) -> NodeState:
    """Reads a list of the base state and flags, as in Slurm's JSON."""
    first, *rest = [word.upper() for word in words] or ["UNKNOWN"]
    flags = {"MAINTENANCE" if word == "MAINT" else word for word in rest}
    if first in _FLAGS:
        return NodeState(None, tuple(sorted({first, *flags})))
    return NodeState(first, tuple(sorted(flags)))
