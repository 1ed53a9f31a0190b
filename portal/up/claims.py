"""What only one instance can have: its home and its port."""

import contextlib
import errno
import fcntl
import os
import socket
from collections.abc import Callable, Iterator
from typing import TextIO

from django.core.management import CommandError

from portal.config import Home


@contextlib.contextmanager
def home(instance: Home) -> Iterator[Callable[[int], None]]:
    """Yields a function that leaves our port for a second `up` to read."""
    locks: list[TextIO] = []

    def announce(port: int) -> None:
        for lock in locks:
            lock.truncate(0)
            lock.write(f"process {os.getpid()} on {socket.gethostname()}, port {port}")
            lock.flush()

    with contextlib.ExitStack() as stack:
        # The one in the home is seen from other login nodes, if its file system has locks.
        for folder in (instance.runtime_dir, instance.path):
            lock = stack.enter_context((folder / "up.lock").open("a+"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                lock.seek(0)
                raise CommandError(
                    f"Nodeglass is already running on {instance.path} ({lock.read()}). "
                    "Use that one, stop it, or set NODEGLASS_HOME to another folder."
                ) from None
            except OSError:
                continue
            locks.append(lock)
        yield announce


def port(number: int) -> socket.socket:
    """The supervisor holds the socket, so that requests wait while the web server restarts."""
    try:
        return socket.create_server(("127.0.0.1", number), backlog=1024)
    except OSError as error:
        why = "is in use" if error.errno == errno.EADDRINUSE else "is not open to you"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            free = probe.getsockname()[1]
        raise CommandError(f"Port {number} {why}. Choose another, like --port {free}.") from error
