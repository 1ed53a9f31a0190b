"""This module parses the counters, limits, times and exit codes that Slurm prints."""

from datetime import UTC, datetime

from queues.scheduler.parsing import MAX_WHOLE, index_ranges, whole
from queues.scheduler.records import UNLIMITED
from queues.scheduler.usage import NodeLoadRecord

MAX_DEVICES = 65_536  # CPUs or GPUs of one node
MAX_SMALL = 2**31 - 1


def small(text: str | int) -> int:
    """Reads a number that must fit a column of 32 bits."""
    return whole(text, MAX_SMALL)


def counter(text: str, most: int = MAX_WHOLE) -> int | None:
    """Returns None for a counter that has run below zero and wrapped around."""
    return number if 0 <= (number := int(text)) <= most else None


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
    """Returns the exit code and the signal."""
    if not text:
        return None, None
    code, colon, signal = text.partition(":")
    if colon:
        return small(code), small(signal)
    return int(code) >> 8 & 0xFF, int(code) & 0x7F  # older releases print the raw wait status


def indices(text: str) -> tuple[int, ...]:
    """Reads the indices of a node's CPUs or GPUs."""
    if sum(map(len, spans := index_ranges(text))) > MAX_DEVICES:
        raise ValueError(f"there are more than {MAX_DEVICES:,} indices")
    return tuple(index for span in spans for index in span)


def counted_threads(cpus: int, cores: int, threads_per_core: int) -> int:
    """A site may count a node's cores as its CPUs, whatever threads they have."""
    return max(1, min(threads_per_core, cpus // max(1, cores)))


def is_count(text: str) -> bool:
    """Says whether the text is a number that fits 64 bits."""
    return text.isdecimal() and len(text) <= 18


def node_load(cpu_load: float | None, free_mib: float | None) -> NodeLoadRecord:
    """A node that has never answered has a load of 0 in newer releases, but no free memory."""
    if free_mib is None or not 0 <= free_mib <= MAX_SMALL:
        return NodeLoadRecord(None, None)
    is_told = cpu_load is not None and 0 <= cpu_load <= MAX_DEVICES
    return NodeLoadRecord(cpu_load if is_told else None, int(free_mib))
