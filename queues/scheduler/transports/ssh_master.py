"""All our processes share one OpenSSH master connection for each destination."""

import contextlib
import fcntl
import hashlib
import os
import re
import shlex
import subprocess
import tempfile
import time
from functools import cached_property
from pathlib import Path

from queues.scheduler.backend import BackendError, NotConnected
from queues.scheduler.transports import Reply, process
from queues.scheduler.transports.sockets import is_listened_on, make_private_directory
from queues.scheduler.transports.ssh_logins import UserLogin, without_askpass

# Sites ban addresses that keep failing to log in.
RETRY_LOGIN_AFTER_S = 600
RETRY_USERS_LOGIN_AFTER_S = 30  # for workers; a request of the user's own is tried at once

# These undo what an ssh config may set for interactive use. All else in it is honoured.
_OPTIONS = (
    "RequestTTY=no",
    "ClearAllForwardings=yes",
    "ForwardX11=no",
    "PermitLocalCommand=no",
    "LogLevel=ERROR",
    "ConnectTimeout=20",
    "ServerAliveInterval=15",
)
# An ssh that is older than an option stops at it. IgnoreUnknown would replace the config's own.
_SINCE_7_6 = ("-oRemoteCommand=none",)
_SINCE_8_7 = ("-oSessionType=default", "-oStdinNull=no", "-oForkAfterAuthentication=no")
# Should the master die or refuse the session, fail rather than log in afresh.
_NO_OTHER_WAY = ("-oControlMaster=no", "-oBatchMode=yes", "-oProxyCommand=false")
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
        self._options = [*(["-F", config] if config else []), *(f"-o{o}" for o in _OPTIONS)]
        self._host = destination
        if login:  # the agent is the service's
            self._options += ["-l", login.user, "-oForwardAgent=no", "-oAddKeysToAgent=no"]
            # Before 7.7, the destination's user wins over -l.
            self._host = re.sub(r"^(ssh://)?.*@", r"\1", destination)

    @cached_property
    def _version(self) -> tuple[int, int]:
        said = process.run(["ssh", "-V"], environment=os.environ, timeout_s=10).stderr
        found = re.search(r"OpenSSH\D*([0-9]+)\.([0-9]+)", said)
        return (int(found[1]), int(found[2])) if found else (0, 0)

    @property
    def _ssh(self) -> list[str]:
        return ["ssh", *self._options, *(_SINCE_7_6 if self._version >= (7, 6) else ())]

    def session(self) -> list[str]:
        """Returns the ssh command that reaches the host through a live master."""
        try:
            control = self._live_control()
            if control is None:
                self.open()
                control = self._ours
            plain = _SINCE_8_7 if self._version >= (8, 7) else ()
        except process.Interrupted as error:
            raise NotConnected(str(error)) from error
        return [*self._ssh, *control, *plain, *_NO_OTHER_WAY, "--", self._host]

    def open(self, *, interactive: bool = False) -> bool:
        make_private_directory(self._socket.parent)
        with self._socket.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self._live_control() is not None:
                return False
            if not interactive and self._refused_lately():
                raise NotConnected(self._refusal.read_text())
            self._socket.unlink(missing_ok=True)
            self._log_in(interactive and not self._login)  # a user has no terminal here
            self._refusal.unlink(missing_ok=True)
            return True

    def close(self) -> None:
        if self._has_socket():
            self._ask(*self._ours, "-O", "exit")

    def _has_socket(self) -> bool:
        return self._socket.exists() and self._socket.stat().st_uid == os.getuid()

    def _live_control(self) -> list[str] | None:
        """Returns the options for our own master, or else for one that the user keeps open."""
        if self._has_socket() and is_listened_on(self._socket):
            return self._ours
        # That one could be the service's, so it never carries a user's commands.
        if self._login or self._ask("-O", "check").status:
            return None
        # By its path, since our ProxyCommand would change a name that is made with %C.
        found = re.search("^controlpath (.+)", self._ask("-G").stdout, re.MULTILINE)
        return ["-S", found[1].replace("%", "%%")] if found else None

    def _ask(self, *request: str) -> Reply:
        command = [*self._ssh, *request, "--", self._host]
        return process.run(command, environment=os.environ, timeout_s=10)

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
                    [*self._ssh, *master, *keys, "--", self._host],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=errors,
                    # A jump host's ssh ignores BatchMode, so leave it no way to ask.
                    env=os.environ if interactive else without_askpass(),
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
            f"It is tried again only every {RETRY_LOGIN_AFTER_S // 60} minutes."
            f" To log in now, run `nodeglass connect {shlex.quote(self.destination)}`"
            " in a terminal on the machine where Nodeglass runs."
        )


def close_all(runtime_dir: Path) -> None:
    """Closes every ssh master, since they are detached and would outlive our processes."""
    for socket in runtime_dir.glob("ssh-*"):
        if socket.is_socket():
            command = ["ssh", "-F", os.devnull, "-S", str(socket), "-O", "exit", "any"]
            with contextlib.suppress(BackendError):
                process.run(command, environment=os.environ, timeout_s=10)
