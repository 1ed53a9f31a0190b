"""This module checks that a regular expression which a user wrote is safe to compile."""

import math
import re

import regex

TIMEOUT_S = 3  # for one pattern on one text
_MAX_UNROLLED = 100_000
_REPEAT = re.compile(r"(\)?)(?:\{0*([0-9]{1,9})|\+)")
_RECURSION = re.compile(r"\(\?(?:R|[-+]?[0-9]|&|P[>&])")


def fault(pattern: str, *, needs_group: bool = False) -> str:
    """Returns what is wrong, as words that follow "The pattern", or "" if nothing is."""
    compact = re.sub(r"\s+|(?<!\\)\(\?#[^)]*\)", "", pattern)  # as (?x) would read it
    if _unrolled(compact) > _MAX_UNROLLED:
        return "repeats too much. Use * instead of large counts and nested repeats."
    if _RECURSION.search(re.sub(r"\\.", "", compact)):
        return "calls a group or itself. Write that part out."
    try:
        groups = regex.compile(pattern).groups
    except Exception as error:  # it has no one error for flags that clash, or nesting too deep
        return f"cannot be read: {error}."
    return "needs brackets around the number, like (\\S+)." if needs_group and not groups else ""


def _unrolled(pattern: str) -> int:
    """Returns an upper bound on the pattern's length once the library has written out repeats."""
    repeats = [(of_group, int(count or 1) + 1) for of_group, count in _REPEAT.findall(pattern)]
    longest = max((times for of_group, times in repeats if not of_group), default=1)
    return len(pattern) * longest * math.prod(times for of_group, times in repeats if of_group)
