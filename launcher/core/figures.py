"""This module reads a log's figures by the template's reader and patterns, and runs its checks."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import Any, get_args

from launcher.core import (
    aggregation,
    expressions,
    log_markers,
    log_search,
    number_finder,
    patterns,
    values,
)
from launcher.core.spec import Aggregation, Check, Figure, Spec
from launcher.logs import diagnosis
from launcher.logs.diagnosis import Reader
from launcher.logs.log import Log
from launcher.logs.log_result import LogResult, Status
from launcher.logs.prefixes import Output
from launcher.logs.readers import READERS

MAX_OWN_FIGURES = 20

_AGGREGATIONS = get_args(Aggregation)
_DECLARATION = re.compile(r"([^\[\]()=]{1,60})(?:\[([^\]]{0,20})\] *)?(?:\(([a-z, ]*)\) *)?=(.+)")


def read_declarations(text: str) -> dict[str, Figure]:
    """Reads lines like `Step time [ms] (median, lower) = took (\\S+) ms`."""
    found: dict[str, Figure] = {}
    for line in filter(None, map(str.strip, text.split("\n"))):
        parts = _DECLARATION.fullmatch(line) if len(line) <= 1000 else None
        key = re.sub(r"\W+", "_", parts[1].lower()).strip("_") if parts else ""
        if not parts or not key:
            raise ValueError(f"“{line[:40]}” is not of the form: Name [unit] = pattern")
        words = set((parts[3] or "").replace(",", " ").split())
        if unknown := words - {"lower", "higher", *_AGGREGATIONS}:
            raise ValueError(
                f"“{min(unknown)}” is none of: lower, higher, {', '.join(_AGGREGATIONS)}."
            )
        if key in found or len(found) == MAX_OWN_FIGURES:
            raise ValueError(f"Give at most {MAX_OWN_FIGURES} metrics, each with its own name.")
        found[key] = Figure(
            label=parts[1].strip(),
            unit=parts[2] or "",
            better="lower" if "lower" in words else "higher",
            take=min(words & set(_AGGREGATIONS), default="last"),  # type: ignore[arg-type]
            pattern=parts[4].strip(),
        )
        if fault := patterns.fault(found[key].pattern, needs_group=True):
            raise ValueError(f"The pattern of {found[key].label} {fault}")
    return found


def declared(spec: Spec, constants: Mapping[str, Any]) -> dict[str, Figure]:
    """Returns the template's figures and those typed into its form. The first is the main one."""
    found = dict(spec.figures)
    for name, parameter in spec.parameters.items():
        if parameter.type == "figures":
            found |= constants.get(name) or {}
    return found


def spec_errors(spec: Spec) -> Iterator[str]:
    if spec.reader and spec.reader not in READERS:
        try:
            resolve_name(spec.reader)
        except Exception as error:  # whatever importing a site's own module raises
            yield f"the reader is none of {', '.join(READERS)}, and cannot be imported: {error}"
    for name, figure in spec.figures.items():
        if not figure.pattern and not spec.reader:
            yield f"the metric {name} needs a pattern."
        if figure.pattern and (fault := patterns.fault(figure.pattern, needs_group=True)):
            yield f"the pattern of {name} {fault}"
    for number, check in enumerate(spec.checks, 1):
        if sum(map(bool, (check.require, check.present, check.absent))) != 1:
            yield f"check {number} needs exactly one of require, present and absent."
        if fault := patterns.fault(check.present or check.absent):
            yield f"the pattern of check {number} {fault}"


class _AccessRecorder(dict[str, Any]):
    """This mapping records which of its keys a reader looks up."""

    consulted: set[str]

    def get(self, key: str, default: Any = None) -> Any:
        self.consulted.add(key)
        return super().get(key, default)


def parse_log(
    spec: Spec,
    log: str | Log,
    requested: Mapping[str, Any],
    slurm_state: str | None = None,
    exit_code: int | None = None,
    consulted: set[str] | None = None,
) -> LogResult:
    """Returns the status and figures of a log.

    The names of the values that the log was checked against are added to `consulted`.
    """
    known = _AccessRecorder({name: value for name, value in requested.items() if value is not None})
    known.consulted = set() if consulted is None else consulted
    for check in spec.checks:
        known.consulted |= expressions.names_in_expression(check.require or "0")
    log = log_markers.last_start(Log.of(log))
    return diagnosis.diagnose(log, partial(_read, spec), known, slurm_state, exit_code)


