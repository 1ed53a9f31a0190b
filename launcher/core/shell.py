"""Values in shell scripts. None can add a line or a command, wherever a template puts it."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from launcher.core import expressions, values

_HARMLESS = re.compile(r"[\w@%+=:,./-]+", re.ASCII)


def render(source: str, names: Mapping[str, Any]) -> str:
    """Quotes alone would not do: inside a template's own double quotes, $(...) would still run.

    So a value with any special character is set as a variable first, and the script names that.
    """
    variables: dict[str, str] = {}

    def write(value: Any) -> str:
        if isinstance(value, list | tuple):
            return " ".join(map(write, value))
        text = values.write(None, value)
        if _HARMLESS.fullmatch(text):
            return text
        name = variables.setdefault(values.one_line(text), f"_value{len(variables) + 1}")
        return f'"${{{name}}}"'

    body = expressions.render(source, names, write)
    head = "".join(f"{name}={shlex.quote(text)}\n" for text, name in variables.items())
    shebang, newline, rest = body.partition("\n") if body.startswith("#!") else ("", "", body)
    return shebang + newline + head + rest
