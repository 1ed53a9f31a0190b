"""This module runs a command as one user, and turns its failure into the right exception."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import Any

from queues.backends.slurm.call_log import CallLog
from queues.backends.slurm.text import config, failures, formats, history, requested_resources
from queues.backends.slurm.text.formats import Row
from queues.scheduler.backend import BackendError, Denied, NoAccounting, Unreachable
from queues.scheduler.transports import Reply, Transport
from queues.scheduler.transports.process import TimedOut

# slurmdbd's clients wait for a quarter of an hour, and the next collection waits for them.
ACCOUNTING_TIMEOUT_S = 20
# A window that accounting finds too wide is halved down to this, so a week takes 63 calls at most.
NARROWEST_WINDOW = timedelta(hours=6)
# The first shell is ours, so that we can end it even while a file system holds up the user's.
_IN_SHELL = '"$@"; exit'
_WITH_LIMIT = 'timeout -s KILL "$@"; exit'
_KILLED = 137
_NOT_ALLOWED = re.compile("sudo: a password is required|is not allowed to execute")


class Runner:
    def __init__(self, transport: Transport, timeout_s: float, prefix: Sequence[str]) -> None:
        self.transport, self.timeout_s, self.prefix = transport, timeout_s, prefix
        self.file_timeout_s = max(timeout_s / 4, min(timeout_s, 5))  # someone waits for a file
        self.calls = CallLog()

    def call(self, command: Sequence[str], **options: Any) -> Reply:
        at, began, reply = datetime.now(UTC), time.monotonic(), None
        try:
            reply = self.transport.run([*self.prefix, *command], **options)
            return reply
        finally:
            if command[0] not in ("sh", "mkdir"):
                self.calls.note(command[0], at, began, failed=reply is None or bool(reply.status))

    def run(
        self,
        command: Sequence[str],
        time_format: str = "%s",
        timeout_s: float | None = None,
        stdin: str = "",
    ) -> Reply:
        reply = self.call(
            command,
            timeout_s=timeout_s or self.timeout_s,
            stdin=stdin,
            # Times as epoch seconds, and lists of array tasks uncut.
            variables={"SLURM_TIME_FORMAT": time_format, "SLURM_BITSTR_LEN": "0"},
        )
        # Some commands report a lost controller and still exit with 0.
        if (reply.status or not reply.output) and failures.is_outage(command[0], reply.stderr):
            raise Unreachable(f"Slurm's controller does not answer: {last_lines(reply.stderr)}")
        return reply

    def output(
        self, command: Sequence[str], time_format: str = "%s", timeout_s: float | None = None
    ) -> bytearray:
        reply = self.run(command, time_format, timeout_s)
        if reply.status or failures.NO_JOBS_READ in reply.stderr:
            said = last_lines(reply.stderr or reply.stdout) or f"exit status {reply.status}"
            kind = Denied if failures.DENIED in said else BackendError
            raise kind(said if said.startswith(command[0]) else f"{command[0]}: {said}")
        return reply.output

    def ask(self, command: Sequence[str], timeout_s: float | None = None) -> str:
        return self.output(command, timeout_s=timeout_s).decode(errors="replace")

    def ask_accounting(self, command: Sequence[str]) -> str:
        try:
            return self.ask(command, timeout_s=min(self.timeout_s, ACCOUNTING_TIMEOUT_S))
        except BackendError as error:
            raise NoAccounting(f"Slurm's accounting database does not answer: {error}") from error

    def ask_unless_private(self, command: Sequence[str]) -> str | None:
        """Asks accounting, and returns None if its PrivateData forbids the question."""
        try:
            return self.ask_accounting(command)
        except NoAccounting as error:
            if failures.DENIED not in str(error):
                raise
            return None

    def sacct(self, columns: Sequence[str], options: Sequence[str]) -> Iterator[Row]:
        delimiter = formats.new_delimiter()
        layout = ("--noheader", "--noconvert", "--parsable", f"--delimiter={delimiter}")
        command = ["sacct", "--local", *layout, f"--format={','.join(columns)}", *options]
        return formats.rows(self.ask_accounting(command), delimiter, columns)

    def sacct_in_windows(
        self,
        options: Callable[[datetime, datetime | None], list[str]],
        start: datetime,
        end: datetime | None,
    ) -> Iterator[Row]:
        """Halves a period that accounting finds too wide. A job in both halves is listed twice."""
        try:
            return self.sacct(history.COLUMNS, options(start, end))
        except NoAccounting as error:
            if failures.TOO_WIDE not in str(error):
                raise
            if (span := (end or self.clock()) - start) <= NARROWEST_WINDOW:
                raise
        earlier = self.sacct_in_windows(options, start, start + span / 2)
        return chain(earlier, self.sacct_in_windows(options, start + span / 2, end))

    def on_nodes(self, command: Sequence[str], timeout_s: float) -> Reply:
        """Runs a command that talks to compute nodes. Their silence is no outage of the cluster."""
        try:
            return self.call(command, timeout_s=timeout_s)
        except TimedOut as error:
            raise BackendError(f"{command[0]} gave no answer within {timeout_s:g} s.") from error

    def on_files(
        self, script: str, arguments: Sequence[str], timeout_s: float = 0, stdin: str = ""
    ) -> Reply:
        """Runs a script without the prefix. The script must put that before what needs it."""
        command, timeout_s = (
            ["sh", "-c", script, "sh", *arguments],
            timeout_s or self.file_timeout_s,
        )
        try:
            return self.transport.run(command, timeout_s=timeout_s, stdin=stdin)
        except TimedOut as error:
            raise _hung(timeout_s) from error

    def in_shell(
        self,
        script: str,
        arguments: Sequence[str],
        timeout_s: float = 0,
        stdin: str = "",
        allowed: int = 0,
    ) -> Reply:
        """Runs a script wholly as the user. Any exit status but 0 and `allowed` is an error."""
        timeout_s = timeout_s or self.file_timeout_s
        limited = "sh", "-c", _WITH_LIMIT, "sh", f"{timeout_s:g}", "sh", "-c", script, "sh"
        reply = self.on_files(_IN_SHELL, [*self.prefix, *limited, *arguments], timeout_s + 2, stdin)
        if reply.status == _KILLED:
            raise _hung(timeout_s)
        if reply.status not in (0, allowed):
            raise BackendError(refusal(reply))
        return reply

    def clock(self) -> datetime:
        return config.clock(self.ask(config.CLOCK_COMMAND))


def last_lines(output: str) -> str:
    return " ".join(requested_resources.HARMLESS.sub("", output).strip().splitlines()[-2:])[:500]


def refusal(reply: Reply) -> str:
    if _NOT_ALLOWED.search(reply.stderr):
        return "sudo does not let Nodeglass do this. An admin can install its current sudoers file."
    return reply.stderr.strip().rpartition("\n")[2][-300:] or f"exit status {reply.status}"


def _hung(timeout_s: float) -> TimedOut:
    return TimedOut(f"The file system gave no answer within {timeout_s:g} s.")
