"""YAML configs, from people we do not know."""

from collections.abc import Mapping
from typing import Any

import yaml

MAX_CHARACTERS = 256 << 10
MAX_DEPTH = 32
MAX_VALUES = 50_000  # with each alias counted as all that it stands for

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def load(text: str) -> dict[Any, Any]:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"It is larger than {MAX_CHARACTERS >> 10} KiB.")
    try:
        _measure(text)
        config = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        where = f"Line {error.problem_mark.line + 1}" if error.problem_mark else "It"
        tabs = " Indent with spaces, not tabs." if "\n\t" in text else ""
        raise ValueError(f"{where} is not plain YAML: {error.problem}.{tabs}") from error
    except (yaml.YAMLError, AttributeError, LookupError, OverflowError) as error:  # by a bad tag
        raise ValueError(f"It is not plain YAML: {error}") from error
    if not isinstance(config, dict):
        raise ValueError("It is not a config: that is made of lines like `key: value`.")
    return config


def _measure(text: str) -> None:
    """Before anything is built from it."""
    total = 0
    sizes: dict[str, tuple[int, int]] = {}  # by anchor, how many values and how deep
    open_ones: list[_Open] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionEndEvent):
            closed = open_ones.pop()
            size, depth = total - closed.before, closed.depth + 1
            sizes[closed.anchor or ""] = size, depth
        elif isinstance(event, yaml.NodeEvent):
            size, depth = 1, 0
            if isinstance(event, yaml.AliasEvent):
                if any(one.anchor == event.anchor for one in open_ones):
                    raise ValueError(f"The alias *{event.anchor} holds itself.")
                size, depth = sizes.get(event.anchor or "", (1, 0))
            if open_ones:
                open_ones[-1].add(event)
            if isinstance(event, yaml.CollectionStartEvent):
                open_ones.append(_Open(event, total))
            total += size
        else:
            continue
        if open_ones:
            open_ones[-1].depth = max(open_ones[-1].depth, depth)
        if len(open_ones) + depth > MAX_DEPTH:
            raise ValueError(f"It is nested more than {MAX_DEPTH} levels deep.")
        if total > MAX_VALUES:
            raise ValueError(f"It holds more than {MAX_VALUES:,} values.")


class _Open:
    """A list or mapping that is being read."""

    def __init__(self, event: yaml.CollectionStartEvent, before: int) -> None:
        self.anchor, self.before, self.depth = event.anchor, before, 0
        self._is_mapping = isinstance(event, yaml.MappingStartEvent)
        self._count = 0
        self._keys: set[str] = set()

    def add(self, event: yaml.NodeEvent) -> None:
        is_key = self._is_mapping and self._count % 2 == 0
        self._count += 1
        if is_key and isinstance(event, yaml.ScalarEvent) and event.value != "<<":
            if event.value in self._keys:  # PyYAML would keep the last, and say nothing
                line = event.start_mark.line + 1 if event.start_mark else 0
                raise ValueError(f"Line {line} sets {event.value[:40]} again. Remove one.")
            self._keys.add(event.value)


def get(config: Any, key: str) -> Any:
    """`a.b` is b within a. None if it is not there."""
    for part in key.split("."):
        config = config.get(part) if isinstance(config, dict) else None
    return config


def dump(config: dict[Any, Any], changes: Mapping[str, Any]) -> str:
    for key, value in changes.items():
        config = _changed(config, key.split("."), value)
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True)


def _changed(config: Any, path: list[str], value: Any) -> Any:
    """A copy, since an alias may share the original with other keys."""
    if not path:
        return value
    within = config if isinstance(config, dict) else {}
    return {**within, path[0]: _changed(within.get(path[0]), path[1:], value)}
