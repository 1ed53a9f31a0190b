"""This module answers each call of the Backend protocol from the simulation."""

import os
import time
from collections.abc import Callable, Container, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn

from queues.backends.demo import accounts, admission, control, records, simulation, site
from queues.backends.demo.runner import Runner
from queues.backends.demo.store import Store
from queues.backends.demo.world import World
from queues.scheduler.backend import Backend, BackendError, ReadResult
from queues.scheduler.files import FileChunk
from queues.scheduler.records import (
    NODE_VERBS,
    PRIORITY_FACTORS,
    ActionType,
    AllocationRecord,
    AssociationRecord,
    ClusterRecord,
    IdentityRecord,
    JobDetailsRecord,
    JobRecord,
    NodeRecord,
    Outcome,
    PartitionRecord,
    PlacementRecord,
    PriorityRecord,
    QosRecord,
    ReservationRecord,
    Submission,
    SubmitResult,
    SwitchRecord,
    UnixUserRecord,
)


class DemoBackend(Backend):
    def __init__(
        self,
        state_dir: Path,
        run_jobs: bool,
        *,
        seed: int = 1,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._store = Store(state_dir.resolve(), seed, clock)
        self._home = self._store.directory / "home"
        self._run_jobs, self._clock = run_jobs, clock

    def as_user(self, user: str, private_key: str = "") -> "DemoBackend":
        raise BackendError("The demo cannot act for the users of a site.")

    def clock(self) -> datetime:
        return datetime.fromtimestamp(self._clock(), UTC)

    def unix_users(self, names: Sequence[str]) -> Sequence[UnixUserRecord]:
        return [
            UnixUserRecord(
                name=name, uid=uid, groups=(name, account), home=records.SIMULATED_HOMES + name
            )
            for uid, (name, (account, _)) in enumerate(accounts.USERS.items(), start=2001)
            if name in names
        ]

    def accounting_private_data(self) -> tuple[str, ...]:
        return ()

    def identify(self) -> IdentityRecord:
        return IdentityRecord(name="demo")

    def describe(self) -> ClusterRecord:
        with self._store.present():
            self._home.mkdir(exist_ok=True)
        return ClusterRecord(
            version="simulated",
            login_user=accounts.VIEWER,
            login_groups=(accounts.VIEWER, accounts.USERS[accounts.VIEWER][0]),
            login_home=str(self._home),
            has_accounting=True,
            enforces=("associations", "limits", "qos", "safe"),
            usage_half_life_s=0,
        )

    def nodes(self) -> ReadResult[NodeRecord]:
        return ReadResult(list(records.nodes(self._world())))

    def partitions(self) -> ReadResult[PartitionRecord]:
        return ReadResult(list(site.PARTITIONS.values()))

    def switches(self) -> ReadResult[SwitchRecord]:
        return ReadResult(site.SWITCHES)

    def reservations(self) -> ReadResult[ReservationRecord]:
        return ReadResult(site.reservations(self._world()))

    def jobs(self, known: Container[int] = ()) -> ReadResult[JobRecord]:
        world = self._world()
        oldest = world.now - simulation.FINISHED_SHOWN_S
        shown = (job for job in world.jobs if not job.ended_at or job.ended_at >= oldest)
        return ReadResult([records.job_record(job, world.now) for job in shown])

    def priorities(self) -> ReadResult[PriorityRecord]:
        world, found = self._world(), []
        for job in (one for one in world.jobs if not (one.started_at or one.ended_at)):
            named = accounts.priority_factors(job, world.now)
            factors = tuple(named.get(name, 0) for name in PRIORITY_FACTORS)
            found.append(PriorityRecord(job.id, job.shape.partition, sum(factors), factors))
        return ReadResult(found)

    def placements(
        self, jobs: Sequence[AllocationRecord]
    ) -> Mapping[int, Sequence[PlacementRecord]]:
        wanted = {job.job_id for job in jobs}
        running = self._world().in_state("RUNNING")
        return {job.id: job.placements for job in running if job.id in wanted}

    def allocations(self) -> tuple[ReadResult[AssociationRecord], ReadResult[QosRecord]]:
        usage = accounts.Usage(self._world())
        return ReadResult(list(usage.associations())), ReadResult(list(usage.qos()))

    def history(self, start: datetime, end: datetime, user: str | None) -> ReadResult[JobRecord]:
        ended = (job for job in self._ended() if user in (None, job.user))
        return ReadResult([job for job in ended if job.ended_at and start <= job.ended_at <= end])

    def recall(self, job_ids: Sequence[int]) -> ReadResult[JobRecord]:
        return ReadResult([job for job in self._ended() if job.job_id in job_ids])

    def job_details(self, job_id: int, submitted_at: datetime) -> JobDetailsRecord | None:
        world = self._world()
        for job in world.jobs:
            if (job.id, site.moment(job.submitted_at)) == (job_id, submitted_at):
                return records.report_record(job, world.now)
        return None

    def submit(self, submission: Submission) -> SubmitResult:
        try:
            job_id = self._start(submission)
        except admission.Refusal as refusal:
            return SubmitResult(outcome=Outcome.REJECTED, message=str(refusal))
        message = "The node is simulated: this job runs on, and measures, your own machine."
        return SubmitResult(outcome=Outcome.ACCEPTED, job_id=job_id, message=message)

    def will_run(self, *_: object, **__: object) -> NoReturn:
        raise BackendError("The demo has no Slurm to ask.")

    def find(self, name: str, *, since: datetime, in_accounting: bool) -> JobRecord | None:
        world = self._world()
        oldest = world.now - simulation.FINISHED_SHOWN_S
        if in_accounting:
            oldest = min(oldest, int(since.timestamp()))
        named = [
            job
            for job in world.jobs
            if (job.user, job.name) == (accounts.VIEWER, name)
            and (not job.ended_at or job.ended_at >= oldest)
        ]
        if not named:
            return None
        return records.job_record(max(named, key=lambda job: job.id), world.now)

    def cancel(self, job_id: int, name: str) -> None:
        with self._store.present() as world:
            jobs = [job for job in control.select(world, str(job_id)) if job.name == name]
            control.apply(world, ActionType.CANCEL, jobs, self._store.now())

    def queued(self, job_id: int) -> Sequence[JobRecord]:
        jobs = self.jobs().records
        return [job for job in jobs if job_id in (job.job_id, job.array_job_id, job.het_job_id)]

    def act(self, verb: ActionType, target: str, reason: str = "", state: str = "") -> str:
        if verb == ActionType.CHANGE:
            raise BackendError(
                "The demo's jobs cannot be changed. On a real cluster this one would."
            )
        if verb in NODE_VERBS:
            raise BackendError("You are not an administrator of the demo's cluster.")
        with self._store.present() as world:
            jobs = [job for job in control.select(world, target) if state in ("", job.state)]
            if not control.apply(world, verb, jobs, self._store.now()):
                raise BackendError(f"The state of job {target} does not allow that.")
        return ""

    def read_file(self, path: str, max_bytes: int, start: int | None = None) -> FileChunk | None:
        if path.startswith(records.SIMULATED_HOMES):
            text = "This job is simulated, so it prints nothing. A node check really runs.\n"
            return FileChunk(data=text.encode(), start=0, size_bytes=len(text))
        inside = self._under_home(path)
        if inside is None:
            raise BackendError(f"The demo reads only files under {self._home}.")
        try:
            with inside.open("rb") as file:
                size = file.seek(0, os.SEEK_END)
                start = start if start is not None and start < size else max(0, size - max_bytes)
                file.seek(start)
                data = file.read(min(size - start, max_bytes))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise BackendError(f"The demo cannot read {path}: {error.strerror}.") from error
        return FileChunk(data=data, start=start, size_bytes=size)

    def _ended(self) -> list[JobRecord]:
        world = self._world()
        return [records.job_record(job, world.now) for job in world.jobs if job.ended_at]

    def _world(self) -> World:
        with self._store.present() as world:
            return world

    def _under_home(self, path: str) -> Path | None:
        try:
            resolved = (self._home / path).resolve()
        except (ValueError, RuntimeError):  # a null byte, or a loop of links
            return None
        return resolved if resolved.is_relative_to(self._home) else None

    def _start(self, submission: Submission) -> int:
        if not self._run_jobs:
            raise admission.Refusal(
                "This demo runs no jobs, since they would run on the shared server. Preview the "
                "script here, or start `nodeglass up --demo` on your own machine."
            )
        directory = self._under_home(submission.directory)
        log_path = self._under_home(os.fspath(Path(submission.directory, submission.log_path)))
        with self._store.present() as world:
            now = max(self._store.now(), world.now)
            job = admission.admit(world, submission, now)
            if directory is None or log_path is None:
                raise admission.Refusal(f"Choose a directory and a log file under {self._home}.")
            job.log = str(log_path)
            try:
                runner = Runner(self._store, job, self._home, directory, log_path)
                runner.launch(submission.script, submission.files)
            except OSError as error:
                raise admission.Refusal(f"The job's files cannot be written: {error}") from error
            world.jobs.append(job)
            simulation.reschedule(world, now)
        return job.id
