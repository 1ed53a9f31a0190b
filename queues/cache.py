"""Working a thing out once."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

Value = TypeVar("Value")


class Memo:
    """A key has to hold all that its value depends on. The least recently used are forgotten."""

    def __init__(self, size: int | None = None) -> None:
        self._box: Callable[[Any], list[Any]] = lru_cache(size)(lambda _: [])

    def __call__(self, key: object, make: Callable[[], Value]) -> Value:
        if not (box := self._box(key)):
            box.append(make())
        value: Value = box[0]
        return value
