"""This module records a backend's calls to its cluster, for the health page and the metrics."""

import contextlib
import time
from collections import deque
from datetime import datetime

from queues.scheduler.records import CallRecord


class CallLog:
    def __init__(self) -> None:
        self._calls: deque[CallRecord] = deque(maxlen=10_000)

    def note(self, command: str, at: datetime, began: float, *, failed: bool) -> None:
        """`began` is a reading of time.monotonic()."""
        took_s = time.monotonic() - began
        self._calls.append(CallRecord(at=at, command=command, took_s=took_s, failed=failed))

    def take(self) -> list[CallRecord]:
        taken = []
        with contextlib.suppress(IndexError):
            while True:
                taken.append(self._calls.popleft())
        return taken
