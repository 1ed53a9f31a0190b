"""This module answers each call of the Backend protocol by running Slurm's commands."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property, partial

from queues.backends.slurm.text import (
    actions,
    allocations,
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
    steps,
    submissions,
    switches,
    users,
)
from queues.backends.slurm.text.runner import Runner, refusal
from queues.scheduler.actions import ActionType
from queues.scheduler.backend import Backend, BackendError, NoAccounting, ReadResult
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
from queues.scheduler.submissions import Submission, SubmitResult, WillRunRecord
from queues.scheduler.transports import Transport
from queues.scheduler.transports.process import unless_killed
from queues.scheduler.usage import NodeSample, SstatRecord, UsageRecord

# Up to this share of the queue, asking by id costs the controller less than listing all of it.
BY_ID_SHARE = 0.01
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
        zone = ask(config.ZONE_COMMAND)
        return replace(
            about, utc_offset_s=config.utc_offset_s(zone), time_zone=config.time_zone(zone)
        )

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
        is_small_share = placements.FEW_JOBS < len(jobs) <= self._queue_length * BY_ID_SHARE
        return placements.read(self._runner, jobs, by_id=is_small_share and not self._limits_calls)

    def allocations(self) -> tuple[ReadResult[AssociationRecord], ReadResult[QosRecord]]:
        return allocations.read(self._runner)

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
        return sstat.read(self._runner, jobs, in_accounting)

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
        return submissions.submit(self._runner, submission)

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


def _all_readable(reading: ReadResult[JobRecord]) -> Sequence[JobRecord]:
    if reading.unreadable:
        raise BackendError(f"Slurm's record of job {min(reading.unreadable)} made no sense.")
    return reading.records
