"""This module quotes values for shell scripts, so that none can add a line or a command."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from launcher.core import expressions, values

_HARMLESS = re.compile(r"[\w@%+=:,./-]+", re.ASCII)
_REFERENCE = re.compile(r"\$(?:\$|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})", re.ASCII)


class Path(str):
    """In this string, $NAME stands for an environment variable that has to be set."""


def expanding(text: str, *, must_be_set: bool = False) -> str:
    """Quotes text as one word in which only $NAME and ${NAME} expand. $$ is a dollar sign."""
    words, at = [], 0
    for found in _REFERENCE.finditer(text):
        name = found[1] or found[2]
        words += [shlex.quote(text[at : found.start()])] if found.start() > at else []
        words.append(f'"${{{name}{":?" * must_be_set}}}"' if name else "'$'")
        at = found.end()
    return "".join([*words, *([shlex.quote(text[at:])] if text[at:] or not words else [])])


def word(text: str) -> str:
    """Quotes text as one word, in which the variables of a `Path` expand."""
    return expanding(text, must_be_set=True) if isinstance(text, Path) else shlex.quote(text)


def render(source: str, names: Mapping[str, Any]) -> str:
    """Fills in a script, passing each value with a special character through a shell variable.

    Quotes alone would not do: inside a template's own double quotes, $(...) would still run.
    """
    variables: dict[str, str] = {}

    def write(value: Any) -> str:
        if isinstance(value, list | tuple):
            return " ".join(map(write, value))
        text = values.write(None, value)
        if _HARMLESS.fullmatch(text):
            return text
        values.one_line(text)
        quoted = word(Path(text) if isinstance(value, Path) else text)
        name = variables.setdefault(quoted, f"_value{len(variables) + 1}")
        return f'"${{{name}}}"'

    body = expressions.render(source, names, write)
    head = "".join(f"{name}={quoted}\n" for quoted, name in variables.items())
    shebang, newline, rest = body.partition("\n") if body.startswith("#!") else ("", "", body)
    return shebang + newline + head + rest
