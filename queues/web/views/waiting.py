"""A view may wait a moment for a worker, as long as enough threads are left for other requests."""

import threading
import time
from collections.abc import Callable

from django.db import connection

PAGE_WAITS_S = 2.0  # after which it goes on looking by itself
_LOOK_EVERY_S = 0.04
_MAY_WAIT = threading.BoundedSemaphore(3)  # of the eight threads of a web process


def wait_until(
    is_done: Callable[[], object], longest_s: float = PAGE_WAITS_S, every_s: float = _LOOK_EVERY_S
) -> None:
    """Waits for `is_done`, unless too many requests are waiting already.

    That keeps a hung cluster from taking the threads that others need.
    """
    # Within a transaction, a worker would not get its message until the wait was over.
    if not connection.in_atomic_block and _MAY_WAIT.acquire(blocking=False):
        try:
            poll(is_done, longest_s, every_s)
        finally:
            _MAY_WAIT.release()


def poll(is_done: Callable[[], object], longest_s: float, every_s: float = _LOOK_EVERY_S) -> None:
    deadline = time.monotonic() + longest_s
    while not is_done() and time.monotonic() < deadline:
        time.sleep(every_s)
