"""This module reads the lists and ranges of a sweep: `1, 2, 4`, `8..64 step 8`, `1K..1G x4`."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from launcher.core import values
from launcher.core.spec import NUMERIC, Parameter

MAX_POINTS = 10_000
MAX_VARIABLES = 500

_STEP = re.compile(r"(step|by|\+|x|×|\*|times) ?(?=[0-9.])", re.I)
_THROUGH = re.compile(r"\.{2,3}|…|–| to ", re.I)
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+")
_RUN_BY_BASH = ("BASH_ENV", "ENV", "PS4", "PROMPT_COMMAND")
_VARIABLE = re.compile(r"(?:export +)?([A-Za-z_][A-Za-z0-9_]{0,99}) *= *(.*)")


def read(parameter: Parameter, text: str) -> list[Any]:
    """Returns the distinct values in the order typed. Text may hold commas, so it is one a line."""
    if parameter.type in NUMERIC:
        found = _numbers(parameter, text.strip())
    else:
        parts = text.split("\n") if parameter.type in ("text", "path") else re.split("[,\n]", text)
        found = (values.read(parameter, part) for part in parts if part.strip())
    kept: dict[Any, None] = {}
    for count, value in enumerate(found):
        if count == MAX_POINTS:
            raise ValueError(f"That is more than {MAX_POINTS:,} values.")
        kept[value] = None
    return list(kept)


def read_variables(text: str) -> dict[str, list[str]]:
    """Reads lines of NAME=value. As in bash, unquoted `{a,b}` and `{1..8}` are several values.

    In single quotes, each $ is doubled, which makes it literal.
    """
    found: dict[str, list[str]] = {}
    combinations = 1
    for line in filter(None, map(str.strip, text.split("\n"))):
        if line.startswith("#"):
            continue
        if not (parts := _VARIABLE.fullmatch(values.one_line(line))):
            raise ValueError(f"“{line[:40]}” is not of the form NAME=value.")
        name, value = parts.groups()
        if name in _RUN_BY_BASH:
            raise ValueError(f"bash would run what {name} holds. Use setup commands for that.")
        if name in found:
            raise ValueError(f"{name} is set twice. To try both, write {name}={{a,b}}.")
        if len(found) == MAX_VARIABLES:
            raise ValueError(f"That is more than {MAX_VARIABLES} variables.")
        found[name] = _alternatives(value)
        if (combinations := combinations * len(found[name])) > MAX_POINTS:
            raise ValueError(f"With {name} they make more than {MAX_POINTS:,} configurations.")
    return found


def _alternatives(value: str) -> list[str]:
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        return [value[1:-1].replace("$", "$$") if value[0] == "'" else value[1:-1]]
    if re.fullmatch(r"\{[0-9]+\.\.[^{}\"']+\}", value):
        return [str(n) for n in read(Parameter(label="", type="integer"), value[1:-1])]
    if re.fullmatch(r"\{[^{}\"',]*,[^{}\"']*\}", value):
        return list(dict.fromkeys(part.strip() for part in value[1:-1].split(",")))
    return [value]


def _numbers(parameter: Parameter, text: str) -> Iterator[Any]:
    if (single := _as_one_number(parameter, text)) is not None:
        yield single
        return
    for part in filter(None, map(str.strip, re.split("[,;\n]", text))):
        if len(part) > 100:
            raise ValueError(f"“{part[:40]}…” is too long to be a value or a range.")
        if re.match("0[0-9]", part) and part.isdigit():
            raise ValueError(f"“{part}” looks like a part of a number. Leave out its commas.")
        ends = _THROUGH.split(part)
        # In a duration, 1-12 is Slurm's day and a half.
        if len(ends) == 1 and parameter.type != "duration":
            ends = re.split(r"(?<=[^eE\s-]) ?- ?", part)
        if len(ends) == 2:
            yield from _range(parameter, *ends)
        elif re.fullmatch(r"[0-9.]+( +[0-9.]+)+", part):
            raise ValueError(f"Is “{part}” one number or several? Put commas between values.")
        else:
            yield values.read(parameter, part)


def _as_one_number(parameter: Parameter, text: str) -> Any:
    """A comma with no space after it may mark thousands or decimals."""
    takes_decimals = parameter.type != "integer"
    if len(text) > 100:
        return None
    if _GROUPED.fullmatch(text):
        joined = text.replace(",", "")
    elif takes_decimals and re.fullmatch(r"[0-9]+,[0-9]+ ?[A-Za-z]*", text):
        joined = text.replace(",", ".")
    else:
        return None
    parts = text.split(",")
    if not _reads(parameter, joined) or (parameter.type == "bytes" and joined[-1].isdigit()):
        return None
    if all(_reads(parameter, part) and not re.match("0[0-9]", part) for part in parts):
        raise ValueError(f"Write “{', '.join(parts)}” for several values, or {joined} for one.")
    return values.read(parameter, joined)


def _reads(parameter: Parameter, text: str) -> bool:
    try:
        values.read(parameter, text)
    except ValueError:
        return False
    return True


def _range(parameter: Parameter, start: str, rest: str) -> Iterator[Any]:
    end, *stepping = _STEP.split(rest, maxsplit=1)
    first, last = values.read(parameter, start), values.read(parameter, end)
    if last < first:
        raise ValueError(f"A range goes upwards. Write {end.strip()}..{start.strip()}.")
    if not stepping and parameter.type != "integer":
        raise ValueError(f"Give the range a step or a factor, like {start}..{end} x2.")
    word, amount = stepping or ("+", "1")
    is_factor = word.lower() not in ("step", "by", "+")
    kind = Parameter(label="", type="integer") if parameter.type != "number" else parameter
    step = Decimal(str(values.parse(kind if is_factor else parameter, amount.strip())))
    if (step <= 1 or first <= 0) if is_factor else step <= 0:
        raise ValueError("That range would never reach its end. Change its start or its step.")
    value = Decimal(str(first))  # so that 0.1 three times is 0.3
    while value <= Decimal(str(last)):
        yield type(first)(value)
        value = value * step if is_factor else value + step
