"""Which commands to run, and what their failures mean."""

import random
import time
from collections.abc import Callable, Container, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from typing import Any

from queues.slurm.backend import BackendError, NoAccounting, Reading, Unreachable
from queues.slurm.calls import Calls
from queues.slurm.records import (
    AllocationRecord,
    AssociationRecord,
    CallRecord,
    ClusterRecord,
    DiagnosticsRecord,
    FilePiece,
    JobRecord,
    LicenseRecord,
    NodeRecord,
    Outcome,
    PartitionRecord,
    PlacementRecord,
    QosRecord,
    Receipt,
    ReportRecord,
    ReservationRecord,
    Sighting,
    Submission,
    SwitchRecord,
    UnixUserRecord,
    UsageRecord,
    Verb,
)
from queues.slurm.text import (
    accounting,
    actions,
    allocations,
    config,
    diagnostics,
    failures,
    files,
    history,
    jobs,
    layouts,
    licenses,
    nodes,
    partitions,
    placements,
    reservations,
    sbatch,
    shapes,
    staging,
    steps,
    switches,
    users,
)
from queues.slurm.transports import Reply, Transport
from queues.slurm.transports.process import Interrupted, unless_killed

# Up to this many new jobs are cheaper to read one by one than with all the others.
FEW_JOBS = 3
# Up to this share of the queue, asking by id costs the controller less than listing all of it.
BY_ID_SHARE = 0.01
# Doubtful jobs read again per collection, so that hostile names cannot flood the controller.
MAX_REREADS = 25
# slurmdbd's clients wait for a quarter of an hour, and the next collection waits for them.
ACCOUNTING_TIMEOUT_S = 20
# A window that accounting finds too wide is halved down to this, so a week takes 63 calls at most.
NARROWEST_WINDOW = timedelta(hours=6)


# For a user and their key: a transport, and what to put before each command on it.
Delegation = Callable[[str, str], tuple[Transport, Sequence[str]]]


