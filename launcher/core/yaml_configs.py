"""This module loads and edits untrusted YAML configs, within limits on their size and depth."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import yaml

MAX_CHARACTERS = 256 << 10
MAX_DEPTH = 32
MAX_VALUES = 50_000  # with each alias counted as all that it stands for
MAX_WRITTEN_OUT = 4 * MAX_CHARACTERS  # likewise
_MAX_DIGITS = 100
_TOO_DEEP = f"It is nested more than {MAX_DEPTH} levels deep."
_SPACE = re.compile("^\xa0|[:-]\xa0|\xa0$")
_HINTS = {
    "\n```": "Remove the lines of backticks around it.",
    "\n\t": "Indent with spaces, not tabs.",
    "\xa0": "It holds a no-break space, as from a web page. Replace that with a plain one.",
}

_Base: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_Base):  # type: ignore[misc]
    def construct_document(self, node: yaml.Node) -> Any:
        _check_nodes(node)
        return super().construct_document(node)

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
        _check_events(text)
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


def _check_events(text: str) -> None:
    """Runs before nodes are built, since libyaml recurses and deep nesting would crash it."""
    anchors: list[str | None] = []  # of the lists and mappings that are open
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            anchors.append(event.anchor)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchors.pop()
        elif isinstance(event, yaml.AliasEvent) and event.anchor in anchors:
            raise ValueError(f"The alias *{event.anchor} holds itself.")
        # YAML takes a no-break space for a letter, and so would misread the line.
        elif isinstance(event, yaml.ScalarEvent) and not event.style and _SPACE.search(event.value):
            raise ValueError(f"{_line(event)} holds a no-break space. Type a plain one instead.")
        if len(anchors) > MAX_DEPTH:
            raise ValueError(_TOO_DEEP)


def _check_nodes(root: yaml.Node) -> None:
    characters = 0
    for count, node in enumerate(_walk(root, 1), 1):
        if isinstance(node, yaml.ScalarNode):
            characters += len(node.value)
        if count > MAX_VALUES:
            raise ValueError(f"It holds more than {MAX_VALUES:,} values.")
        if characters > MAX_WRITTEN_OUT:
            most = MAX_WRITTEN_OUT >> 20
            raise ValueError(f"With its aliases written out it is over {most} MiB.")


def _walk(node: yaml.Node, depth: int) -> Iterator[yaml.Node]:
    """Yields a node and all within it, with every alias written out."""
    yield node
    if isinstance(node, yaml.CollectionNode) and depth > MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _walk(item, depth + 1)
    elif isinstance(node, yaml.MappingNode):
        keys = set()
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in keys:  # PyYAML would keep the last, and say nothing
                    raise ValueError(f"{_line(key)} sets {key.value[:40]} again. Remove one.")
                keys.add(key.value)
            yield from _walk(key, depth + 1)
            yield from _walk(value, depth + 1)


def _line(node: Any) -> str:
    return f"Line {node.start_mark.line + 1}"


def get(config: Any, key: str) -> Any:
    """Returns the value at a dotted key such as `a.b`, or None if there is none."""
    for part in key.split("."):
        config = config.get(part) if isinstance(config, dict) else None
    return config


def overlay(base: dict[Any, Any], config: dict[Any, Any], keys: Iterable[str]) -> dict[Any, Any]:
    """Returns `base` with what `config` has at these dotted keys, and nothing else of `config`.

    Where both have a mapping at such a key, the two are joined and the entries of `config` win.
    """
    for key in keys:
        ours, theirs = get(base, key), get(config, key)
        if isinstance(ours, dict) and isinstance(theirs, dict):
            theirs = ours | theirs
        if theirs is not None:
            base = _changed(base, key.split("."), theirs)
    return base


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
