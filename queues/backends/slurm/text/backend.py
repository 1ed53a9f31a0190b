"""This module answers each call of the Backend protocol by running Slurm's commands."""

import contextlib
import random
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property, partial

from queues.backends.slurm.text import (
    accounts,
    actions,
    associations,
    config,
    diagnostics,
    events,
    failures,
    files,
    folders,
    formats,
    fresh_login,
    gpu_probe,
    history,
    job_scripts,
    jobs,
    licenses,
    nodes,
    partitions,
    placements,
    priorities,
    reservations,
    sbatch,
    sstat,
    staging,
    steps,
    switches,
    users,
)
from queues.backends.slurm.text.runner import Runner, last_lines, refusal
from queues.scheduler.actions import ActionType
from queues.scheduler.backend import Backend, BackendError, NoAccounting, ReadResult, Unreachable
from queues.scheduler.events import EventRecord
from queues.scheduler.files import FileChunk, FolderEntry, PathRecord, SearchResult
from queues.scheduler.records import (
    AllocationRecord,
    AssociationRecord,
    CallRecord,
    ClusterRecord,
    DiagnosticsRecord,
    IdentityRecord,
    JobDetailsRecord,
    JobRecord,
    LicenseRecord,
    NodeRecord,
    PartitionRecord,
    PlacementRecord,
    PriorityRecord,
    QosRecord,
    ReservationRecord,
    SwitchRecord,
    UnixUserRecord,
)
from queues.scheduler.scripts import JobScriptRecord, SbatchCall
from queues.scheduler.submissions import Outcome, Submission, SubmitResult, WillRunRecord
from queues.scheduler.transports import Transport
from queues.scheduler.transports.process import Interrupted, unless_killed
from queues.scheduler.usage import NodeSample, SstatRecord, UsageRecord

# Up to this many new jobs are cheaper to read one by one than with all the others.
FEW_JOBS = 3
# Up to this share of the queue, asking by id costs the controller less than listing all of it.
BY_ID_SHARE = 0.01
# At most this many jobs are read again alone, so hostile names cannot flood the controller.
MAX_REREADS = 25
# A job is searched for from this long before it was sent, since the clocks may differ.
CLOCK_SKEW = timedelta(days=1)

# Given a user and their key, it returns a transport and the words to put before each command.
Delegation = Callable[[str, str], tuple[Transport, Sequence[str]]]


