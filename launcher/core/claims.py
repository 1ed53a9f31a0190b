"""What someone says of a log that was not made here: lines of name=value."""

import difflib
from collections.abc import Iterable
from typing import Any

from launcher.core import inputs, points, values
from launcher.core.spec import SWEPT, Parameter
from launcher.core.template import Template


def read(template: Template, pairs: Iterable[str]) -> tuple[dict[str, Any], dict[str, str]]:
    """The single values, with all that follows from them; and the texts, such as `figures`."""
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
        parameter = spec.parameters.get(name) or _like(text)
        try:
            if parameter.type not in SWEPT:
                texts[name] = texts.get(name, "") + text + "\n"
                inputs.read(parameter, texts[name])
            elif single.setdefault(name, value := values.read(parameter, text)) != value:
                raise ValueError("It is given twice.")
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from error
    constants = {name: inputs.read(spec.parameters[name], text) for name, text in texts.items()}
    derived = points.derive(template, single | constants)
    return {k: v for k, v in derived.items() if v is not None and k not in texts}, texts


def _like(text: str) -> Parameter:
    """A derived value has no declared type."""
    return Parameter(label="", type="integer" if text.strip().isdecimal() else "text")
