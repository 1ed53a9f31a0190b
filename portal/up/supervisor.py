"""The supervisor keeps child processes alive, and leaves none behind."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

GRACE_S = 4
MAX_DELAY_S = 30
STEADY_AFTER_S = 60

_PR_SET_PDEATHSIG = 1


@dataclass
class Child:
    name: str
    command: Sequence[str]
    pass_fds: tuple[int, ...] = ()
    process: subprocess.Popen[bytes] | None = None
    started_at: float = 0
    due_at: float = 0
    delay_s: float = 0.5


class Supervisor:
    def __init__(
        self, children: Sequence[Child], environ: Mapping[str, str], say: Callable[[str], None]
    ) -> None:
        self._children = children
        # glibc would give each thread a heap of its own, which keeps what that thread has freed.
        self._environ = {"MALLOC_ARENA_MAX": "1", **environ}
        self._say = say

    def keep_running(self) -> None:
        """Starts each child that is not running, with a growing delay if it keeps dying."""
        now = time.monotonic()
        for child in self._children:
            if child.process and (status := child.process.poll()) is not None:
                _kill_session(child.process.pid)
                steady = now - child.started_at > STEADY_AFTER_S
                child.delay_s = 1 if steady else min(2 * child.delay_s, MAX_DELAY_S)
                child.process, child.due_at = None, now + child.delay_s
                how = f"signal {-status}" if status < 0 else f"exit status {status}"
                self._say(f"The {child.name} ended ({how}). Restarting it in {child.delay_s:g} s.")
            if child.process is None and now >= child.due_at:
                child.process, child.started_at = self._start(child), now

    def stop(self) -> None:
        """The first child is stopped last, since the others may need it to the end."""
        for group in (self._children[1:], self._children[:1]):
            processes = [child.process for child in group if child.process]
            for process in processes:
                process.terminate()
            deadline = time.monotonic() + GRACE_S
            for process in processes:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(max(0, deadline - time.monotonic()))
                _kill_session(process.pid)
                process.wait()

    def _start(self, child: Child) -> subprocess.Popen[bytes]:
        # Each gets a session, so Ctrl-C reaches us alone and all that a child started can be found.
        return subprocess.Popen(
            child.command,
            env=self._environ,
            cwd=Path(__file__).parents[2],  # where `-m` finds us, installed or not
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,  # banners; logs go to stderr
            pass_fds=child.pass_fds,
            start_new_session=True,
            preexec_fn=_end_with_parent if sys.platform == "linux" else None,
        )


def _end_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def _kill_session(session: int) -> None:
    for pid in psutil.pids():
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if pid and os.getsid(pid) == session:
                os.kill(pid, signal.SIGKILL)
