"""Loads and edits untrusted YAML configs, within limits on their size and depth."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

MAX_CHARACTERS = 256 << 10
MAX_DEPTH = 32
MAX_VALUES = 50_000  # with each alias counted as all that it stands for
MAX_WRITTEN_OUT = 4 * MAX_CHARACTERS  # likewise
_MAX_DIGITS = 100
_HINTS = {
    "\n```": "Remove the lines of backticks around it.",
    "\n\t": "Indent with spaces, not tabs.",
    "\xa0": "It holds a no-break space, as from a web page. Replace that with a plain one.",
}

_Base: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_Base):  # type: ignore[misc]
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """Names the line of a value that is not what it looks like, such as 2025-13-01."""
        kind = node.tag.rpartition(":")[2]
        try:
            if kind in ("int", "float") and len(node.value) > _MAX_DIGITS:
                raise OverflowError
            return super().construct_object(node, deep)
        except (ValueError, TypeError, AttributeError, LookupError, OverflowError) as error:
            problem = f"{node.value!s:.40} is not a valid {kind}; if it is text, put it in quotes"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from error


def load(text: str) -> dict[Any, Any]:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"It is larger than {MAX_CHARACTERS >> 10} KiB.")
    try:
        _measure(text)
        config = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        where = f"Line {error.problem_mark.line + 1}" if error.problem_mark else "It"
        hint = next((f" {fix}" for sign, fix in _HINTS.items() if sign in f"\n{text}"), "")
        raise ValueError(f"{where} is not plain YAML: {error.problem}.{hint}") from error
    except yaml.YAMLError as error:
        raise ValueError(f"It is not plain YAML: {error}") from error
    if not isinstance(config, dict):
        raise ValueError("It is not a config: that is made of lines like `key: value`.")
    return config


def _measure(text: str) -> None:
    """Checks the limits from the parser's events, before any object is built."""
    total = characters = 0
    sizes: dict[str, tuple[int, int, int]] = {}  # by anchor: values, characters and depth
    open_ones: list[_Open] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionEndEvent):
            closed = open_ones.pop()
            depth, (values, length) = closed.depth + 1, closed.before
            sizes[closed.anchor or ""] = total - values, characters - length, depth
        elif isinstance(event, yaml.NodeEvent):
            size, length, depth = 1, 0, 0
            if isinstance(event, yaml.ScalarEvent):
                size, length, depth = sizes[event.anchor or ""] = 1, len(event.value), 0
                _check_spaces(event)
            elif isinstance(event, yaml.AliasEvent):
                if any(one.anchor == event.anchor for one in open_ones):
                    raise ValueError(f"The alias *{event.anchor} holds itself.")
                size, length, depth = sizes.get(event.anchor or "", (1, 0, 0))
            if open_ones:
                open_ones[-1].add(event)
            if isinstance(event, yaml.CollectionStartEvent):
                open_ones.append(_Open(event, (total, characters)))
            total, characters = total + size, characters + length
        else:
            continue
        if open_ones:
            open_ones[-1].depth = max(open_ones[-1].depth, depth)
        if len(open_ones) + depth > MAX_DEPTH:
            raise ValueError(f"It is nested more than {MAX_DEPTH} levels deep.")
        if total > MAX_VALUES:
            raise ValueError(f"It holds more than {MAX_VALUES:,} values.")
        if characters > MAX_WRITTEN_OUT:
            raise ValueError(
                f"With its aliases written out it is over {MAX_WRITTEN_OUT >> 20} MiB."
            )


def _check_spaces(event: yaml.ScalarEvent) -> None:
    """YAML takes a no-break space for a letter, and so would misread the line."""
    if not event.style and re.search("^\xa0|[:-]\xa0|\xa0$", event.value):
        raise ValueError(f"Line {_line(event)} holds a no-break space. Type a plain one instead.")


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 0


class _Open:
    """Tracks a list or mapping whose end the parser has not reached."""

    def __init__(self, event: yaml.CollectionStartEvent, before: tuple[int, int]) -> None:
        self.anchor, self.before, self.depth = event.anchor, before, 0
        self._is_mapping = isinstance(event, yaml.MappingStartEvent)
        self._count = 0
        self._keys: set[str] = set()

    def add(self, event: yaml.NodeEvent) -> None:
        is_key = self._is_mapping and self._count % 2 == 0
        self._count += 1
        if is_key and isinstance(event, yaml.ScalarEvent) and event.value != "<<":
            if event.value in self._keys:  # PyYAML would keep the last, and say nothing
                raise ValueError(f"Line {_line(event)} sets {event.value[:40]} again. Remove one.")
            self._keys.add(event.value)


def get(config: Any, key: str) -> Any:
    """Returns the value at a dotted key such as `a.b`, or None if there is none."""
    for part in key.split("."):
        config = config.get(part) if isinstance(config, dict) else None
    return config


def dump(config: dict[Any, Any], changes: Mapping[str, Any]) -> str:
    for key, value in changes.items():
        config = _changed(config, key.split("."), value)
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True)


def _changed(config: Any, path: list[str], value: Any) -> Any:
    """Returns a changed copy, since an alias may share the original with other keys."""
    if not path:
        return value
    within = config if isinstance(config, dict) else {}
    return {**within, path[0]: _changed(within.get(path[0]), path[1:], value)}