def parse_log_tail(spec: Spec, end: str, requested: Mapping[str, Any]) -> LogResult:
    """Returns only what the end of a log shows for certain: the last values, and the curves."""
    found = parse_log(spec, end, requested)
    wanted = declared(spec, requested)
    last = {key for key, one in wanted.items() if one.pattern and one.take == "last"}
    figures = {key: value for key, value in found.figures.items() if key in last}
    return LogResult(figures=figures, curves=found.curves)


def _read(spec: Spec, output: Output, requested: Mapping[str, Any]) -> LogResult:
    result = _reader(spec.reader)(output, requested) if spec.reader else LogResult()
    try:
        result = _with_patterns(result, declared(spec, requested), output)
        if result.status != Status.OK:
            return result
        names = {**requested, **result.figures}
        failures = (_failure_message(check, output, names) for check in spec.checks)
        problem = next(filter(None, failures), "")
    except (TimeoutError, MemoryError):
        problem = f"A pattern took over {patterns.TIMEOUT_S} s on this log. Make it simpler."
    except log_search.TooLong as error:
        problem = str(error)
    return replace(result, status=Status.INVALID, message=problem) if problem else result


def _with_patterns(result: LogResult, wanted: dict[str, Figure], output: Output) -> LogResult:
    figures, notes = dict(result.figures), list(result.notes)
    problem, missing = None, []
    for key, figure in wanted.items():
        if not figure.pattern:
            continue
        found = aggregation.aggregate(figure, output)
        notes += filter(None, [found.note])
        if found.value is not None:
            figures[key] = found.value
        elif found.problem:
            figures.pop(key, None)
            if figure.optional or problem or result.status != Status.OK:
                notes.append(f"{found.problem.message} {' '.join(found.problem.lines)}".strip())
            else:
                problem = found.problem
        elif key not in figures and not figure.optional:
            missing.append(figure.label)
    result = replace(result, figures=figures, notes=tuple(notes))
    if problem:
        return replace(result, status=problem.status, message=problem.message, lines=problem.lines)
    if missing and result.status == Status.OK:
        message = f"Its log has no value for: {'; '.join(missing)}."
        return replace(result, status=Status.INCOMPLETE, message=message)
    return result


def _failure_message(check: Check, output: Output, names: Mapping[str, Any]) -> str:
    """Returns the check's message if it fails. A check on an unknown value cannot fail."""
    if not expressions.names_in_expression(check.require or "0") <= names.keys():
        return ""
    if check.require:
        try:
            is_met = expressions.evaluate(check.require, names)
        except ValueError as error:
            return str(error)
    else:
        pattern = check.present or check.absent
        forms = {output.in_order, output.with_prefixes}
        found = any(log_search.occurs(pattern, log) for log in forms)
        is_met = found == bool(check.present)
    try:
        return (
            "" if is_met else expressions.render(check.message, names, partial(values.write, None))
        )
    except ValueError:
        return check.message


def _reader(name: str) -> Reader:
    if name in READERS:
        return READERS[name]

    def site_reader(output: Output, requested: Mapping[str, Any]) -> LogResult:
        log = output.with_prefixes if output.counts_steps else output.by_task
        if len(log) > log_search.MAX_AT_ONCE:
            most = f"{log_search.MAX_AT_ONCE >> 20} MiB"
            message = f"{name} takes a log as one text, and this one has over {most}. Use patterns."
            return LogResult(status=Status.INVALID, message=message)
        try:
            given = resolve_name(name)(log.read(), dict(requested))
            found = {key: number_finder.plottable(float(value)) for key, value in given.items()}
        except Exception as error:  # a site's own code must not leave a run unfinished
            return LogResult(status=Status.INVALID, message=str(error) or repr(error))
        return LogResult(figures={k: v for k, v in found.items() if v is not None})

    return site_reader
