"""From lists of values to points, each worked out and either valid or refused."""

import contextlib
import functools
import hashlib
import itertools
import json
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from launcher.core import expressions, inputs, values
from launcher.core.spec import SWEPT, Constraint, Spec
from launcher.core.template import Template


@dataclass(frozen=True, slots=True)
class NodeKind:
    """What expressions know as `node`."""

    cpus: int
    threads_per_core: int
    memory_mib: int
    gpus: int

    @property
    def cores(self) -> int:
        return max(1, self.cpus // self.threads_per_core)


@dataclass(slots=True)
class Point:
    values: dict[str, Any]  # plain JSON; of a refused point, only as far as they got
    refusal: str = ""
    warnings: tuple[str, ...] = ()


Given = Callable[[Mapping[str, Any]], Mapping[str, Any]]


def dimensions(spec: Spec, read: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The lists that were typed."""
    found = {}
    for name, parameter in spec.parameters.items():
        if parameter.type in SWEPT and read[name]:
            found[name] = read[name]
        elif parameter.type == "variables":
            swept = {key: some for key, some in read[name].items() if len(some) > 1}
            found |= {inputs.VARIABLE + key: some for key, some in swept.items()}
    return found


def count(spec: Spec, read: Mapping[str, Any]) -> int:
    """Before any is made. Values that are worked out may add more."""
    return math.prod(map(len, dimensions(spec, read).values()))


def expand(template: Template, read: Mapping[str, Any], given: Given) -> Iterator[Point]:
    """`given` answers the typed values of a point with the node that it would run on."""
    spec = template.spec
    lists = dimensions(spec, read)
    fixed = {name: read[name] for name, one in spec.parameters.items() if one.type not in SWEPT}
    steps = _steps(template, frozenset({*lists, *fixed}))
    known = _Results(frozenset(fixed))
    for combination in itertools.product(*lists.values()):
        typed = dict(zip(lists, combination, strict=True))
        try:
            around = {**fixed, **given(typed)}
        except ValueError as error:
            yield Point(typed, str(error))
        else:
            yield from _complete(template, steps, Point(typed), around, known)


def derive(template: Template, known: Mapping[str, Any]) -> dict[str, Any]:
    """These values, with whatever follows from them alone and is no guess."""
    parameters, found = template.spec.parameters, dict(known)
    blanks: dict[str, Any] = {
        name: {} if p.type == "yaml" else None for name, p in parameters.items()
    }
    for name, source in template.formulas.items():
        if name not in found and (name not in parameters or parameters[name].key):
            with contextlib.suppress(ValueError):
                if not isinstance(value := expressions.evaluate(source, blanks | found), list):
                    found[name] = value
    return found


def setting(template: Template, typed: Mapping[str, str]) -> Callable[[Mapping[str, Any]], str]:
    """Gives a point's digest, which is equal for runs whose figures ought to be."""
    parameters = template.spec.parameters
    texts = {n: typed.get(n, "").split() for n, p in parameters.items() if p.compared and p.file}
    start = hashlib.sha256(json.dumps([template.name, texts]).encode())
    fixed = inputs.fixed_variables(template.spec, typed)
    names = {"nodes", "tasks_per_node", "gpus_per_node"}
    names |= {name for name, one in parameters.items() if one.compared}

    def of(values: Mapping[str, Any]) -> str:
        digest = start.copy()
        own = {k: v for k, v in values.items() if k in names or k.startswith(inputs.VARIABLE)}
        digest.update(json.dumps(fixed | own, sort_keys=True).encode())
        return digest.hexdigest()[:20]

    return of


@functools.lru_cache(256)
def _steps(template: Template, known: frozenset[str]) -> tuple[str | Constraint, ...]:
    """Each constraint comes as early as it can, ahead of formulas that rely on it."""
    unknown = [name for name in template.formulas if name not in known]
    waiting, steps = list(template.spec.constraints), list[str | Constraint]()
    for at in range(len(unknown) + 1):
        for rule in list(waiting):
            needs = expressions.names_in_expression(rule.require) | expressions.names_in(
                rule.message
            )
            if needs.isdisjoint(unknown[at:]):
                steps.append(rule)
                waiting.remove(rule)
        steps.extend(unknown[at : at + 1])
    return tuple(steps)


def _complete(
    template: Template,
    steps: tuple[str | Constraint, ...],
    point: Point,
    around: dict[str, Any],
    known: "_Results",
) -> Iterator[Point]:
    names = {**around, **point.values}
    for at, step in enumerate(steps):
        try:
            if isinstance(step, Constraint):
                if not known.of(step.require, names):
                    message = expressions.render(step.message, names)
                    if not step.warn:
                        raise ValueError(message)
                    point.warnings += (message,)
                continue
            first, *others = _work_out(template, step, known.of(template.formulas[step], names))
        except ValueError as error:
            point.refusal = str(error)
            break
        if others:
            for value in (first, *others):
                branch = Point({**point.values, step: value}, warnings=point.warnings)
                yield from _complete(template, steps[at + 1 :], branch, around, known)
            return
        names[step] = point.values[step] = first
    yield point


def _work_out(template: Template, name: str, value: Any) -> list[Any]:
    parameter = template.spec.parameters.get(name)
    if parameter is None:
        if not isinstance(value, bool | int | float | str | None) or value in (math.inf, -math.inf):
            raise ValueError(f"The template's {name} must come to one number or text.")
        return [value]
    if value is None:
        return [None]
    if value == []:
        raise ValueError(f"{parameter.label}: no value fits.")
    try:
        return [
            values.checked(parameter, one) for one in (value if type(value) is list else [value])
        ]
    except ValueError as error:
        raise ValueError(f"{parameter.label}: {error}") from error


class _Results:
    """Most formulas need few of a point's values, and so come out alike for many points."""

    def __init__(self, fixed: frozenset[str]) -> None:
        self._fixed = fixed
        self._found: dict[object, Any] = {}

    def of(self, source: str, names: Mapping[str, Any]) -> Any:
        needed = expressions.names_in_expression(source)
        key = source, *(names.get(name, ...) for name in needed if name not in self._fixed)
        if key not in self._found:
            self._found[key] = _evaluate(source, names)
        return self._found[key]


def _evaluate(source: str, names: Mapping[str, Any]) -> Any:
    try:
        return expressions.evaluate(source, names)
    except ValueError as error:
        if "node" not in names and "'node' is undefined" in str(error):
            raise ValueError("Its nodes are hidden from you, so fill in every resource.") from error
        raise