class TextBackend(Backend):
    def __init__(
        self,
        transport: Transport,
        timeout_s: float = 60,
        delegation: Delegation | None = None,
        prefix: Sequence[str] = (),
    ) -> None:
        self._runner = Runner(transport, timeout_s, prefix)
        self._delegation = delegation
        self._report_columns = steps.COLUMNS_WITH_PATHS
        self._queue_length = 0

    def as_user(self, user: str, private_key: str = "") -> "TextBackend":
        if self._delegation is None:
            raise BackendError("This cluster is not set up for acting as its users.")
        transport, prefix = self._delegation(user, private_key)
        theirs = TextBackend(transport, self._runner.timeout_s, prefix=prefix)
        theirs._runner.calls = self._runner.calls
        return theirs

    def take_calls(self) -> list[CallRecord]:
        return self._runner.calls.take()

    def connect(self, *, interactive: bool = False) -> bool:
        return self._runner.transport.connect(interactive=interactive)

    def disconnect(self) -> None:
        self._runner.transport.disconnect()

    def identify(self) -> IdentityRecord:
        return config.identify(self._runner.ask(config.COMMAND))

    def describe(self) -> ClusterRecord:
        ask = self._runner.ask
        about = config.parse(ask(config.COMMAND), ask(config.IDENTITY_COMMAND))
        return replace(about, utc_offset_s=config.utc_offset_s(ask(config.OFFSET_COMMAND)))

    def clock(self) -> datetime:
        return self._runner.clock()

    def unix_users(self, names: Sequence[str]) -> list[UnixUserRecord]:
        return users.parse(self._runner.ask(users.command(names)), names)

    def group_members(self, groups: Sequence[str]) -> dict[str, list[str]]:
        return users.parse_groups(self._runner.ask(users.groups_command(groups)))

    def licenses(self) -> list[LicenseRecord]:
        return licenses.parse(self._runner.ask(licenses.COMMAND))

    def priorities(self) -> ReadResult[PriorityRecord]:
        return priorities.parse(self._runner.ask(priorities.COMMAND))

    def diagnostics(self) -> DiagnosticsRecord:
        return diagnostics.parse(self._runner.ask(diagnostics.COMMAND))

    def nodes(self) -> ReadResult[NodeRecord]:
        return nodes.parse(self._runner.ask(nodes.COMMAND))

    def partitions(self) -> ReadResult[PartitionRecord]:
        return partitions.parse(self._runner.ask(partitions.COMMAND))

    def switches(self) -> ReadResult[SwitchRecord]:
        ask = self._runner.ask
        replies = {"": ask(switches.COMMAND)}
        for name in switches.named_by(ask(partitions.COMMAND)):
            replies[name] = ask([*switches.COMMAND, name])
        return switches.parse(replies)

    def reservations(self) -> ReadResult[ReservationRecord]:
        return reservations.parse(self._runner.ask(reservations.COMMAND))

    def jobs(self, known: Container[int] = (), *filters: str) -> ReadResult[JobRecord]:
        delimiter = formats.new_delimiter()
        reading = jobs.parse(
            self._runner.output([*jobs.command(delimiter), *filters]), delimiter, known
        )
        if not filters:
            self._queue_length = len(reading.records) + len(reading.unchanged)
        return reading

    def placements(
        self, jobs: Sequence[AllocationRecord]
    ) -> Mapping[int, Sequence[PlacementRecord]]:
        mark = formats.new_delimiter()
        marked = placements.time_format(mark)
        found = {}
        if FEW_JOBS < len(jobs) <= self._queue_length * BY_ID_SHARE and not self._limits_calls:
            # It fails if one of them has just left the queue, and tells of the others all the same.
            reply = self._runner.run(
                placements.COMMAND, marked, stdin=placements.show_commands(jobs)
            )
            found = placements.parse_all(reply.output, mark, jobs)
        elif len(jobs) > FEW_JOBS:
            found = placements.parse_all(
                self._runner.output(placements.command(), marked), mark, jobs
            )
        doubtful = [job for job in jobs if job.job_id not in found]
        for job in random.sample(doubtful, min(len(doubtful), MAX_REREADS)):
            try:
                output = self._runner.output(placements.command(job), marked)
            except Unreachable:
                raise
            except BackendError:  # it has just left the queue
                continue
            if placed := placements.parse_one(output, mark, job):
                found[job.job_id] = placed
        return found

    def allocations(self) -> tuple[ReadResult[AssociationRecord], ReadResult[QosRecord]]:
        usage = self._runner.ask(associations.USAGE_COMMAND)
        cluster = associations.cluster_name(usage)
        listed = ""
        if cluster:
            columns = associations.ASSOCIATION_COLUMNS
            command = associations.sacctmgr_command("associations", columns, f"cluster={cluster}")
            listed = self._runner.ask_accounting(command)
        qos = self._runner.ask_accounting(
            associations.sacctmgr_command("qos", associations.qos_columns(usage))
        )
        coordinators = self._runner.ask_accounting(associations.COORDINATORS_COMMAND)
        found = associations.parse_associations(usage, listed, coordinators)
        if cluster and accounts.are_missing(found):
            found = accounts.added(found, self._runner.ask_accounting(accounts.command(cluster)))
        if any(one.fair_share for one in found.records):
            with contextlib.suppress(BackendError):  # two decimals are better than no allocations
                shares = self._runner.ask_accounting(priorities.SHARES_COMMAND)
                found = priorities.with_exact_shares(found, shares)
        return found, associations.parse_qos(usage, qos)

    def accounting_private_data(self) -> tuple[str, ...]:
        return config.accounting_private_data(
            self._runner.ask_accounting(config.ACCOUNTING_COMMAND)
        )

    def is_operator(self, user: str) -> bool:
        command = associations.sacctmgr_command("users", ("AdminLevel",), f"names={user}")
        return self._runner.ask_accounting(command).startswith(("Operator", "Admin"))

    def usage(self, job_ids: Sequence[int]) -> list[UsageRecord]:
        if not job_ids:  # to sacct, no ids mean all of today's jobs
            return []
        return steps.parse_usage(self._runner.sacct(steps.COLUMNS, history.with_ids(job_ids)))

    def sstat(self, jobs: Sequence[AllocationRecord], *, in_accounting: bool) -> list[SstatRecord]:
        if not jobs:
            return []
        reply = self._runner.on_nodes(sstat.command(jobs), sstat.TIMEOUT_S)
        if reply.status:
            raise BackendError(refusal(reply))
        found = sstat.parse(reply.stdout, reply.stderr, jobs)
        if not (found and in_accounting):
            return found
        rows = self._runner.sacct(steps.COLUMNS, history.with_ids([one.job_id for one in found]))
        recorded, submitted = steps.by_job(rows), {job.job_id: job.submitted_at for job in jobs}
        return [
            sstat.with_ended(one, recorded.get((one.job_id, submitted[one.job_id])))
            for one in found
        ]

    def sample_gpus(self, job_id: int, nodes: Sequence[str], gpus: int) -> list[NodeSample]:
        reply = self._runner.on_nodes(gpu_probe.command(job_id, nodes, gpus), gpu_probe.TIMEOUT_S)
        if reply.status and not reply.stdout:
            raise BackendError(refusal(reply))
        return gpu_probe.parse(reply.stdout, nodes, gpus)

    def history(self, start: datetime, end: datetime, user: str | None) -> ReadResult[JobRecord]:
        options = partial(history.ended, user)
        return history.parse(self._runner.sacct_in_windows(options, start, end))

    def recall(self, job_ids: Sequence[int]) -> ReadResult[JobRecord]:
        if not job_ids:
            return ReadResult([])
        options = ["--allocations", *history.with_ids(job_ids)]
        return history.parse(self._runner.sacct(history.COLUMNS, options))

    def events(self, name: str, start: datetime, end: datetime) -> ReadResult[EventRecord] | None:
        ask = self._runner.ask_unless_private
        if (listed := ask(events.command("event", name, start, end))) is None:
            return None
        return events.parse(listed, ask(events.command("reservation", name, start, end)) or "")

    def account_parents(self, name: str) -> Mapping[str, str]:
        conditions = "withdeleted", "wolimits", f"clusters={name}", 'users=""'
        command = associations.sacctmgr_command("assoc", ("Account", "ParentName"), *conditions)
        rows = (line.split("|") for line in self._runner.ask_accounting(command).splitlines())
        return {row[0]: row[1] for row in rows if len(row) > 1 and row[1]}

    def run_times(
        self, job_ids: Sequence[int], start: datetime, end: datetime
    ) -> Mapping[tuple[int, datetime], int]:
        options = history.truncated(job_ids, start, end)
        return history.parse_run_times(self._runner.sacct(history.RUN_TIME_COLUMNS, options))

    def job_details(self, job_id: int, submitted_at: datetime) -> JobDetailsRecord | None:
        columns = self._report_columns
        try:
            rows = self._runner.sacct(columns, history.with_ids([job_id]))
        except NoAccounting as error:
            if columns == steps.COLUMNS or "Invalid field" not in str(error):
                raise
            self._report_columns = steps.COLUMNS
            return self.job_details(job_id, submitted_at)
        return steps.parse(rows, job_id, submitted_at)

    def submit(self, submission: Submission) -> SubmitResult:
        try:
            made = unless_killed(
                self._runner.run(["mkdir", "-p", "--", submission.directory]), "mkdir"
            )
            if made.status:
                raise BackendError(last_lines(made.stderr) or f"mkdir: exit status {made.status}")
            if submission.files:
                self._stage(submission)
        except Interrupted as error:
            raise Unreachable(str(error)) from error
        command = [*sbatch.COMMAND, *submission.flags]
        try:
            reply = self._runner.call(
                command, timeout_s=self._runner.timeout_s, stdin=submission.script
            )
        except Interrupted as error:
            return SubmitResult(outcome=Outcome.UNKNOWN, message=str(error))
        return sbatch.parse(reply)

    def submit_script(self, call: SbatchCall) -> SubmitResult:
        return fresh_login.submit(self._runner, call)

    def job_script(
        self, job_id: int, display_id: str, submitted_at: datetime, *, in_accounting: bool
    ) -> JobScriptRecord:
        return job_scripts.read(self._runner, job_id, display_id, submitted_at, in_accounting)

    def will_run(
        self, script: str, flags: Sequence[str], utc_offset_s: int | None
    ) -> WillRunRecord:
        reply = self._runner.call(
            sbatch.will_run_command(flags),
            timeout_s=self._runner.timeout_s,
            stdin=script,
            variables={"SLURM_TIME_FORMAT": "%s", "TZ": sbatch.zone(utc_offset_s or 0)},
        )
        return sbatch.parse_will_run(reply)

    def find(self, name: str, *, since: datetime, in_accounting: bool) -> JobRecord | None:
        if queued := _all_readable(self.jobs((), "--me", f"--name={name}")):
            return max(queued, key=lambda job: job.submitted_at)
        if not in_accounting:
            return None
        options = partial(history.named, name)
        return history.latest(self._runner.sacct_in_windows(options, since - CLOCK_SKEW, None))

    def cancel(self, job_id: int, name: str) -> None:
        try:
            self._runner.ask(["scancel", f"--name={name}", str(job_id)])
        except BackendError as error:
            if failures.NO_SUCH_JOB not in str(error):
                raise

    def queued(self, job_id: int) -> Sequence[JobRecord]:
        try:
            reading = self.jobs((), f"--jobs={job_id}")
            # squeue folds waiting tasks into one range, held or not, and joins their reasons.
            if any("[" in job.display_id and "," in job.reason for job in reading.records):
                reading = self.jobs((), f"--jobs={job_id}", "--array")
        except BackendError as error:
            if failures.NO_SUCH_JOB not in str(error):
                raise
            return []
        return _all_readable(reading)

    def act(self, verb: ActionType, target: str, reason: str = "", state: str = "") -> str:
        command = actions.command(verb, target, reason, state)
        return actions.answer(unless_killed(self._runner.run(command), command[0]))

    def read_file(self, path: str, max_bytes: int, start: int | None = None) -> FileChunk | None:
        return files.read(self._runner, path, max_bytes, start)

    def modified_at(self, path: str) -> datetime | None:
        return files.modified_at(self._runner, path)

    def search_file(
        self, path: str, texts: Sequence[str], start: int, *, ignore_case: bool = False
    ) -> SearchResult:
        return files.search(self._runner, path, texts, start, ignore_case)

    def inspect_paths(self, paths: Sequence[str]) -> list[PathRecord]:
        return folders.inspect(self._runner, paths)

    def list_folder(self, path: str, containing: str = "") -> list[FolderEntry]:
        return folders.listing(self._runner, path, containing)

    def describe_entries(self, path: str, names: Sequence[bytes]) -> list[FolderEntry]:
        return folders.describe(self._runner, path, names)

    def replace_file(self, path: str, data: bytes, sha256: str) -> bool:
        return folders.replace(self._runner, path, data, sha256)

    @cached_property
    def _limits_calls(self) -> bool:
        return config.limits_calls(self._runner.ask(config.COMMAND))

    def _stage(self, submission: Submission) -> None:
        command = staging.command(submission.directory, self._runner.prefix)
        packed = staging.packed(submission.files)
        reply = self._runner.transport.run(command, timeout_s=self._runner.timeout_s, stdin=packed)
        if unless_killed(reply, "tar").status:
            raise BackendError(f"The job's files could not be written: {last_lines(reply.stderr)}")


def _all_readable(reading: ReadResult[JobRecord]) -> Sequence[JobRecord]:
    if reading.unreadable:
        raise BackendError(f"Slurm's record of job {min(reading.unreadable)} made no sense.")
    return reading.records
