"""This module runs commands on another machine, through the system's OpenSSH.

The login shell, which may be csh or fish, is only asked to start /bin/sh. That reads the quoted
command from stdin, and frames its output with a random mark, which tells it from banners and
start-up noise and proves that it arrived whole.
"""

import math
import os
import random
import re
import secrets
import shlex
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from queues.scheduler.backend import NotConnected
from queues.scheduler.transports import KEPT_VARIABLES, Reply, clean_environment, process
from queues.scheduler.transports.ssh_logins import UserLogin
from queues.scheduler.transports.ssh_master import SshMaster

_NOT_FOUND = 127
_NO_SESSION = "session request failed: Session open refused by peer"


class SshTransport:
    def __init__(
        self,
        destination: str,
        *,
        runtime_dir: Path,
        ssh_config: str | None = None,
        slurm_conf: str | None = None,
        slurm_bin: str | None = None,
        login: UserLogin | None = None,
    ) -> None:
        self._master = SshMaster(destination, ssh_config, runtime_dir, login)
        self._slurm_conf = slurm_conf
        self._slurm_bin = slurm_bin
        self._environment: dict[str, str] | None = None

    def connect(self, *, interactive: bool = False) -> bool:
        return self._master.open(interactive=interactive)

    def disconnect(self) -> None:
        self._master.close()

    def run(
        self,
        command: Sequence[str],
        *,
        timeout_s: float,
        stdin: str = "",
        variables: Mapping[str, str] | None = None,
    ) -> Reply:
        known = self._environment = self._environment or self._login_environment()
        settings = [f"{name}={value}" for name, value in {**known, **(variables or {})}.items()]
        # The far side needs its own time limit: a command there outlives a dropped connection.
        script = (
            f"limit=; command -v timeout >/dev/null && limit='timeout {math.ceil(timeout_s) + 1}'\n"
            f"printf %s {shlex.quote(stdin)} | $limit env -i {shlex.join([*settings, *command])}"
        )
        reply = self._shell(script, timeout_s, command[0])
        if reply.status == _NOT_FOUND:
            self._environment = None
            raise process.NotFound(
                f"{command[0]} is not on the PATH of {self._master.destination}, even in a login "
                "shell. Set the cluster's slurm_bin to the folder that holds Slurm's commands."
            )
        return reply

    def _login_environment(self) -> dict[str, str]:
        """Many sites put Slurm on the PATH, and set SLURM_CONF, only in login shells."""
        mark = secrets.token_hex(8)
        values = " ".join(f'"${name}"' for name in KEPT_VARIABLES)
        report = f'echo; printf "{mark}%s\\n" {values}'
        # csh takes -l only as its sole argument, so the login shell reads its command on stdin.
        in_login_shell = shlex.quote(f"exec /bin/sh -c {shlex.quote(report)}")
        script = f'{report}; printf "%s\\n" {in_login_shell} | "${{SHELL:-/bin/sh}}" -l'
        try:
            output = self._shell(script, 30, "The login shell").stdout
        except process.Interrupted as error:
            raise NotConnected(str(error)) from error
        lines = [line.removeprefix(mark) for line in output.split("\n") if line.startswith(mark)]
        # The last report is the login shell's, if it made one.
        inherited = dict(zip(KEPT_VARIABLES, lines[-len(KEPT_VARIABLES) :], strict=False))
        return clean_environment(inherited, self._slurm_conf, self._slurm_bin)

    def _shell(self, script: str, timeout_s: float, label: str) -> Reply:
        mark = secrets.token_hex(8)
        # In braces, a script that is cut short in transit does not run at all.
        framed = (
            f"{{ printf {mark}; printf {mark} >&2\n{script}\n"
            f"printf {mark}%s{mark} $?; printf {mark} >&2; exit 0; }}\n"
        )
        where = self._master.destination
        reply = self._in_a_session(framed, timeout_s, f"{label} on {where}")
        stdout, stderr = reply.output, reply.stderr.split(mark)
        marks = [found.span() for found in re.finditer(mark.encode(), stdout)]
        if len(marks) != 3 or len(stderr) != 3:
            noise = stdout[: marks[0][0]] if marks else stdout
            said = stderr[-1].strip()[-300:] or noise.strip()[-300:].decode(errors="replace")
            raise process.Interrupted(
                f"The connection to {where} ended before the answer was complete. {said}".strip()
            )
        (_, start), (end, after_end), (last, _) = marks
        status = int(stdout[after_end:last])
        del stdout[end:], stdout[:start]
        return Reply(status, stdout, stderr[1])

    def _in_a_session(self, script: str, timeout_s: float, label: str) -> Reply:
        """Waits for a free session: sshd refuses those beyond MaxSessions, and runs nothing."""
        command = [*self._master.session(), "/bin/sh"]
        began, waited_s = time.monotonic(), 0.0
        while waited_s < timeout_s / 2:
            left_s = timeout_s - int(waited_s)
            reply = process.run(
                command, environment=os.environ, timeout_s=left_s, stdin=script, label=label
            )
            if reply.status != 255 or reply.output or _NO_SESSION not in reply.stderr:
                return reply
            time.sleep(random.uniform(0.05, min(0.2 + waited_s / 2, 2)))
            waited_s = time.monotonic() - began
        raise NotConnected(
            f"{label} was not started: sshd allowed no further session (MaxSessions) "
            f"for {timeout_s / 2:g} s."
        )
