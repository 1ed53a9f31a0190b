"""This module reserves what only one instance can have: its home and its port."""

import contextlib
import errno
import fcntl
import os
import re
import shutil
import socket
from collections.abc import Callable, Iterator
from typing import TextIO

from django.core.management import CommandError

from portal.config import Home, load, with_clusters
from queues.backends.settings import ClusterSettings
from queues.scheduler.backend import BackendError
from queues.scheduler.transports import ssh_master
from queues.scheduler.transports.sockets import make_private_directory


@contextlib.contextmanager
def home(instance: Home, *, alone: bool) -> Iterator[Callable[[str], None]]:
    """Locks the home, and yields a function that writes the status that a second `up` reports.

    The last process to leave removes the runtime folder.
    """
    locks: list[TextIO] = []

    def write_status(what: str) -> None:
        for lock in locks:
            lock.truncate(0)
            lock.write(f"process {os.getpid()} on {socket.gethostname()}, {what}")
            lock.flush()

    make_private_directory(instance.runtime_dir)
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, handle := os.open(instance.runtime_dir, os.O_RDONLY))
        with contextlib.suppress(OSError):  # systemd clears old files out of /tmp, unless locked.
            fcntl.flock(handle, fcntl.LOCK_SH)
        # The lock in the home is seen from other login nodes, if its file system has locks.
        for folder in (instance.runtime_dir, instance.path) if alone else (instance.runtime_dir,):
            lock = stack.enter_context((folder / "up.lock").open("a+"))
            try:
                fcntl.flock(lock, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            except BlockingIOError:
                lock.seek(0)
                raise CommandError(
                    f"Nodeglass is already running on {instance.path} ({lock.read()}). "
                    "Use that one, stop it, or set NODEGLASS_HOME to another folder."
                ) from None
            except OSError:
                continue
            locks.append(lock)
        try:
            yield write_status
        finally:
            with contextlib.suppress(BlockingIOError):
                for held in locks:
                    fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                ssh_master.close_all(instance.runtime_dir)
                shutil.rmtree(instance.runtime_dir, ignore_errors=True)


def running(instance: Home) -> str | None:
    """Returns the status of the `up` that runs on this machine, if there is one."""
    try:
        make_private_directory(instance.runtime_dir)  # Another user could have made the folder.
        with (instance.runtime_dir / "up.lock").open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return lock.read()
    except (OSError, BackendError):
        pass
    return None


def running_port(instance: Home) -> int | None:
    found = re.search(r"port ([0-9]+)$", running(instance) or "")
    return int(found[1]) if found else None


def save_destinations(instance: Home, destinations: str) -> None:
    """Saves the --cluster flags of `up` for other commands, since no file declares them."""
    (instance.runtime_dir / "destinations").write_text(destinations)


def declared_clusters(instance: Home) -> dict[str, ClusterSettings]:
    """Returns the configured clusters, with those that a running `up` was given as --cluster."""
    file = instance.runtime_dir / "destinations"
    given = [file.read_text()] if running(instance) and file.exists() else []
    return load(with_clusters(os.environ, given)).clusters


def port(number: int) -> socket.socket:
    """Listens on the port. The supervisor holds it, so requests wait while gunicorn restarts."""
    try:
        return socket.create_server(("127.0.0.1", number), backlog=1024)
    except OSError as error:
        why = "is in use" if error.errno == errno.EADDRINUSE else "is not open to you"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            free = probe.getsockname()[1]
        raise CommandError(f"Port {number} {why}. Choose another, like --port {free}.") from error
