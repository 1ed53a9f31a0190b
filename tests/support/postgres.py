"""A private PostgreSQL. As a program, it runs a command with its URL in $NODEGLASS_POSTGRESQL."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import quote

import psycopg

from tests.support.machine import eventually, need


class Postgres:
    """It listens on a Unix socket alone, and keeps its data in `parent` if one is given."""

    def __init__(self, parent=None, **settings):
        on_path = shutil.which("initdb")
        found = [Path(on_path).resolve()] if on_path else []
        found += sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
        need(found, "PostgreSQL's server is not installed")
        self._bin, self._parent = found[0].parent, parent
        self._settings = {"fsync": "off", "max_connections": 300, **settings}
        self._as = {"cwd": "/"}
        if os.geteuid() == 0:  # which PostgreSQL refuses to be
            nobody = pwd.getpwnam("nobody")
            self._as |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.folder = self._private(stack, None)
            self.data = self._private(stack, self._parent)
            self.url = f"postgresql://nodeglass@{quote(str(self.folder), safe='')}/postgres"
            options = ("--auth=trust", "--username=nodeglass", "--encoding=UTF8", "--no-sync")
            subprocess.run(
                [self._bin / "initdb", *options, "--locale=C.UTF-8", "--wal-segsize=1", self.data],
                stdout=subprocess.DEVNULL,
                check=True,
                **self._as,
            )
            self.process = None
            stack.callback(self.stop)
            self.start()
            self._stack = stack.pop_all()
        return self.url

    def __exit__(self, *_):
        self._stack.close()

    def _private(self, stack, parent):
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="postgres-", dir=parent))
        os.chown(folder, self._as.get("user", -1), self._as.get("group", -1))
        return Path(folder)

    def start(self):
        settings = {"listen_addresses": "", "unix_socket_directories": self.folder}
        flags = [f"--{name}={value}" for name, value in (settings | self._settings).items()]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [self._bin / "postgres", "-D", self.data, *flags], stderr=log, **self._as
            )
        eventually(lambda: self.process.poll() is not None or self.answers(), 120)
        assert self.process.poll() is None, (self.folder / "log").read_text()[-2000:]

    def answers(self):
        with contextlib.suppress(psycopg.OperationalError), psycopg.connect(self.url):
            return True

    def stop(self):
        """Abruptly, so that the next start has to recover as from a crash."""
        if self.process:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def restart(self):
        self.stop()
        self.start()


if __name__ == "__main__":
    with Postgres() as url:
        status = subprocess.call(sys.argv[1:], env={**os.environ, "NODEGLASS_POSTGRESQL": url})
    sys.exit(status)
