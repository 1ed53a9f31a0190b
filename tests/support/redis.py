"""A private Redis, as a site would run beside Nodeglass."""

import contextlib
import subprocess
import tempfile
from pathlib import Path

import redis

from tests.support.machine import eventually, need_program


class Redis:
    def __enter__(self):
        self._program = need_program("redis-server")
        self._folder = tempfile.TemporaryDirectory(prefix="redis-")
        self._socket = Path(self._folder.name, "socket")
        self.url = f"redis+socket://{self._socket}"
        self.client = redis.Redis(unix_socket_path=str(self._socket))
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._folder.cleanup()

    def start(self):
        self.process = subprocess.Popen(
            [self._program, "--port", "0", "--unixsocket", self._socket, "--save", ""],
            cwd=self._folder.name,
            stdout=subprocess.DEVNULL,
        )
        eventually(self._answers)

    def _answers(self):
        with contextlib.suppress(redis.ConnectionError):
            return self.client.ping()

    def stop(self):
        self.process.kill()
        self.process.wait()
