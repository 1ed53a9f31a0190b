"""What only one instance can have: its home and its port."""

import contextlib
import errno
import fcntl
import os
import re
import shutil
import socket
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TextIO

from django.core.management import CommandError

from portal.config import Home
from queues.scheduler.backend import BackendError
from queues.scheduler.transports import ssh_master
from queues.scheduler.transports.sockets import make_private_directory


@contextlib.contextmanager
def home(instance: Home, *, alone: bool) -> Iterator[Callable[[str], None]]:
    """Yields a function that leaves word for a second `up`. The last one out clears up."""
    locks: list[TextIO] = []

    def announce(what: str) -> None:
        for lock in locks:
            lock.truncate(0)
            lock.write(f"process {os.getpid()} on {socket.gethostname()}, {what}")
            lock.flush()

    try:
        make_private_directory(instance.runtime_dir)
    except BackendError as error:
        raise CommandError(str(error)) from error
    with contextlib.ExitStack() as stack:
        stack.enter_context(_spared_by_tmpfiles(instance.runtime_dir))
        # The one in the home is seen from other login nodes, if its file system has locks.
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
            yield announce
        finally:
            with contextlib.suppress(BlockingIOError):
                for held in locks:
                    fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                ssh_master.close_all(instance.runtime_dir)
                shutil.rmtree(instance.runtime_dir, ignore_errors=True)


@contextlib.contextmanager
def _spared_by_tmpfiles(folder: Path) -> Iterator[None]:
    """systemd clears old files out of /tmp, but not out of a folder that is locked."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):
            fcntl.flock(handle, fcntl.LOCK_SH)
        yield
    finally:
        os.close(handle)


def running(instance: Home) -> str | None:
    """The word that was left by an `up` on this machine, if one runs."""
    try:
        make_private_directory(instance.runtime_dir)  # or another user could have left it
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


def note_destinations(instance: Home, destinations: str) -> None:
    """Those that `up` was given as --cluster are declared nowhere else."""
    (instance.runtime_dir / "destinations").write_text(destinations)


def running_destinations(instance: Home) -> list[str]:
    file = instance.runtime_dir / "destinations"
    return file.read_text().split(",") if running(instance) and file.exists() else []


def port(number: int) -> socket.socket:
    """The supervisor holds the socket, so that requests wait while the web server restarts."""
    try:
        return socket.create_server(("127.0.0.1", number), backlog=1024)
    except OSError as error:
        why = "is in use" if error.errno == errno.EADDRINUSE else "is not open to you"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            free = probe.getsockname()[1]
        raise CommandError(f"Port {number} {why}. Choose another, like --port {free}.") from error
