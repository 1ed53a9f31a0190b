"""This module reads the name=value lines in which a person states an imported log's parameters."""

import difflib
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

from launcher.core import expressions, inputs, points, values
from launcher.core.spec import SWEPT, Parameter
from launcher.core.template import Template

_TEXT_VALUES = ("gpu_model", "dtype", "backend")  # any other derived value is a number


@dataclass(frozen=True, slots=True)
class StatedParameters:
    named: tuple[str, ...]
    values: dict[str, Any]  # includes the values that follow from the named ones
    texts: dict[str, str]  # the parameters that cannot be swept, such as `figures`


def read(template: Template, pairs: Iterable[str]) -> StatedParameters:
    spec = template.spec
    known = [*spec.parameters, *spec.derived, "gpu_model"]
    single: dict[str, Any] = {}
    texts: dict[str, str] = {}
    for pair in filter(str.strip, pairs):
        typed, has_value, text = pair.partition("=")
        name = typed.strip().lower().replace("-", "_")
        if not has_value:
            raise ValueError(f"“{pair[:40]}” is not of the form name=value.")
        if name not in known:
            close = difflib.get_close_matches(name[:100], known, n=1)
            fix = f"Did you mean {close[0]}?" if close else f"It has: {', '.join(known)}."
            raise ValueError(f"{template.name} has no parameter {typed.strip()[:40]}. {fix}")
        parameter = spec.parameters.get(name) or Parameter(
            label="", type="text" if name in _TEXT_VALUES else "integer"
        )
        if parameter.type not in SWEPT:
            texts[name] = texts.get(name, "") + text + "\n"
        elif single.setdefault(name, value := _named(name, values.read, parameter, text)) != value:
            raise ValueError(f"{name}: It is given twice.")
    constants = {n: _named(n, inputs.read, spec.parameters[n], text) for n, text in texts.items()}
    derived = points.derive(template, single | constants)
    known_values = {k: v for k, v in derived.items() if v is not None and k not in texts}
    return StatedParameters(tuple(single), known_values, texts)


def _named(name: str, reader: Callable[[Parameter, str], Any], one: Parameter, text: str) -> Any:
    try:
        return reader(one, text)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error


def unchecked(
    template: Template, stated: StatedParameters, consulted: Collection[str]
) -> list[str]:
    """Returns the stated names that no check used, directly or through a derived value."""
    used = set(consulted) & stated.values.keys()
    for name, source in reversed(template.formulas.items()):
        if name in used and name not in stated.named:
            used |= expressions.names_in_expression(source)
    return [name for name in stated.named if name not in used]
