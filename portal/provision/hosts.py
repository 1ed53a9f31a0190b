"""This module runs our scripts on the hosts, as the login user or as root."""

import base64
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from portal.provision import ProvisionError
from queues.scheduler.backend import BackendError
from queues.scheduler.transports import Reply, Transport

Item = TypeVar("Item")
Result = TypeVar("Result")

LOCALHOST = "localhost"
_SCRIPTS = Path(__file__).with_name("scripts")
_AT_ONCE = 16
TIMEOUT_S = 240
# A status of 127 would read as a missing Slurm to the transport.
_PLAIN_STATUS = ("sh", "-c", '"$@" || exit 1', "sh")
# setsid detaches sudo from the terminal, which it would try to take from the background.
_SUDO = ("setsid", "--wait", "sudo")
_WANTS_PASSWORD = re.compile("password is required|authentication is required")  # sudo; sudo-rs


class Host:
    def __init__(self, destination: str, transport: Transport) -> None:
        self.destination, self.transport = destination, transport
        self._sudo: tuple[str, ...] = ()
        self._password = ""

    def become_root(self, ask_password: Callable[[str], str]) -> None:
        if self._send(["id", "-u"]).stdout.strip() == "0":
            return
        self._sudo = (*_SUDO, "--non-interactive", "--")
        reply = self._send([*self._sudo, "true"])
        if reply.status and _WANTS_PASSWORD.search(reply.stderr):
            self._password = ask_password(self.destination)
            self._sudo = (*_SUDO, "--reset-timestamp", "--stdin", "--prompt=", "--")
            reply = self._send([*self._sudo, "true"], f"{self._password}\n")
        if reply.status:
            raise ProvisionError(
                f"{self.destination}: sudo failed: {_error_text(reply)} "
                "Log in as root, or as a user who may use sudo, with the right password."
            )

    def attempt(
        self,
        script: str,
        *arguments: str,
        stdin: str = "",
        root: bool = True,
        timeout_s: int = TIMEOUT_S,
    ) -> Reply:
        text = "".join((_SCRIPTS / f"{name}.sh").read_text() for name in ("common", script))
        # The transport's own limit cannot end what runs as root.
        command = ["timeout", str(timeout_s), "sh", "-c", text, script, *arguments]
        sudo, password = (self._sudo, self._password) if root else ((), "")
        return self._send([*sudo, *command], f"{password}\n-- input --\n{stdin}", timeout_s + 10)

    def run(self, doing: str, *script: str, timeout_s: int = TIMEOUT_S, **options: Any) -> str:
        """Works like `attempt`, but returns the output, or raises an error that names `doing`."""
        reply = self.attempt(*script, timeout_s=timeout_s, **options)
        if reply.status:
            output = _error_text(reply) or f"It said nothing, and had {timeout_s} s."
            raise ProvisionError(f"{self.destination}: {doing} failed: {output}")
        return reply.stdout

    def ask(self, script: str, *arguments: str, root: bool = True) -> dict[str, bytes]:
        """Runs a script that prints keys with base64 values, and returns them decoded."""
        lines = self.run("looking at it", script, *arguments, root=root).splitlines()
        pairs = (line.partition(" ") for line in lines)
        return {key: base64.b64decode(value) for key, _, value in pairs}

    def _send(self, command: list[str], stdin: str = "", timeout_s: int = 60) -> Reply:
        try:
            return self.transport.run([*_PLAIN_STATUS, *command], stdin=stdin, timeout_s=timeout_s)
        except BackendError as error:
            raise ProvisionError(f"{self.destination}: {error}") from error


def on_each(items: Iterable[Item], work: Callable[[Item], Result]) -> list[Result]:
    """Works on the items in parallel. A failure lets the others finish, and all are reported."""
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        futures = [pool.submit(work, item) for item in items]
    errors = [future.exception() for future in futures]
    if problems := [one for e in errors if isinstance(e, ProvisionError) for one in e.args]:
        raise ProvisionError(*problems)
    return [future.result() for future in futures]


def _error_text(reply: Reply) -> str:
    lines = (reply.stderr.strip() or reply.stdout.strip()).splitlines()
    return " ".join(line.strip() for line in lines[-8:])[-800:]
