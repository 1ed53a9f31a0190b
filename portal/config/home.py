"""The home is the folder in which an instance keeps its configuration, secrets and database."""

import hashlib
import os
import secrets
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import platformdirs
import psutil

from portal.config.tables import ConfigError

SECRETS = ("secret-key", "login-token", "sealing-key")
_NETWORK = (
    *("nfs", "lustre", "gpfs", "mmfs", "beegfs", "panfs", "ceph", "weka", "gluster", "quobyte"),
    *("cifs", "smb", "afs", "afp", "fuse", "9p", "virtiofs", "dvs", "ocfs", "gfs", "pvfs"),
    "autofs",
)


@dataclass(frozen=True)
class Home:
    path: Path
    runtime_dir: Path  # sockets and the broker: short, private, local, and gone after `up`

    @classmethod
    def locate(cls, environ: Mapping[str, str]) -> "Home":
        named = environ.get("NODEGLASS_HOME")
        path = Path(named).expanduser() if named else platformdirs.user_data_path("nodeglass")
        path = path.resolve()
        # Not $XDG_RUNTIME_DIR, which is removed at logout while `up` goes on in tmux.
        name = f"nodeglass-{os.getuid()}-{_fingerprint(path)}"
        return cls(path, Path(environ.get("NODEGLASS_RUNTIME_DIR") or "/tmp").absolute() / name)

    @property
    def config_file(self) -> Path:
        return self.path / "nodeglass.toml"

    @property
    def suite_folder(self) -> Path:
        return self.path / "suites"

    @property
    def template_folder(self) -> Path:
        return self.path / "templates"

    @property
    def cluster_names(self) -> Path:
        """This folder has a file for each `--cluster` destination, under the name it was given."""
        return self.path / "cluster-names"

    def fingerprint(self, *secret_names: str) -> str:
        """Returns a short digest that is the same on every machine that has these secrets."""
        return _fingerprint(" ".join(("fingerprint", *map(self.secret, secret_names))))

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            # SQLite would create it readable by all, and it holds sessions.
            os.close(os.open(self.path / "nodeglass.sqlite3", os.O_CREAT | os.O_RDONLY, 0o600))
        except OSError as error:
            raise ConfigError(
                f"{self.path} cannot be used: {error.strerror}. "
                "Set NODEGLASS_HOME to a folder that you can write to."
            ) from error

    def secret(self, name: str) -> str:
        """Returns a secret, and makes it on first use. Two processes that race get the same."""
        file = self.path / name
        try:
            if not file.exists():
                with tempfile.NamedTemporaryFile("w", dir=self.path) as draft:
                    draft.write(secrets.token_urlsafe(40) + "\n")
                    draft.flush()
                    os.link(draft.name, file)
        except FileExistsError:
            pass
        except OSError as error:
            raise ConfigError(f"{file} cannot be written: {error.strerror}.") from error
        value = file.read_text().strip()
        if len(value) < 32:
            raise ConfigError(f"{file} is too short to be a secret. Delete it to get a new one.")
        return value

    def network_file_system(self) -> str | None:
        """Returns the type of the home's file system if that is a network one."""
        mounts = [
            m for m in psutil.disk_partitions(all=True) if self.path.is_relative_to(m.mountpoint)
        ]
        # Of two mounts at one point, the later hides the earlier.
        mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
        return mount.fstype if mount and mount.fstype.startswith(_NETWORK) else None


def _fingerprint(of: Path | str) -> str:
    return hashlib.sha256(os.fsencode(of)).hexdigest()[:10]
