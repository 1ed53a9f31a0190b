"""This module defines a cache for values that the threads of a process share."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import cachetools

Value = TypeVar("Value")


class Cache:
    """The cache keeps the most recently used values. While a thread computes one, others wait."""

    def __init__(self, size: int) -> None:
        decorate = cachetools.cached(
            cachetools.LRUCache(size), key=lambda key, _: key, condition=threading.Condition()
        )
        self._get: Any = decorate(lambda _, compute: compute())

    def __call__(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """The key must hold everything that the value depends on."""
        value: Value = self._get(key, compute)
        return value

    def clear(self) -> None:
        self._get.cache_clear()
