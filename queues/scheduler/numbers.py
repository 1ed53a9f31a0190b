"""Counts, memory, durations, times and lists of indices. Each fits its column in the database."""

import re
from datetime import UTC, datetime

from queues.scheduler.records import UNLIMITED
from queues.scheduler.strings import present

MAX_INDICES = 4_000_001  # the largest MaxArraySize
MAX_DEVICES = 65_536  # CPUs or GPUs of one node
# Slurm's own "no value", or a counter that has run below zero, is far above either.
MAX_SMALL = 2**31 - 1
MAX_WHOLE = 2**50  # with room for sums

_MIB = {"K": 1 / 1024, "": 1, "M": 1, "G": 1024, "T": 1024**2, "P": 1024**3}
# Old releases append n or c (per node, per CPU); sinfo appends + to the least of a group.
_MEMORY = re.compile(r"([0-9]+(?:\.[0-9]+)?)([KMGTP?]?)[nc]?\+?", re.IGNORECASE | re.ASCII)
_DURATION = re.compile(r"(?:([0-9]{1,20})-)?([0-9]{1,20}(?::[0-9]{1,20}){0,2})(\.[0-9]+)?")
_INDICES = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10})(?::([1-9][0-9]{0,9}))?)?")
_NO_DURATION = frozenset({"", "NONE", "NOT_SET", "INVALID", "PARTITION_LIMIT", "UNKNOWN"})


def whole(text: str | int, most: int = MAX_WHOLE) -> int:
    if abs(number := int(text)) > most:
        raise ValueError(f"{text!s:.40} is too large")
    return number


def small(text: str | int) -> int:
    """For a column of 32 bits."""
    return whole(text, MAX_SMALL)


def counter(text: str, most: int = MAX_WHOLE) -> int | None:
    """Unknown, if it has run below zero and wrapped around."""
    return number if 0 <= (number := int(text)) <= most else None


def plausible(amount: float) -> float | None:
    """Unknown, if it is not a number or no cluster has so much."""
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


def limit(text: str) -> float:
    return UNLIMITED if text in ("UNLIMITED", "INFINITE") or int(text) > MAX_WHOLE else whole(text)


def timestamp(text: str) -> datetime | None:
    """Reads what Slurm prints under SLURM_TIME_FORMAT=%s."""
    if text in ("N/A", "Unknown", "None", "NONE", "", "0"):
        return None
    try:
        return datetime.fromtimestamp(int(text), UTC)
    except (OverflowError, OSError) as error:
        raise ValueError(f"{text!r} is not a time") from error


def exit_status(text: str) -> tuple[int | None, int | None]:
    """The exit code and the signal."""
    if not text:
        return None, None
    code, colon, signal = text.partition(":")
    if colon:
        return small(code), small(signal)
    return int(code) >> 8 & 0xFF, int(code) & 0x7F  # older releases print the raw wait status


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


def indices(text: str) -> tuple[int, ...]:
    """Of a node's CPUs or GPUs."""
    if sum(map(len, spans := index_ranges(text))) > MAX_DEVICES:
        raise ValueError(f"there are more than {MAX_DEVICES:,} indices")
    return tuple(index for span in spans for index in span)


def counted_threads(cpus: int, cores: int, threads_per_core: int) -> int:
    """A site may count a node's cores as its CPUs, whatever threads they have."""
    return max(1, min(threads_per_core, cpus // max(1, cores)))
