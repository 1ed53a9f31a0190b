"""This module reads targets, which are lines like `busbw_gb_s >= 180 if nodes = 2`."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from launcher.core import inputs, values
from launcher.core.spec import SWEPT, Figure, Parameter, Spec
from queues import text_files

FIELD = "figure-targets"  # in a sweep's form, where no parameter's name has a hyphen
MAX_TARGETS = 50
MAX_LINE = 300
_LINE = re.compile(
    r"(?P<figure>.+?) *(?P<sign>>=|<=|≥|≤|>|<|at least|at most) *"
    r"(?P<number>[-+]?[0-9.,]+(?:e[-+]?[0-9]+)?) *(?P<unit>.*?)(?: *\bif +(?P<conditions>.+))?",
    re.IGNORECASE,
)
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?")
_OF_PEAK = re.compile(r"% *of (the )?(peak|ceiling)", re.IGNORECASE)
# These are the metrics for which launcher.verdicts.ceilings can know a peak.
_WITH_PEAK = (
    "busbw_gb_s",
    "peak_busbw_gb_s",
    "bandwidth_mb_s",
    "tokens_per_s_per_gpu",
    "mfu_percent",
)
_PLACES = ("cluster", "partition", "gpu_model")


@dataclass(frozen=True, slots=True)
class Target:
    key: str  # of its figure
    is_minimum: bool
    is_strict: bool
    limit: float
    is_of_peak: bool  # the limit is then a percentage of the hardware's ceiling
    conditions: Mapping[str, Any]
    line: str

    def applies_to(self, point: Mapping[str, Any]) -> bool:
        return all(_same(point.get(name), value) for name, value in self.conditions.items())

    def is_met_by(self, value: float) -> bool:
        if value == self.limit:
            return not self.is_strict
        return (value > self.limit) == self.is_minimum


def read(text: str, spec: Spec, figures: Mapping[str, Figure]) -> list[Target]:
    """Raises ValueError with a message that quotes the line at fault."""
    lines = [" ".join(line.split()) for line in text_files.plain_lines(text).splitlines()]
    lines = list(filter(None, (re.sub(r"(^| )#.*", "", line) for line in lines)))
    if len(lines) > MAX_TARGETS or any(len(line) > MAX_LINE for line in lines):
        raise ValueError(f"Give at most {MAX_TARGETS} targets, of {MAX_LINE} characters each.")
    found = []
    for line in lines:
        try:
            found.append(_read_line(line, spec, figures))
        except ValueError as error:
            raise ValueError(f"“{line}”: {error}") from error
    return found


def check(
    text: str, spec: Spec, figures: Mapping[str, Figure], points: Sequence[Mapping[str, Any]]
) -> None:
    """Also refuses a target that holds for none of the points, since it could never be missed."""
    for target in read(text, spec, figures):
        if not any(map(target.applies_to, points)):
            raise ValueError(f"“{target.line}”: No configuration has those values.")


def example(figures: Mapping[str, Figure]) -> str:
    key, figure = next(iter(figures.items()), ("NAME", Figure(label="")))
    sign = "<=" if figure.better == "lower" else ">="
    return f"{figure.label or key} {sign} 100 {figure.unit}".strip()


def _read_line(line: str, spec: Spec, figures: Mapping[str, Figure]) -> Target:
    if not (parts := _LINE.fullmatch(line)):
        raise ValueError(f"Write a metric, >= or <=, and a number, like {example(figures)}.")
    labels = {figure.label: key for key, figure in figures.items()}
    key = _named(parts["figure"], labels | {key: key for key in figures}, "metric", labels)
    figure, sign = figures[key], parts["sign"].lower()
    is_minimum, is_of_peak = sign in (">=", "≥", ">", "at least"), _OF_PEAK.fullmatch(parts["unit"])
    if parts["unit"] and not is_of_peak and _unit(parts["unit"]) != _unit(figure.unit):
        raise ValueError(
            f"{figure.label} is measured in {figure.unit}. Give the number in that unit."
            if figure.unit
            else f"{figure.label} has no unit. Give a plain number."
        )
    if figure.better != "neither" and is_minimum != (figure.better == "higher"):
        wanted = "<=" if is_minimum else ">="
        raise ValueError(f"{figure.label} is better when it is {figure.better}. Use {wanted}.")
    if is_of_peak and key not in _WITH_PEAK:
        raise ValueError(f"No peak is known for {figure.label}. Give a number in its own unit.")
    typed = re.split(r",| and ", parts["conditions"], flags=re.I) if parts["conditions"] else []
    conditions = dict(_condition(one, spec) for one in typed)
    if len(conditions) < len(typed):
        raise ValueError("A value cannot be two things at once. Write a line for each.")
    limit = _number(parts["number"])
    return Target(key, is_minimum, sign in "<>", limit, bool(is_of_peak), conditions, line)


def _number(text: str) -> float:
    plain = text.replace(",", "") if _THOUSANDS.fullmatch(text) else text
    return float(values.read(Parameter(label="", type="number"), plain))


def _unit(text: str) -> str:
    """Letter case is kept, since a Gb/s is an eighth of a GB/s."""
    return re.sub("[µμ]", "u", text).replace("per s", "/s").replace(" ", "")


def _condition(text: str, spec: Spec) -> tuple[str, Any]:
    if not (parts := re.fullmatch(r"([^=<>!]+?) *==? *([^=]+)", text.strip())):
        raise ValueError("After `if`, write parameters and their values, like: if nodes = 2.")
    if parts[1].startswith(inputs.VARIABLE):
        return parts[1], parts[2]
    swept = {name: one for name, one in spec.parameters.items() if one.type in SWEPT}
    names = [*swept, *spec.derived, *_PLACES]
    known = {one.label: name for name, one in swept.items()} | {name: name for name in names}
    name = _named(parts[1], known, "parameter", [*names, "$NAME for an environment variable"])
    return name, values.read(swept[name], parts[2]) if name in swept else parts[2]


def _same(value: Any, wanted: Any) -> bool:
    return bool(value == wanted) or values.write(None, value).lower() == str(wanted).lower()


def _named(typed: str, known: Mapping[str, str], what: str, offered: Iterable[str]) -> str:
    plain = {re.sub(r"[\W_]+", " ", name.lower()).strip(): key for name, key in known.items()}
    wanted = re.sub(r"[\W_]+", " ", typed.lower()).strip()
    if wanted in plain:
        return plain[wanted]
    close = difflib.get_close_matches(typed, known, 1, 0.7)
    fix = f"Did you mean {close[0]}?" if close else f"Use one of: {'; '.join(offered)}."
    raise ValueError(f"There is no {what} {typed}. {fix}")
