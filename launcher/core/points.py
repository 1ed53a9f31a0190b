"""This module expands lists of values into points, which are the combinations that a sweep runs."""

import contextlib
import functools
import hashlib
import itertools
import json
import math
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any, Self

from launcher.core import expressions, inputs, values
from launcher.core.spec import SWEPT, Constraint, Spec
from launcher.core.template import Template
from launcher.logs import gpus


@dataclass(frozen=True, slots=True)
class NodeHardware:
    """A template's expressions see this as `node`."""

    cpus: int
    threads_per_core: int
    memory_mib: int
    gpus: int
    gpu_memory_mib: int | None = None  # the least that its GPU model comes with
    max_gpu_memory_mib: int | None = None
    gpu_lacks_bfloat16: bool = False
    gpu_is_slice: bool = False  # of a card, by MIG or vGPU
    max_time_s: int | None = None  # that the partition and the QOS or account allow a job

    @classmethod
    def of(cls, cpus: int, threads: int, memory_mib: int, gpu_count: int, gpu_model: str) -> Self:
        least, most = gpus.memory_mib(gpu_model)
        lacks_bfloat16, is_slice = gpus.lacks_bfloat16(gpu_model), gpus.is_slice(gpu_model)
        return cls(cpus, threads, memory_mib, gpu_count, least, most, lacks_bfloat16, is_slice)

    @property
    def cores(self) -> int:
        return max(1, self.cpus // self.threads_per_core)


@dataclass(slots=True)
class Point:
    values: dict[str, Any]  # plain JSON, and incomplete if the point is refused
    refusal: str = ""
    warnings: tuple[str, ...] = ()


Given = Callable[[Mapping[str, Any]], Mapping[str, Any]]


def dimensions(spec: Spec, read: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Returns the list of values that was typed for each swept parameter and variable."""
    found = {}
    for name, parameter in spec.parameters.items():
        if parameter.type in SWEPT and read[name]:
            found[name] = read[name]
        elif parameter.type == "variables":
            swept = {key: some for key, some in read[name].items() if len(some) > 1}
            found |= {inputs.VARIABLE + key: some for key, some in swept.items()}
    return found


def count(spec: Spec, read: Mapping[str, Any]) -> int:
    """Counts the typed combinations without making them. Automatic values may add more."""
    return math.prod(map(len, dimensions(spec, read).values()))


def expand(template: Template, read: Mapping[str, Any], given: Given) -> Iterator[Point]:
    """Yields every point. `given` maps a point's typed values to the node that it would run on."""
    spec = template.spec
    lists = dimensions(spec, read)
    fixed = {name: read[name] for name, one in spec.parameters.items() if one.type not in SWEPT}
    order = _order(template, frozenset({*lists, *fixed}))
    steps = [_Step(template, one, fixed.keys()) for one in order]
    for combination in itertools.product(*lists.values()):
        typed = dict(zip(lists, combination, strict=True))
        try:
            around = {**fixed, **given(typed)}
        except ValueError as error:
            yield Point(typed, str(error))
        else:
            yield from _complete(steps, Point(typed), around)


def derive(template: Template, known: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the known values, together with every value that can be derived from them alone."""
    parameters, found = template.spec.parameters, dict(known)
    blanks: dict[str, Any] = {
        name: {} if p.type == "yaml" else None for name, p in parameters.items()
    }
    for name, source in template.formulas.items():
        if name not in found and (name not in parameters or parameters[name].key):
            with contextlib.suppress(ValueError):
                found[name] = values.plain(expressions.evaluate(source, blanks | found))
    return found


def setting(template: Template, typed: Mapping[str, str]) -> Callable[[Mapping[str, Any]], str]:
    """Returns a function that digests a point. Runs with equal digests should measure the same."""
    parameters = template.spec.parameters
    texts = {n: typed.get(n, "").split() for n, p in parameters.items() if p.compared and p.file}
    start = hashlib.sha256(json.dumps([template.name, texts]).encode())
    fixed = template.fixed_variables(typed)
    names = {"nodes", "tasks_per_node", "gpus_per_node"}
    names |= {name for name, one in parameters.items() if one.compared}

    def of(values: Mapping[str, Any]) -> str:
        digest = start.copy()
        own = {k: v for k, v in values.items() if k in names or k.startswith(inputs.VARIABLE)}
        digest.update(json.dumps(fixed | own, sort_keys=True).encode())
        return digest.hexdigest()[:20]

    return of


@functools.lru_cache(256)
def _order(template: Template, known: frozenset[str]) -> tuple[str | Constraint, ...]:
    """Orders formulas and constraints, each constraint as early as its values allow."""
    unknown = [name for name in template.formulas if name not in known]

    def place(step: str | Constraint) -> int:
        names = {step} if isinstance(step, str) else _needs(template, step)
        return max((at for at, name in enumerate(unknown) if name in names), default=-1)

    return tuple(sorted([*unknown, *template.spec.constraints], key=place))


class _Step:
    """A step evaluates one formula or constraint, and caches it by the values that it needs."""

    def __init__(self, template: Template, what: str | Constraint, fixed: Set[str]) -> None:
        self._template, self._what = template, what
        self.name = what if isinstance(what, str) else ""
        self._needs = tuple(_needs(template, what) - fixed)
        self._found: dict[object, tuple[list[Any], str]] = {}

    def of(self, names: Mapping[str, Any]) -> tuple[list[Any], str]:
        """Returns a formula's values or a constraint's warnings, and why the point is refused."""
        key = tuple(map(names.get, self._needs))
        if (found := self._found.get(key)) is None:
            try:
                found = self._take(names), ""
            except ValueError as error:
                found = [], str(error) or "A constraint of the template refuses it."
                if "node" not in names and "'node' is undefined" in str(error):
                    found = [], "Its nodes are hidden from you, so fill in every resource."
            self._found[key] = found
        return found

    def _take(self, names: Mapping[str, Any]) -> list[Any]:
        what = self._what
        if isinstance(what, str):
            return _work_out(self._template, what, names)
        if expressions.evaluate(what.require, names):
            return []
        message = expressions.render(what.message, names)
        if not what.warn:
            raise ValueError(message)
        return [message]


def _needs(template: Template, step: str | Constraint) -> frozenset[str]:
    if isinstance(step, str):
        return expressions.names_in_expression(template.formulas[step])
    return expressions.names_in_expression(step.require) | expressions.names_in(step.message)


def _complete(steps: list[_Step], point: Point, around: dict[str, Any]) -> Iterator[Point]:
    names = {**around, **point.values}
    for at, step in enumerate(steps):
        found, point.refusal = step.of(names)
        if point.refusal:
            break
        if not step.name:
            point.warnings += tuple(found)
        elif len(found) == 1:
            names[step.name] = point.values[step.name] = found[0]
        else:
            for value in found:
                branch = Point({**point.values, step.name: value}, warnings=point.warnings)
                yield from _complete(steps[at + 1 :], branch, around)
            return
    yield point


def _work_out(template: Template, name: str, names: Mapping[str, Any]) -> list[Any]:
    value = expressions.evaluate(template.formulas[name], names)
    parameter = template.spec.parameters.get(name)
    if parameter is None:
        try:
            return [values.plain(value)]
        except ValueError as error:
            raise ValueError(f"The template's {name} comes to {value!r:.40}. {error}") from error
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
