"""This module reads single values in each API version's form. Nonsense raises ValueError."""

import math
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from queues.backends.slurm.values import numbers
from queues.scheduler import parsing
from queues.scheduler.parsing import names
from queues.scheduler.records import UNLIMITED

Json = Mapping[str, Any]

# Slurm's NO_VAL and INFINITE, which some versions let through, signed or not.
_UNSET = (-2, 2**32 - 2, 2**64 - 2)
_INFINITE = (-1, 2**32 - 1, 2**64 - 1)
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def at(item: object, *paths: str) -> Any:
    """Returns the value at the first of these dotted paths that has one."""
    for path in paths:
        value = item
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            return value
    return None


def text(item: object, *paths: str) -> str:
    return _text(at(item, *paths))


def name(item: object, *paths: str) -> str:
    if not (found := text(item, *paths)):
        raise KeyError(paths[0])
    return found


def _text(value: object) -> str:
    return _UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", value) if isinstance(value, str) else ""


def words(item: object, *paths: str) -> tuple[str, ...]:
    """Reads a list of strings, or one string with commas."""
    value = at(item, *paths)
    return (
        tuple(filter(None, map(_text, value))) if isinstance(value, list) else names(_text(value))
    )


def each(item: object, *paths: str) -> list[Any]:
    value = at(item, *paths)
    return value if isinstance(value, list) else []


def amount(item: object, *paths: str) -> float | None:
    """Returns a number, UNLIMITED, or None where Slurm has not set it."""
    value = at(item, *paths)
    if isinstance(value, dict):
        if value.get("infinite"):
            return UNLIMITED
        value = value.get("number") if value.get("set") else None
    if value in _INFINITE or value in (math.inf, "Infinity"):
        return UNLIMITED
    if not isinstance(value, int | float) or value in _UNSET:
        return None
    return value if 0 <= value <= parsing.MAX_WHOLE else None


def finite(item: object, *paths: str) -> float | None:
    return None if (found := amount(item, *paths)) == UNLIMITED else found


def count(item: object, *paths: str, most: int = parsing.MAX_WHOLE) -> int | None:
    found = finite(item, *paths)
    return None if found is None else parsing.whole(int(found), most)


def small(item: object, *paths: str) -> int | None:
    return count(item, *paths, most=numbers.MAX_SMALL)


def required_count(item: object, *paths: str, most: int = numbers.MAX_SMALL) -> int:
    """Raises KeyError if the number is not set, since zero would be a guess."""
    if (found := count(item, *paths, most=most)) is None:
        raise KeyError(paths[0])
    return found


def count_or_zero(item: object, *paths: str, most: int = numbers.MAX_SMALL) -> int:
    """Returns zero if Slurm marks the number as not set, and raises KeyError if it is absent."""
    if not any(_is_there(item, path) for path in paths):
        raise KeyError(paths[0])
    return count(item, *paths, most=most) or 0


def _is_there(item: object, path: str) -> bool:
    above, _, key = path.rpartition(".")
    holder = at(item, above) if above else item
    return isinstance(holder, dict) and key in holder


def limit(item: object, *paths: str) -> float | None:
    found = amount(item, *paths)
    return found if found is None or found == UNLIMITED else int(found)


def minutes_s(item: object, *paths: str) -> float | None:
    found = limit(item, *paths)
    return found and 60 * found


def moment(item: object, *paths: str) -> datetime | None:
    return numbers.timestamp(str(count(item, *paths) or 0))


def resources(item: object, *paths: str) -> dict[str, int]:
    """Reads accounting's list of TRES into amounts by their usual names."""
    found = (
        ("/".join(filter(None, (text(one, "type"), text(one, "name")))), count(one, "count"))
        for one in each(item, *paths)
    )
    return {resource: number for resource, number in found if resource and number is not None}
