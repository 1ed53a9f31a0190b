"""A log's figures: by the template's reader and patterns, and checked by its rules."""

import math
import re
import statistics
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

import regex

from launcher.core import expressions, patterns, values
from launcher.core.spec import Check, Figure, Spec
from launcher.logs import verdict
from launcher.logs.findings import Findings, Status
from launcher.logs.readers import READERS

MAX_OWN_FIGURES = 20

_TAKES: dict[str, Callable[[list[float]], float]] = {
    "last": lambda found: found[-1],
    "first": lambda found: found[0],
    "max": max,
    "min": min,
    "median": statistics.median,
    "mean": statistics.fmean,
    "sum": math.fsum,
}
_DECLARATION = re.compile(r"([^\[\]()=]{1,60})(?:\[([^\]]{0,20})\] *)?(?:\(([a-z, ]*)\) *)?=(.+)")


def read_declarations(text: str) -> dict[str, Figure]:
    """Lines like `Step time [ms] (median, lower) = took (\\S+) ms`."""
    found: dict[str, Figure] = {}
    for line in filter(None, map(str.strip, text.split("\n"))):
        parts = _DECLARATION.fullmatch(line) if len(line) <= 1000 else None
        key = re.sub(r"\W+", "_", parts[1].lower()).strip("_") if parts else ""
        if not parts or not key:
            raise ValueError(f"“{line[:40]}” is not of the form: Name [unit] = pattern")
        words = set((parts[3] or "").replace(",", " ").split())
        if unknown := words - {"lower", "higher", *_TAKES}:
            raise ValueError(f"“{min(unknown)}” is none of: lower, higher, {', '.join(_TAKES)}.")
        if key in found or len(found) == MAX_OWN_FIGURES:
            raise ValueError(f"Give at most {MAX_OWN_FIGURES} figures, each with its own name.")
        found[key] = Figure(
            label=parts[1].strip(),
            unit=parts[2] or "",
            better="lower" if "lower" in words else "higher",
            take=min(words & _TAKES.keys(), default="last"),  # type: ignore[arg-type]
            pattern=parts[4].strip(),
        )
        if fault := patterns.fault(found[key].pattern, needs_group=True):
            raise ValueError(f"The pattern of {found[key].label} {fault}")
    return found


def declared(spec: Spec, constants: Mapping[str, Any]) -> dict[str, Figure]:
    """The template's, and those typed into its form. The first is the headline."""
    found = dict(spec.figures)
    for name, parameter in spec.parameters.items():
        if parameter.type == "figures":
            found |= constants.get(name) or {}
    return found


def faults(spec: Spec) -> Iterator[str]:
    if spec.reader and spec.reader not in READERS:
        try:
            resolve_name(spec.reader)
        except Exception as error:  # whatever importing a site's own module raises
            yield f"the reader is none of {', '.join(READERS)}, and cannot be imported: {error}"
    for name, figure in spec.figures.items():
        if not figure.pattern and not spec.reader:
            yield f"the figure {name} needs a pattern."
        if figure.pattern and (fault := patterns.fault(figure.pattern, needs_group=True)):
            yield f"the pattern of {name} {fault}"
    for number, check in enumerate(spec.checks, 1):
        if sum(map(bool, (check.require, check.present, check.absent))) != 1:
            yield f"check {number} needs exactly one of require, present and absent."
        if fault := patterns.fault(check.present or check.absent):
            yield f"the pattern of check {number} {fault}"


class _Watched(dict[str, Any]):
    consulted: set[str]

    def get(self, key: str, default: Any = None) -> Any:
        self.consulted.add(key)
        return super().get(key, default)


def judge(
    spec: Spec,
    log: str,
    asked: Mapping[str, Any],
    slurm_state: str | None = None,
    exit_code: int | None = None,
    consulted: set[str] | None = None,
) -> Findings:
    """The names of the values that the log was checked against are added to `consulted`."""
    known = _Watched({name: value for name, value in asked.items() if value is not None})
    known.consulted = set() if consulted is None else consulted
    for check in spec.checks:
        known.consulted |= expressions.names_in_expression(check.require or "0")
    return verdict.judge(log, partial(_read, spec), known, slurm_state, exit_code)


def _read(spec: Spec, log: str, asked: Mapping[str, Any]) -> Findings:
    findings = _reader(spec.reader)(log, asked) if spec.reader else Findings()
    by_pattern = {key: one for key, one in declared(spec, asked).items() if one.pattern}
    try:
        found = {key: _take(figure, log) for key, figure in by_pattern.items()}
        figures = {**findings.figures, **{k: v for k, v in found.items() if v is not None}}
        findings = replace(findings, figures=figures)
        if findings.status != Status.OK:
            return findings
        needed = (one for key, one in by_pattern.items() if key not in figures)
        if missing := [one.label for one in needed if not one.optional]:
            message = f"Its log has no figure for: {'; '.join(missing)}."
            return replace(findings, status=Status.INCOMPLETE, message=message)
        problem = next(
            filter(None, (_fails(c, log, {**asked, **figures}) for c in spec.checks)), ""
        )
    except (TimeoutError, MemoryError):
        problem = f"A pattern took over {patterns.TIMEOUT_S} s on this log. Make it simpler."
    return replace(findings, status=Status.INVALID, message=problem) if problem else findings


def _take(figure: Figure, log: str) -> float | None:
    matches = regex.finditer(figure.pattern, log, regex.MULTILINE, timeout=patterns.TIMEOUT_S)
    found = [number for match in matches if (number := _number(match[1] or "")) is not None]
    return _TAKES[figure.take](found) if found else None


def _number(text: str) -> float | None:
    text = text.strip().rstrip(",;")
    if re.fullmatch(r"-?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?", text):
        text = text.replace(",", "")
    try:
        return _plottable(float(text))
    except ValueError:
        return None


def _plottable(number: float) -> float | None:
    """So that sums and ratios of figures stay finite."""
    if not abs(number) < 1e100:
        return None
    return number if abs(number) > 1e-100 else 0.0


def _fails(check: Check, log: str, names: Mapping[str, Any]) -> str:
    """Its message. A rule about a value that is not known cannot fail."""
    if not expressions.names_in_expression(check.require or "0") <= names.keys():
        return ""
    if check.require:
        try:
            is_met = expressions.evaluate(check.require, names)
        except ValueError as error:
            return str(error)
    else:
        pattern = check.present or check.absent
        found = regex.search(pattern, log, regex.MULTILINE, timeout=patterns.TIMEOUT_S)
        is_met = bool(found) == bool(check.present)
    try:
        return (
            "" if is_met else expressions.render(check.message, names, partial(values.write, None))
        )
    except ValueError:
        return check.message


def _reader(name: str) -> Callable[[str, Mapping[str, Any]], Findings]:
    if name in READERS:
        return READERS[name]

    def own(log: str, asked: Mapping[str, Any]) -> Findings:
        try:
            given = resolve_name(name)(log, dict(asked))
            found = {key: _plottable(float(value)) for key, value in given.items()}
        except Exception as error:  # a site's own code must not leave a run unfinished
            return Findings(status=Status.INVALID, message=str(error) or repr(error))
        return Findings(figures={k: v for k, v in found.items() if v is not None})

    return own
