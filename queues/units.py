"""This module reads and writes counts, sizes and durations for people, without Django."""

import math
import re
from fractions import Fraction

_NUMBER = r"([0-9]{1,12}(?:\.[0-9]*)?|\.[0-9]+)"
_MIB = {"k": 1 / 1024, "m": 1, "g": 1024, "t": 1024**2}
_BYTES = re.compile(r"([0-9]{1,18}(?:\.[0-9]{1,99})?) ?([kmgt]?)(?:i?b|bytes?)?", re.I)
_BYTE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")
_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 7 * 86400),
    **dict.fromkeys(("mo", "month", "months"), 30 * 86400),
    **dict.fromkeys(("y", "yr", "yrs", "year", "years"), 365 * 86400),
}
_PART = re.compile(rf"{_NUMBER} ?([a-z]+)[ ,]*")
_CLOCK = re.compile(r"(?:([0-9]{1,5})-)?([0-9]{1,5})(?::([0-5]?[0-9]))?(?::([0-5]?[0-9]))?")


def _tidy(text: str) -> str:
    if len(text) > 100:
        raise ValueError("That is longer than 100 characters.")
    text = " ".join(text.lower().split())
    if re.search(r"[0-9],[0-9]{3}(?![0-9])", text):
        raise ValueError(f"The comma in “{text}” could mark thousands or decimals. Leave it out.")
    return re.sub(r"(?<=[0-9]),(?=[0-9])", ".", text)


def read_size_mib(text: str) -> int:
    """Reads `64 GB`, `64g` and `1.5GiB`. As in Slurm, every unit is a power of 1024."""
    text = _tidy(text)
    if re.fullmatch(_NUMBER, text):
        raise ValueError(f"Add a unit: {text} MB or {text} GB?")
    match = re.fullmatch(rf"{_NUMBER} ?([kmgt])(?:i?b)?", text)
    if not match:
        raise ValueError(f"“{text}” is not a size. Write it like 512 MB or 64 GB.")
    return math.ceil(float(match[1]) * _MIB[match[2]])


def read_bytes(text: str) -> int:
    """Reads `8`, `4 KB` and `1G` exactly. A bare number is bytes."""
    found = _BYTES.fullmatch(text)
    if not found:
        raise ValueError(f"“{text[:40]}” is not a size. Write it like 8, 4 KB or 1G.")
    return math.ceil(Fraction(found[1]) * (1 << 10 * " kmgt".index(found[2].lower() or " ")))


def read_duration_s(text: str) -> int:
    """Reads `2h30m`, `1.5 hours`, and Slurm's `90` (minutes), `02:30:00` and `1-12`."""
    text = _tidy(text)
    if match := _CLOCK.fullmatch(text):
        days, first, second, third = (int(part) if part else None for part in match.groups())
        if days is None and second is None:
            return (first or 0) * 60
        if days is None and third is None:
            raise ValueError(
                f"{text} could be hours and minutes, or minutes and seconds. "
                f"Write {first}h{second}m or {first}m{second}s."
            )
        return (days or 0) * 86400 + (first or 0) * 3600 + (second or 0) * 60 + (third or 0)
    spelled = re.sub(r"(?<=h) ?([0-9]+)$", r"\1m", text)  # 2h30
    parts = _PART.findall(spelled)
    if not parts or _PART.sub("", spelled) or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError(f"“{text}” is not a duration. Write it like 30m, 2h30m or 1-12:00:00.")
    return math.ceil(round(sum(float(number) * _SECONDS[unit] for number, unit in parts), 6))


def counted(count: float, thing: str) -> str:
    return f"{count:,.0f} {thing}{'' if count == 1 else 's'}"


def size(mib: float) -> str:
    for unit, factor in (("PiB", 1024**3), ("TiB", 1024**2), ("GiB", 1024)):
        if mib >= factor:
            amount = mib / factor
            return f"{amount:.0f} {unit}" if amount >= 10 else f"{round(amount, 1):g} {unit}"
    return f"{mib:.0f} MiB"


def exact_bytes(count: int) -> str:
    """Writes a size in the largest unit that divides it."""
    power = max(n for n in range(len(_BYTE_UNITS)) if not n or (count and count % 1024**n == 0))
    return f"{count // 1024**power} {_BYTE_UNITS[power]}"


def short_bytes(count: float) -> str:
    """Writes a size exactly if that is short enough for an axis, and otherwise rounds it."""
    exact = exact_bytes(int(count))
    power = min(4, max(0, int(count).bit_length() - 1) // 10)
    return exact if len(exact) <= 7 else f"{count / 1024**power:.3g} {_BYTE_UNITS[power]}"


def figure(value: float) -> str:
    """Writes a measured value with at least three significant digits."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def with_unit(value: float, unit: str) -> str:
    return f"{figure(value)} {unit}".strip()


def hours(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 10 else f"{round(amount, 1):g}"


def duration(seconds: float) -> str:
    """Writes the two largest units, such as `2 d 3 h`, and no seconds from ten minutes on."""
    if 0 < seconds < 1:
        return "under 1 s"
    whole = max(0, int(seconds))
    smallest_unit = 3600 if whole >= 86400 else 60 if whole >= 600 else 1
    return exact_duration(whole - whole % smallest_unit)


def exact_duration(seconds: int) -> str:
    parts = (seconds // 86400, "d"), (seconds // 3600 % 24, "h"), (seconds // 60 % 60, "min")
    return " ".join(f"{n} {unit}" for n, unit in (*parts, (seconds % 60, "s")) if n) or "0 s"