class TextBackend:
    def __init__(
        self,
        transport: Transport,
        timeout_s: float = 60,
        delegation: Delegation | None = None,
        prefix: Sequence[str] = (),
    ) -> None:
        self._transport, self._prefix = transport, prefix
        self._timeout_s = timeout_s
        self._delegation = delegation
        self._report_columns = steps.COLUMNS_WITH_PATHS
        self._queue_length = 0
        self._calls = Calls()

    def as_user(self, user: str, private_key: str = "") -> "TextBackend":
        if self._delegation is None:
            raise BackendError("This cluster is not set up for acting as its users.")
        transport, prefix = self._delegation(user, private_key)
        theirs = TextBackend(transport, self._timeout_s, prefix=prefix)
        theirs._calls = self._calls
        return theirs

    def take_calls(self) -> list[CallRecord]:
        return self._calls.take()

    def connect(self, *, interactive: bool = False) -> bool:
        return self._transport.connect(interactive=interactive)

    def disconnect(self) -> None:
        self._transport.disconnect()

    def describe(self) -> ClusterRecord:
        return config.parse(self._ask(config.COMMAND), self._ask(config.IDENTITY_COMMAND))

    def clock(self) -> datetime:
        return config.clock(self._ask(config.CLOCK_COMMAND))

    def unix_users(self, names: Sequence[str]) -> list[UnixUserRecord]:
        return users.parse(self._ask(users.command(names)), names)

    def group_members(self, groups: Sequence[str]) -> dict[str, list[str]]:
        return users.parse_groups(self._ask(users.groups_command(groups)))

    def licenses(self) -> list[LicenseRecord]:
        return licenses.parse(self._ask(licenses.COMMAND))

    def diagnostics(self) -> DiagnosticsRecord:
        return diagnostics.parse(self._ask(diagnostics.COMMAND))

    def nodes(self) -> Reading[NodeRecord]:
        return nodes.parse(self._ask(nodes.COMMAND))

    def partitions(self) -> Reading[PartitionRecord]:
        return partitions.parse(self._ask(partitions.COMMAND))

    def switches(self) -> Reading[SwitchRecord]:
        return switches.parse(self._ask(switches.COMMAND))

    def reservations(self) -> Reading[ReservationRecord]:
        return reservations.parse(self._ask(reservations.COMMAND))

    def jobs(self, known: Container[int] = (), *filters: str) -> Reading[JobRecord]:
        delimiter = layouts.new_delimiter()
        reading = jobs.parse(self._output([*jobs.command(delimiter), *filters]), delimiter, known)
        if not filters:
            self._queue_length = len(reading.records) + len(reading.unchanged)
        return reading

    def placements(
        self, jobs: Sequence[AllocationRecord]
    ) -> Mapping[int, Sequence[PlacementRecord]]:
        mark = layouts.new_delimiter()
        marked = placements.time_format(mark)
        found = {}
        if FEW_JOBS < len(jobs) <= self._queue_length * BY_ID_SHARE and not self._limits_calls:
            # It fails if one of them has just left the queue, and tells of the others all the same.
            reply = self._run(placements.COMMAND, marked, stdin=placements.questions(jobs))
            found = placements.parse_all(reply.output, mark, jobs)
        elif len(jobs) > FEW_JOBS:
            found = placements.parse_all(self._output(placements.command(), marked), mark, jobs)
        doubtful = [job for job in jobs if job.job_id not in found]
        for job in random.sample(doubtful, min(len(doubtful), MAX_REREADS)):
            try:
                output = self._output(placements.command(job), marked)
            except Unreachable:
                raise
            except BackendError:  # it has just left the queue
                continue
            if placed := placements.parse_one(output, mark, job):
                found[job.job_id] = placed
        return found

    def allocations(self) -> tuple[Reading[AssociationRecord], Reading[QosRecord]]:
        usage = self._ask(allocations.USAGE_COMMAND)
        cluster = allocations.cluster_name(usage)
        listed = ""
        if cluster:
            columns = allocations.ASSOCIATION_COLUMNS
            command = allocations.sacctmgr_command("associations", columns, f"cluster={cluster}")
            listed = self._ask_accounting(command)
        qos = self._ask_accounting(allocations.sacctmgr_command("qos", allocations.QOS_COLUMNS))
        accounts = self._ask_accounting(allocations.COORDINATORS_COMMAND)
        associations = allocations.parse_associations(usage, listed, accounts)
        return associations, allocations.parse_qos(usage, qos)

    def accounting_private_data(self) -> tuple[str, ...]:
        return config.accounting_private_data(self._ask_accounting(config.ACCOUNTING_COMMAND))

    def is_operator(self, user: str) -> bool:
        command = allocations.sacctmgr_command("users", ("AdminLevel",), f"names={user}")
        return self._ask_accounting(command).startswith(("Operator", "Admin"))

    def usage(self, job_ids: Sequence[int]) -> list[UsageRecord]:
        if not job_ids:  # to sacct, no ids mean all of today's jobs
            return []
        delimiter = layouts.new_delimiter()
        text = self._ask_accounting(steps.command(job_ids, steps.COLUMNS, delimiter))
        return steps.parse_usage(layouts.rows(text, delimiter, steps.COLUMNS))

    def history(self, start: datetime, end: datetime, user: str | None) -> Reading[JobRecord]:
        delimiter = layouts.new_delimiter()
        text = self._ask_in_windows(partial(history.ended, user, delimiter), start, end)
        return history.parse(text, delimiter)

    def recall(self, job_ids: Sequence[int]) -> Reading[JobRecord]:
        if not job_ids:
            return Reading([])
        delimiter = layouts.new_delimiter()
        text = self._ask_accounting(history.command(history.with_ids(job_ids), delimiter))
        return history.parse(text, delimiter)

    def report(self, job_id: int, submitted_at: datetime) -> ReportRecord | None:
        delimiter, columns = layouts.new_delimiter(), self._report_columns
        try:
            text = self._ask_accounting(steps.command([job_id], columns, delimiter))
        except NoAccounting as error:
            if columns == steps.COLUMNS or "Invalid field" not in str(error):
                raise
            self._report_columns = steps.COLUMNS
            return self.report(job_id, submitted_at)
        return steps.parse(layouts.rows(text, delimiter, columns), job_id, submitted_at)

    def submit(self, submission: Submission) -> Receipt:
        try:
            made = unless_killed(self._run(["mkdir", "-p", "--", submission.directory]), "mkdir")
            if made.status:
                raise BackendError(_gist(made.stderr) or f"mkdir: exit status {made.status}")
            if submission.files:
                self._stage(submission)
        except Interrupted as error:
            raise Unreachable(str(error)) from error
        command = [
            *("sbatch", "--parsable", "--export=NONE", "--ignore-pbs", "--open-mode=append"),
            f"--job-name={submission.name}",
            f"--chdir={submission.directory}",
            f"--output={submission.log_path.replace('%', '%%')}",
        ]
        try:
            reply = self._call(command, timeout_s=self._timeout_s, stdin=submission.script)
        except Interrupted as error:
            return Receipt(outcome=Outcome.UNKNOWN, message=str(error))
        return sbatch.receipt(reply)

    def find(self, name: str, *, since: datetime, in_accounting: bool) -> Sighting | None:
        queued = self.jobs((), "--me", f"--name={name}")
        if queued.unreadable:
            raise BackendError(f"Slurm's record of job {min(queued.unreadable)} made no sense.")
        if queued.records:
            return Sighting.of(max(queued.records, key=lambda job: job.submitted_at))
        if not in_accounting:
            return None
        delimiter = layouts.new_delimiter()
        command = partial(accounting.command, name, delimiter)
        text = self._ask_in_windows(command, since - accounting.CLOCK_SKEW, None)
        return accounting.latest(text, delimiter)

    def cancel(self, job_id: int, name: str) -> None:
        try:
            self._ask(["scancel", f"--name={name}", str(job_id)])
        except BackendError as error:
            if failures.NO_SUCH_JOB not in str(error):
                raise

    def act(self, verb: Verb, target: str, reason: str = "") -> str:
        command = actions.command(verb, target, reason)
        return actions.answer(unless_killed(self._run(command), command[0]))

    def read_file(self, path: str, max_bytes: int, start: int | None = None) -> FilePiece | None:
        command = files.command(path, max_bytes, start, self._prefix)
        return files.parse(self._transport.run(command, timeout_s=self._timeout_s), max_bytes)

    @cached_property
    def _limits_calls(self) -> bool:
        return config.limits_calls(self._ask(config.COMMAND))

    def _stage(self, submission: Submission) -> None:
        command = staging.command(submission.directory, self._prefix)
        packed = staging.packed(submission.files)
        reply = self._transport.run(command, timeout_s=self._timeout_s, stdin=packed)
        if unless_killed(reply, "tar").status:
            raise BackendError(f"The job's files could not be written: {_gist(reply.stderr)}")

    def _call(self, command: Sequence[str], **options: Any) -> Reply:
        at, began, reply = datetime.now(UTC), time.monotonic(), None
        try:
            reply = self._transport.run([*self._prefix, *command], **options)
            return reply
        finally:
            if command[0] not in ("sh", "mkdir"):
                self._calls.note(command[0], at, began, failed=reply is None or bool(reply.status))

    def _run(
        self,
        command: Sequence[str],
        time_format: str = "%s",
        timeout_s: float | None = None,
        stdin: str = "",
    ) -> Reply:
        reply = self._call(
            command,
            timeout_s=timeout_s or self._timeout_s,
            stdin=stdin,
            # Times as epoch seconds, and lists of array tasks uncut.
            variables={"SLURM_TIME_FORMAT": time_format, "SLURM_BITSTR_LEN": "0"},
        )
        # Some commands report a lost controller and still exit with 0.
        if (reply.status or not reply.output) and failures.is_outage(command[0], reply.stderr):
            raise Unreachable(f"Slurm's controller does not answer: {_gist(reply.stderr)}")
        return reply

    def _ask(self, command: Sequence[str], timeout_s: float | None = None) -> str:
        return self._output(command, timeout_s=timeout_s).decode(errors="replace")

    def _output(
        self, command: Sequence[str], time_format: str = "%s", timeout_s: float | None = None
    ) -> bytearray:
        reply = self._run(command, time_format, timeout_s)
        if reply.status or failures.NO_JOBS_READ in reply.stderr:
            said = _gist(reply.stderr or reply.stdout) or f"exit status {reply.status}"
            raise BackendError(said if said.startswith(command[0]) else f"{command[0]}: {said}")
        return reply.output

    def _ask_accounting(self, command: Sequence[str]) -> str:
        try:
            return self._ask(command, timeout_s=min(self._timeout_s, ACCOUNTING_TIMEOUT_S))
        except BackendError as error:
            raise NoAccounting(f"Slurm's accounting database does not answer: {error}") from error

    def _ask_in_windows(
        self,
        command: Callable[[datetime, datetime | None], list[str]],
        start: datetime,
        end: datetime | None,
    ) -> str:
        """A job that touches two windows is listed twice."""
        try:
            return self._ask_accounting(command(start, end))
        except NoAccounting as error:
            if failures.TOO_WIDE not in str(error):
                raise
            if (span := (end or self.clock()) - start) <= NARROWEST_WINDOW:
                raise
        earlier = self._ask_in_windows(command, start, start + span / 2)
        return earlier + self._ask_in_windows(command, start + span / 2, end)


def _gist(output: str) -> str:
    return " ".join(shapes.HARMLESS.sub("", output).strip().splitlines()[-2:])[:500]
