"""This module runs child processes that never outlive their time limit."""

import contextlib
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence

from queues.scheduler.backend import BackendError, Unreachable
from queues.scheduler.transports import Reply


class Interrupted(Unreachable):
    """The command may have run, but its answer did not arrive whole."""


class TimedOut(Interrupted):
    """The command was still running at its time limit."""


class NotFound(BackendError):
    """There is no such program."""


def unless_killed(reply: Reply, label: str) -> Reply:
    """Raises Interrupted if a signal or `timeout` (124) ended the command: that is no refusal."""
    if reply.status < 0 or reply.status == 124 or 128 < reply.status <= 128 + signal.NSIG:
        raise Interrupted(f"{label} was killed before it had finished.")
    return reply


def run(
    command: Sequence[str],
    *,
    environment: Mapping[str, str],
    timeout_s: float,
    stdin: str = "",
    label: str | None = None,
) -> Reply:
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, cwd="/", process_group=0
        )
    except FileNotFoundError as error:
        raise NotFound(f"{command[0]} is not on the PATH.") from error
    except OSError as error:
        raise BackendError(f"{command[0]} could not be started: {error.strerror}.") from error
    with process:
        try:
            stdout, stderr = _communicate(process, stdin.encode(), timeout_s)
        except subprocess.TimeoutExpired as error:
            message = f"{label or command[0]} gave no answer within {timeout_s:g} s."
            raise TimedOut(message) from error
        finally:
            if process.returncode is None:
                # The whole group, since many sites wrap Slurm's commands in scripts.
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
    return Reply(process.returncode, stdout, stderr.decode(errors="replace"))


def _communicate(
    process: subprocess.Popen[bytes], stdin: bytes, timeout_s: float
) -> tuple[bytearray, bytearray]:
    """Works like Popen.communicate, which would hold a long answer in memory twice."""
    assert process.stdin
    assert process.stdout
    assert process.stderr
    deadline, unsent = time.monotonic() + timeout_s, memoryview(stdin)
    stdout, stderr = bytearray(), bytearray()
    os.set_blocking(process.stdin.fileno(), False)
    with selectors.DefaultSelector() as pipes:
        pipes.register(process.stdin, selectors.EVENT_WRITE)
        pipes.register(process.stdout, selectors.EVENT_READ, stdout)
        pipes.register(process.stderr, selectors.EVENT_READ, stderr)
        while pipes.get_map() and (left_s := deadline - time.monotonic()) > 0:
            for pipe, _ in pipes.select(left_s):
                if pipe.fileobj is process.stdin:
                    if not (unsent := _send(pipe.fd, unsent)):
                        pipes.unregister(process.stdin)
                        process.stdin.close()
                elif data := os.read(pipe.fd, 1 << 16):
                    pipe.data.extend(data)
                else:
                    pipes.unregister(pipe.fileobj)
        if pipes.get_map():
            raise subprocess.TimeoutExpired(process.args, timeout_s)
    process.wait(max(0, deadline - time.monotonic()))
    return stdout, stderr


def _send(pipe: int, data: memoryview) -> memoryview:
    """Writes as much as the pipe takes, and returns the rest."""
    try:
        return data[os.write(pipe, data) :]
    except BlockingIOError:
        return data
    except BrokenPipeError:
        return data[:0]
