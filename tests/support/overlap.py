"""Finds out whether threads run a function at the same time."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

from django.db import connection


class Overlap:
    """Wraps a function, and holds each call open for a moment so that a second one can join it."""

    def __init__(self, function):
        self.function, self.calls, self._both = function, [], threading.Barrier(2)

    def __call__(self, *arguments):
        self.calls.append(arguments)
        with contextlib.suppress(threading.BrokenBarrierError):
            self._both.wait(0.3)
        return self.function(*arguments)


def in_two_threads(function):
    def run():
        try:
            return function()
        finally:
            connection.close()

    with ThreadPoolExecutor(2) as pool:
        return [future.result(60) for future in [pool.submit(run), pool.submit(run)]]
