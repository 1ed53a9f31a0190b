"""One OpenSSH master connection per destination, shared by all our processes."""

import contextlib
import fcntl
import hashlib
import os
import re
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

from queues.slurm.backend import BackendError, NotConnected
from queues.slurm.transports import process
from queues.slurm.transports.sockets import is_listened_on, make_private_directory
from queues.slurm.transports.ssh_logins import UserLogin

# Sites ban addresses that keep failing to log in.
RETRY_LOGIN_AFTER_S = 600
RETRY_USERS_LOGIN_AFTER_S = 30  # they are waiting, and may just have installed their key

# These undo what an ssh config may set for interactive use. All else in it is honoured.
_OPTIONS = (
    "RequestTTY=no",
    "RemoteCommand=none",
    "ClearAllForwardings=yes",
    "ForwardX11=no",
    "PermitLocalCommand=no",
    "LogLevel=ERROR",
    "ConnectTimeout=20",
    "ServerAliveInterval=15",
)
_REFUSED = re.compile("Permission denied|Host key verification failed|Too many authentication")


class SshMaster:
    def __init__(
        self,
        destination: str,
        config: str | None,
        runtime_dir: Path,
        login: UserLogin | None = None,
    ) -> None:
        self.destination, self._login = destination, login
        who = (login.user, login.private_key) if login else None
        key = hashlib.sha256(repr((destination, config, who)).encode()).hexdigest()[:12]
        self._socket = runtime_dir / f"ssh-{key}"
        self._refusal = self._socket.with_suffix(".refused")
        self._ours = ["-S", str(self._socket)]
        self._ssh = ["ssh", *(["-F", config] if config else []), *(f"-o{o}" for o in _OPTIONS)]
        if login:  # -l wins over a user in the destination; the agent is the service's
            self._ssh += ["-l", login.user, "-oForwardAgent=no"]

    def session(self) -> list[str]:
        """The ssh command that reaches the host through a live master."""
        control = self._live_control()
        if control is None:
            self.open()
            control = self._ours
        # Should the master die this instant, fail rather than log in afresh.
        direct = ["-oControlMaster=no", "-oBatchMode=yes", "-oProxyCommand=false"]
        return [*self._ssh, *control, *(direct if control else direct[:2]), "--", self.destination]

    def open(self, *, interactive: bool = False) -> bool:
        make_private_directory(self._socket.parent)
        with self._socket.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self._live_control() is not None:
                return False
            if not interactive and self._refused_lately():
                raise NotConnected(self._refusal.read_text())
            self._socket.unlink(missing_ok=True)
            self._log_in(interactive)
            self._refusal.unlink(missing_ok=True)
            return True

    def close(self) -> None:
        if self._has_socket():
            self._control("exit", self._ours)

    def _has_socket(self) -> bool:
        return self._socket.exists() and self._socket.stat().st_uid == os.getuid()

    def _live_control(self) -> list[str] | None:
        """Our own master, or else one that the user's ssh config keeps open."""
        if self._has_socket() and is_listened_on(self._socket):
            return self._ours
        # That one could be the service's, so it never carries a user's commands.
        return [] if not self._login and self._control("check", []) else None

    def _control(self, request: str, control: list[str]) -> bool:
        command = [*self._ssh, *control, "-O", request, "--", self.destination]
        return process.run(command, environment=os.environ, timeout_s=10).status == 0

    def _refused_lately(self) -> bool:
        pause_s = RETRY_USERS_LOGIN_AFTER_S if self._login else RETRY_LOGIN_AFTER_S
        try:
            return time.time() - self._refusal.stat().st_mtime < pause_s
        except FileNotFoundError:
            return False

    def _log_in(self, interactive: bool) -> None:
        batch = [] if interactive else ["-oBatchMode=yes"]
        master = [
            "-fN",
            "-oControlMaster=yes",
            f"-oControlPersist={'10m' if self._login else '1h'}",
            *self._ours,
            *batch,
        ]
        # A file, not a pipe: the master and its jump hosts keep their stderr open.
        with tempfile.TemporaryFile("w+", errors="replace") as errors, self._credentials() as keys:
            try:
                status = subprocess.run(
                    [*self._ssh, *master, *keys, "--", self.destination],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=errors,
                    # A jump host's ssh ignores BatchMode, so leave it no way to ask.
                    env=os.environ | ({} if interactive else {"SSH_ASKPASS_REQUIRE": "never"}),
                    start_new_session=not interactive,
                    timeout=None if interactive else 45,
                ).returncode
            except subprocess.TimeoutExpired as error:
                raise NotConnected(f"ssh to {self.destination} did not connect in 45 s.") from error
            errors.seek(0)
            said = errors.read().strip()
        if status == 0:
            return
        message = f"ssh to {self.destination} failed: {' '.join(said.splitlines()[-2:])}"
        if _REFUSED.search(said):
            message += f" {self._login.advice if self._login else self._how_to_renew()}"
            self._refusal.write_text(message)
        raise NotConnected(message)

    def _credentials(self) -> contextlib.AbstractContextManager[list[str]]:
        if self._login:
            return self._login.credentials(self._socket.parent)
        return contextlib.nullcontext([])

    def _how_to_renew(self) -> str:
        return (
            f"To log in again, run `nodeglass connect {shlex.quote(self.destination)}`"
            " in a terminal on the machine where Nodeglass runs."
        )


def close_all(runtime_dir: Path) -> None:
    """Users' connections belong to no process of ours, and would outlive them all."""
    for socket in runtime_dir.glob("ssh-*"):
        if socket.is_socket():
            command = ["ssh", "-F", os.devnull, "-S", str(socket), "-O", "exit", "any"]
            with contextlib.suppress(BackendError):
                process.run(command, environment=os.environ, timeout_s=10)
