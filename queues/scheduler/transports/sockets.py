"""This module makes a private folder for Unix sockets, and tests whether a socket is in use."""

import errno
import os
import socket
import stat
from pathlib import Path

from queues.scheduler.backend import BackendError


def make_private_directory(path: Path) -> None:
    """Whoever can reach a socket in it can act as us, and on a login node /tmp is everybody's."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    found = path.lstat()
    if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode) or found.st_mode & 0o077:
        raise BackendError(
            f"{path} is not a folder that only you can open. Remove it, or set "
            "NODEGLASS_RUNTIME_DIR to a short path on a local disk."
        )


def is_listened_on(path: Path) -> bool:
    """A socket whose backlog is full counts too, since a process is listening on it."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        return probe.connect_ex(str(path)) in (0, errno.EAGAIN)
