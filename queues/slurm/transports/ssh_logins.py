"""Logging in as one of the cluster's users, by their own key or by a certificate."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from queues.slurm.backend import NotConnected
from queues.slurm.transports import process

_VALIDITY = "-1m:+5m"  # it is needed only to open the connection; clocks differ a little


@dataclass(frozen=True)
class UserLogin:
    user: str
    private_key: str = field(default="", repr=False)
    ca_file: str | None = None

    @contextlib.contextmanager
    def credentials(self, private_folder: Path) -> Iterator[list[str]]:
        """Options for ssh. The files that they name exist only inside the block."""
        with tempfile.TemporaryDirectory(dir=private_folder) as folder:
            key = Path(folder, "key")
            if self.ca_file:
                _keygen("-t", "ed25519", "-N", "", "-f", str(key))
                naming = ("-I", f"nodeglass:{self.user}", "-n", self.user)
                _keygen("-s", self.ca_file, *naming, "-V", _VALIDITY, "-O", "clear", f"{key}.pub")
            else:
                key.touch(0o600)
                key.write_text(self.private_key)
            yield ["-i", str(key), "-oIdentitiesOnly=yes", "-oPreferredAuthentications=publickey"]

    @property
    def advice(self) -> str:
        if self.ca_file:
            return "The cluster did not accept Nodeglass's certificate. Tell its administrators."
        return "Install the key from your profile page on the cluster, then try again."


def _keygen(*arguments: str) -> None:
    environment = {**os.environ, "SSH_ASKPASS_REQUIRE": "never"}
    reply = process.run(["ssh-keygen", "-q", *arguments], environment=environment, timeout_s=20)
    if reply.status:
        raise NotConnected(f"No certificate could be made: {reply.stderr.strip()[-300:]}")
