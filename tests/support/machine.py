"""What this machine has, and waiting for things on it."""

import contextlib
import os
import shutil
import socket
import subprocess
import time

import pytest


def need(present, why):
    """Skips for want of a part, except in CI, where every part must be there."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(why)


def need_program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    need(found, f"{names[0]} is not on the PATH")
    return found


@contextlib.contextmanager
def server(make_command):
    """Runs a program on a free port of loopback, and yields the port once it listens."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def listens():
        assert process.poll() is None
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    quiet = subprocess.DEVNULL
    with subprocess.Popen(make_command(port), stdout=quiet, stderr=quiet) as process:
        try:
            eventually(listens)
            yield port
        finally:
            process.kill()


def eventually(check, seconds=30):
    """The first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
        time.sleep(0.25)
    return result


def certificate(folder):
    """For localhost, signed by itself. Returns it and its key."""
    files = folder / "certificate.pem", folder / "key.pem"
    command = [need_program("openssl"), "req", "-x509", "-nodes", "-subj", "/CN=localhost"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-days", "2"]
    command += ["-addext", "subjectAltName=DNS:localhost", "-out", files[0], "-keyout", files[1]]
    subprocess.run(command, check=True, capture_output=True)
    return files
