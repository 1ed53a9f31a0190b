"""This module reads, validates and writes a single value of a parameter."""

import functools
import re
from fractions import Fraction
from typing import Any

import regex

from launcher.core import patterns
from launcher.core.spec import NUMERIC, Parameter, Scalar
from queues import units

MAX_TEXT = 1000

_FLAGS = {
    **dict.fromkeys(("yes", "true", "on", "1"), True),
    **dict.fromkeys(("no", "false", "off", "0"), False),
}
_NUMBER = re.compile(r"[-+]?(?:[0-9]{1,18}(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]{1,2})?", re.I)


def read(parameter: Parameter, typed: Scalar) -> Any:
    text = str(typed).strip()
    # To Slurm a bare number is minutes, but not to whoever times something in seconds.
    if parameter.type == "duration" and text.isdecimal() and str(parameter.min).endswith("s"):
        raise ValueError(f"Add a unit: {text}s or {text}m?")
    return checked(parameter, parse(parameter, text))


@functools.lru_cache(1024)
def _end(parameter: Parameter, end: Scalar | None) -> Any:
    return None if end is None else parse(parameter, str(end))


def parse(parameter: Parameter, text: str) -> Any:
    """Converts text to the parameter's type, without checking its range."""
    match parameter.type:
        case "integer" | "number":
            return _number(text, whole=parameter.type == "integer")
        case "bytes":
            return units.read_bytes(text)
        case "size":
            return units.read_size_mib(text)
        case "duration":
            return units.read_duration_s(text)
        case "flag" if text.lower() in _FLAGS:
            return _FLAGS[text.lower()]
        case "flag":
            raise ValueError(f"“{text[:40]}” is neither yes nor no.")
    return text


def checked(parameter: Parameter, value: Any) -> Any:
    """Validates a value that was typed, computed or taken from a config."""
    if parameter.type in NUMERIC:
        return _in_range(parameter, value)
    if parameter.type == "flag":
        return value if isinstance(value, bool) else parse(parameter, str(value))
    if parameter.type == "choice":
        for choice in parameter.choices:
            if choice.lower() == str(value).lower():
                return choice
        raise ValueError(f"There is no “{value!s:.40}”. Choose {', '.join(parameter.choices)}.")
    text = one_line(str(value))
    if parameter.pattern and not _has_form(parameter.pattern, text):
        raise ValueError(f"“{text[:40]}” does not have the form that it needs. {parameter.help}")
    if parameter.type == "path" and text.startswith("-"):
        raise ValueError(f"“{text[:40]}” would pass for an option. Write it as ./{text[:40]}.")
    return text


def _has_form(pattern: str, text: str) -> bool:
    try:
        return bool(regex.fullmatch(pattern, text, timeout=patterns.TIMEOUT_S))
    except TimeoutError:
        return False


def plain(value: Any) -> Any:
    """Returns a derived value. Raises ValueError if it cannot be stored with a run."""
    if isinstance(value, str):
        return one_line(value)
    if value is None or (isinstance(value, int | float) and abs(value) < 1e100):
        return value
    raise ValueError("It is neither one number nor text.")


def one_line(text: str) -> str:
    if len(text) > MAX_TEXT:
        raise ValueError(f"A value may be {MAX_TEXT:,} characters long, and one is {len(text):,}.")
    if not text.isprintable():
        raise ValueError("It holds a tab or another invisible character. Type it again.")
    return text


def write(parameter: Parameter | None, value: Any) -> str:
    """Writes a value exactly, so that it reads back the same."""
    kind = parameter.type if parameter else ""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if kind == "size" and value == 0:
        return "0 MiB"
    if kind in ("bytes", "size") and isinstance(value, int):
        return units.exact_bytes(value << 20 if kind == "size" else value)
    if kind == "duration" and isinstance(value, int):
        return units.exact_duration(value)
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _number(text: str, *, whole: bool) -> int | float:
    digits = re.sub(r"(?<=[0-9])[_ \u00a0\u202f](?=[0-9]{3}\b)", "", text)
    if len(digits) > 100 or not _NUMBER.fullmatch(digits):
        raise ValueError(f"“{text[:40]}” is not a number.")
    exact = Fraction(digits)  # a float has only 15 digits
    if whole and exact.denominator > 1:
        raise ValueError(f"{text} is not a whole number.")
    return int(exact) if whole else float(exact)


def _in_range(parameter: Parameter, value: Any) -> int | float:
    if isinstance(value, bool) or not isinstance(value, int | float) or value != value:
        raise ValueError(f"“{value!s:.40}” is not a number.")
    if abs(value) >= (1e30 if parameter.type == "number" else 10**18):
        raise ValueError(f"{value!s:.40} is too large.")
    if parameter.type != "number" and value != int(value):
        raise ValueError(f"{value} is not a whole number.")
    number = value if parameter.type == "number" else int(value)
    least, most = _end(parameter, parameter.min), _end(parameter, parameter.max)
    if (least is not None and number < least) or (most is not None and number > most):
        low, high = write(parameter, least), write(parameter, most)
        allowed = f"{low} or more" if not high else f"between {low} and {high}"
        allowed = allowed if low else f"{high} or less"
        raise ValueError(f"{write(parameter, number)} is out of range. Use {allowed}.")
    return number
