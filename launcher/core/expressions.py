"""This module evaluates a template's expressions, messages and files in Jinja's sandbox."""

import functools
from collections.abc import Callable, Mapping, MutableMapping, Sized
from typing import Any

import jinja2
from jinja2 import meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from launcher.core import expression_functions

_MAX_BITS, _LONGEST = 10_000, 1 << 20  # of what * or ** gives


@jinja2.pass_context
def _written(context: jinja2.runtime.Context, value: Any) -> Any:
    write: Callable[[Any], Any] | None = context.get("_write") or None
    return write(value) if write else value


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        """Bounds the result, since values from a form can be on either side."""
        if isinstance(left, int) and isinstance(right, int):
            bits = max(0, left.bit_length() - 1)
            if (bits * right if operator == "**" else bits + right.bit_length()) > _MAX_BITS:
                raise OverflowError("the number is too large")
        for items, times in ((left, right), (right, left)):
            if (
                isinstance(items, Sized)
                and isinstance(times, int)
                and len(items) * times > _LONGEST
            ):
                raise OverflowError("the result is too long")
        return self.binop_table[operator](left, right)

    def make_globals(self, d: MutableMapping[str, Any] | None) -> MutableMapping[str, Any]:
        """Returns a dict, since every evaluation copies it and Jinja's ChainMap is slow."""
        return {**self.globals, **(d or {})}


_JINJA = _Environment(
    finalize=_written,
    undefined=jinja2.StrictUndefined,
    keep_trailing_newline=True,
    trim_blocks=True,
    lstrip_blocks=True,
    # The usual {# would start a comment in bash's ${#array[@]}.
    comment_start_string="{##",
    comment_end_string="##}",
)
_JINJA.globals.update(expression_functions.FUNCTIONS)
FUNCTION_NAMES = frozenset(_JINJA.globals)
_expression = functools.lru_cache(4096)(_JINJA.compile_expression)
_text = functools.lru_cache(1024)(_JINJA.from_string)


def evaluate(source: str, names: Mapping[str, Any]) -> Any:
    try:
        value = _expression(source, False)(names)
        if isinstance(value, jinja2.Undefined):
            str(value)  # which raises, and names it
    except expression_functions.PointRefused:
        raise
    except Exception as error:  # whatever a template's own code raises
        raise ValueError(f"The template cannot work out `{source}`: {error}.") from error
    return value


def render(source: str, names: Mapping[str, Any], write: Callable[[Any], Any] | None = None) -> str:
    """Fills in a text, passing every value through `write`."""
    try:
        return _text(source).render(names, _write=write)
    except expression_functions.PointRefused:
        raise
    except Exception as error:
        raise ValueError(f"The template cannot be filled in: {str(error).rstrip('.')}.") from error


@functools.lru_cache(4096)
def names_in(source: str) -> frozenset[str]:
    """Returns the names that a text uses and does not define."""
    try:
        return frozenset(meta.find_undeclared_variables(_JINJA.parse(source)))
    except jinja2.TemplateSyntaxError as error:
        line = f" on line {error.lineno}" if "\n" in source.strip() else ""
        raise ValueError(f"{error.message}{line}") from error
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error
    except Exception as error:  # Jinja works out what is constant as it reads
        raise ValueError(f"it cannot be read: {error}") from error


@functools.lru_cache(4096)
def names_in_expression(source: str) -> frozenset[str]:
    return names_in(f"{{{{ ({source}) }}}}")
