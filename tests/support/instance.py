"""Nodeglass as a person runs it: its command, in a home of its own."""

import contextlib
import fcntl
import functools
import hashlib
import importlib.metadata
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import urllib.parse
import urllib.request
from http.cookiejar import CookieJar
from pathlib import Path

import psutil

from portal.config import Home
from tests.support.machine import eventually

MANAGE = Path(__file__).parents[2] / "manage.py"
_PROGRAMS = ("ssh", "ssh-keygen", "sh", "bash", "python3")


@functools.cache
def migrated_database():
    """Returns the file of an empty SQLite database, which is kept until a migration changes.

    Migrating takes seconds, so only an instance without a configuration does it itself.
    """
    root, digest = MANAGE.parent, hashlib.sha256()
    for migration in sorted(root.glob("*/migrations/*.py")):
        digest.update(migration.name.encode() + migration.read_bytes())
    for package in ("django", "django-allauth", "django-axes"):
        digest.update(importlib.metadata.version(package).encode())
    kept = root / ".pytest_cache" / f"migrated-{digest.hexdigest()[:16]}.sqlite3"
    kept.parent.mkdir(exist_ok=True)
    with kept.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # The first worker migrates, and the others wait.
        if not kept.exists():
            with tempfile.TemporaryDirectory() as folder:
                instance = Instance(Path(folder))
                instance.output("migrate", "--skip-checks")
                draft = shutil.copy(instance.home / "nodeglass.sqlite3", kept.with_suffix(".draft"))
                draft.rename(kept)
    return kept


class Instance:
    def __init__(self, folder, home=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.home = home or folder / "home"
        self.home.mkdir(exist_ok=True)
        self.log = folder / "up.log"
        self.process = None
        # A PATH of its own, so that this machine's Slurm and Redis are found only when wanted.
        self.bin = folder / "bin"
        self.bin.mkdir()
        for program in filter(None, map(shutil.which, _PROGRAMS)):
            self.offer(program)
        ours = ("NODEGLASS_", "DJANGO_")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        self.env |= {"NODEGLASS_HOME": str(self.home), "PATH": str(self.bin)}
        self.runtime_dir = Home.locate(self.env).runtime_dir

    def offer(self, program):
        (self.bin / Path(program).name).symlink_to(program)

    def configure(self, text):
        (self.home / "nodeglass.toml").write_text(text)
        database = self.home / "nodeglass.sqlite3"
        if not database.exists() and not self.env.get("NODEGLASS_DATABASE_URL"):
            database.touch(0o600)
            database.write_bytes(migrated_database().read_bytes())
        return self

    def use_lab(self, text):
        """The lab's commands are scripts that need the machine's tools."""
        self.env["PATH"] = os.environ["PATH"]
        return self.configure(text)

    def argv(self, *arguments):
        return [sys.executable, str(MANAGE), *arguments]

    def command(self, *arguments, typed=""):
        return subprocess.run(
            self.argv(*arguments),
            env=self.env,
            input=typed,
            capture_output=True,
            text=True,
            timeout=120,
        )

    def output(self, *arguments, typed=""):
        done = self.command(*arguments, typed=typed)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def show(self, kind, cluster="lab"):
        return json.loads(self.output("show", kind, "--cluster", cluster, "--json"))

    def start(self, *arguments):
        with self.log.open("a") as log:
            self._logged_before = log.tell()
            self.process = subprocess.Popen(
                self.argv("up", "--port", "0", *arguments),
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        return self

    def up(self, *arguments):
        self.start(*arguments).use_link(eventually(self._printed_link, 90))
        return self

    def _printed_link(self):
        assert self.process.poll() is None, self.log.read_text()
        said = self.log.read_bytes()[self._logged_before :].decode(errors="replace")
        found = re.search(r"http://\S+token=\S+(?=\n)|http://\S+/(?=, as a site)", said)
        return found and found[0]

    def use_link(self, link):
        self.link, self.url = link, link.partition("/login/")[0].rstrip("/")
        self._web = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(CookieJar())
        )
        self._web.open(link, timeout=30).close()

    def get(self, path):
        with self._web.open(self.url + path, timeout=30) as response:
            return response.read().decode()

    def post(self, path, to=None, **fields):
        """Sends a form of this page."""
        token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', self.get(path))[1]
        data = urllib.parse.urlencode({"csrfmiddlewaretoken": token, **fields}).encode()
        self._web.open(self.url + (to or path), data, timeout=60).close()

    def processes(self):
        """All that have this home in their environment, or its sockets in their title."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                in_home = process.environ().get("NODEGLASS_HOME") == str(self.home)
                if in_home or str(self.runtime_dir) in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def stop(self):
        if self.process:
            self.process.send_signal(signal.SIGINT)
            self.process.wait(30)

    def close(self):
        self.stop()
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()
        shutil.rmtree(self.runtime_dir, ignore_errors=True)
