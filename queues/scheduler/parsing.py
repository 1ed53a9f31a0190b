"""This module parses the numbers, sizes, durations and lists that Slurm prints and people type.

Each function raises ValueError on nonsense, and each result fits its column in the database.
"""

import re

from queues.scheduler.records import UNLIMITED

MAX_INDICES = 4_000_001  # the largest MaxArraySize
# Slurm's own "no value", or a counter that has run below zero, is far above this.
MAX_WHOLE = 2**50  # leaves room for sums
_MIB = {"K": 1 / 1024, "": 1, "M": 1, "G": 1024, "T": 1024**2, "P": 1024**3}
# Old releases append n or c (per node, per CPU); sinfo appends + to the least of a group.
_MEMORY = re.compile(r"([0-9]+(?:\.[0-9]+)?)([KMGTP?]?)[nc]?\+?", re.IGNORECASE | re.ASCII)
_DURATION = re.compile(r"(?:([0-9]{1,20})-)?([0-9]{1,20}(?::[0-9]{1,20}){0,2})(\.[0-9]+)?")
_INDICES = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10})(?::([1-9][0-9]{0,9}))?)?")
_NO_DURATION = frozenset({"", "NONE", "NOT_SET", "INVALID", "PARTITION_LIMIT", "UNKNOWN"})
_ABSENT = frozenset({"", "(null)", "N/A", "n/a", "None assigned"})


def present(text: str) -> str:
    """Returns the text, or "" if it is one of Slurm's ways to say that there is no value."""
    return "" if text in _ABSENT else text


def names(text: str) -> tuple[str, ...]:
    return tuple(name for name in present(text).split(",") if name)


def whole(text: str | int, most: int = MAX_WHOLE) -> int:
    if abs(number := int(text)) > most:
        raise ValueError(f"{text!s:.40} is too large")
    return number


def plausible(amount: float) -> float | None:
    """Returns None for NaN, and for an amount larger than any cluster has."""
    return amount if abs(amount) <= MAX_WHOLE else None


def memory_mib(text: str) -> float | None:
    if not present(text.strip()):
        return None
    match = _MEMORY.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not an amount of memory")
    if match[2] == "?":  # Slurm did not know the unit either
        return None
    return plausible(float(match[1]) * _MIB[match[2].upper()])


def duration_s(text: str) -> float | None:
    """Reads M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
    word = present(text.strip()).upper()
    if word in _NO_DURATION:
        return None
    if word in ("UNLIMITED", "INFINITE", "-1"):
        return UNLIMITED
    match = _DURATION.fullmatch(word)
    if not match or (match[3] and ":" not in match[2]):
        raise ValueError(f"{text!r} is not a duration")
    days, fields = match[1], [int(field) for field in match[2].split(":")]
    units = (3600, 60, 1) if days or len(fields) == 3 else (60, 1)
    seconds = int(days or 0) * 86400 + sum(a * b for a, b in zip(fields, units, strict=False))
    return plausible(seconds + float(match[3]) if match[3] else seconds)


def index_ranges(text: str) -> list[range]:
    """Reads `0,2-5` and `0-20:4`."""
    ranges = []
    for entry in present(text).split(",") if present(text) else ():
        match = _INDICES.fullmatch(entry)
        if not match or not int(match[1]) <= int(match[2] or match[1]) <= MAX_INDICES:
            raise ValueError(f"{entry!r} is not a range of indices")
        ranges.append(range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)))
    if sum(map(len, ranges)) > MAX_INDICES:
        raise ValueError(f"there are more than {MAX_INDICES:,} indices")
    return ranges
