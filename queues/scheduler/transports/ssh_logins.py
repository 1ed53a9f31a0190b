"""This module logs in as one of the cluster's users, with their own key or with a certificate."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from queues.scheduler.backend import NotConnected
from queues.scheduler.transports import process

_VALIDITY = "-1m:+5m"  # it is needed only to open the connection; clocks differ a little
_BY_KEY = (
    "-oIdentitiesOnly=yes",
    "-oPubkeyAuthentication=yes",
    "-oPreferredAuthentications=publickey",
)


@dataclass(frozen=True)
class UserLogin:
    user: str
    private_key: str = field(default="", repr=False)
    ca_file: str | None = None

    @contextlib.contextmanager
    def credentials(self, private_folder: Path) -> Iterator[list[str]]:
        """Yields options for ssh. The files that they name exist only inside the block."""
        with tempfile.TemporaryDirectory(dir=private_folder) as folder:
            key = Path(folder, "key")
            options = ["-i", str(key), *_BY_KEY]
            if self.ca_file:
                _keygen("-t", "ed25519", "-N", "", "-f", str(key))
                naming = ("-I", f"nodeglass:{self.user}", "-n", self.user)
                _keygen("-s", self.ca_file, *naming, "-V", _VALIDITY, "-O", "clear", f"{key}.pub")
                # ssh finds it by itself only if the config names no certificate.
                options.append(f'-oCertificateFile="{key}-cert.pub"')
            else:
                key.touch(0o600)
                key.write_text(self.private_key)
            yield options

    @property
    def advice(self) -> str:
        if self.ca_file:
            return "The cluster did not accept Nodeglass's certificate. Tell its administrators."
        return "Install the key from your profile page on the cluster, then try again."


def without_askpass() -> dict[str, str]:
    """Before 8.4, only the lack of a display keeps OpenSSH from asking in a window."""
    kept = {name: value for name, value in os.environ.items() if name != "DISPLAY"}
    return kept | {"SSH_ASKPASS_REQUIRE": "never"}


def _keygen(*arguments: str) -> None:
    environment = without_askpass()
    reply = process.run(["ssh-keygen", "-q", *arguments], environment=environment, timeout_s=20)
    if reply.status:
        raise NotConnected(f"No certificate could be made: {reply.stderr.strip()[-300:]}")
