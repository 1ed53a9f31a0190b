"""Starts Nodeglass's processes in this one's environment, and yields the web server's port."""

import contextlib
import os
import signal
import socket
import subprocess
import sys

from django.conf import settings

from portal.up import children
from portal.up.roles import Roles
from portal.up.supervisor import Supervisor
from queues.scheduler.transports.sockets import make_private_directory
from tests.support.instance import MANAGE
from tests.support.machine import eventually


@contextlib.contextmanager
def web_server():
    """Starts one web process and its broker, but no worker."""
    make_private_directory(settings.RUNTIME_DIR)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        parts = children.for_roles(settings.CONFIG, Roles(True, False, {}), listener, 1)
        supervisor = Supervisor(parts, dict(os.environ), lambda text: print(text, file=sys.stderr))
        try:
            supervisor.keep_running()
            yield listener.getsockname()[1]
        finally:
            supervisor.stop()


@contextlib.contextmanager
def whole_instance(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, MANAGE, "up", f"--port={port}", *arguments]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: _listens(port), 120)
            yield port
        finally:
            process.send_signal(signal.SIGTERM)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
