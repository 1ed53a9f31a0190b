"""This module answers each call of the Backend protocol from the simulation."""

import itertools
import time
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn

from queues.backends.demo import (
    accounts,
    administration,
    admission,
    control,
    past,
    records,
    samples,
    sbatch,
    simulation,
    site,
    usage,
)
from queues.backends.demo.home import Home
from queues.backends.demo.paths import inside
from queues.backends.demo.runner import Runner
from queues.backends.demo.store import Store
from queues.backends.demo.world import Job, Refusal, World
from queues.scheduler.actions import NODE_VERBS, RESERVATION_VERBS, ActionType
from queues.scheduler.backend import Backend, BackendError, ReadResult
from queues.scheduler.events import EventRecord
from queues.scheduler.records import (
    PRIORITY_FACTORS,
    AllocationRecord,
    AssociationRecord,
    ClusterRecord,
    IdentityRecord,
    JobDetailsRecord,
    JobRecord,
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
from queues.scheduler.settings import AdmissionRecord, PolicyRecord, SchedulingRecord
from queues.scheduler.submissions import Outcome, Submission, SubmitResult
from queues.scheduler.usage import NodeLoadRecord, NodeSample, UsageRecord

_SCHEDULING = SchedulingRecord(
    policy=PolicyRecord(memory_per_cpu_mib=site.MEMORY_PER_CPU_MIB),
    admission=AdmissionRecord(
        partition_limits="ANY",
        max_array_size=site.MAX_ARRAY_SIZE,
        max_array_tasks=site.MAX_ARRAY_TASKS,
    ),
)


class DemoBackend(Home, Backend):
    def __init__(
        self,
        state_dir: Path,
        run_jobs: bool,
        *,
        seed: int = 1,
        clock: Callable[[], float] = time.time,
    ) -> None:
        super().__init__(Store(state_dir.resolve(), seed, clock), is_writable=run_jobs)
        # A site's people are not told where the server keeps its files.
        self._shown_home = (
            self._home if run_jobs else Path(records.SIMULATED_HOMES, accounts.VIEWER)
        )
        self._run_jobs, self._clock = run_jobs, clock

    def as_user(self, user: str, private_key: str = "") -> "DemoBackend":
        raise BackendError("The demo cannot act for the users of a site.")

    def clock(self) -> datetime:
        return datetime.fromtimestamp(self._clock(), UTC)

    def unix_users(self, names: Sequence[str]) -> Sequence[UnixUserRecord]:
        homes = {name: records.SIMULATED_HOMES + name for name in names}
        homes[accounts.VIEWER] = str(self._shown_home)
        return [
            UnixUserRecord(name=name, uid=uid, groups=(name, account), home=homes[name])
            for uid, (name, (account, _)) in enumerate(accounts.USERS.items(), start=2001)
            if name in names
        ]

    def accounting_private_data(self) -> tuple[str, ...]:
        return ()

    def is_operator(self, user: str) -> bool:
        return user == accounts.VIEWER

    def identify(self) -> IdentityRecord:
        return IdentityRecord(name="demo")

    def describe(self) -> ClusterRecord:
        with self._store.present():
            self._seed()
        return ClusterRecord(
            version="simulated",
            login_user=accounts.VIEWER,
            login_groups=(accounts.VIEWER, accounts.USERS[accounts.VIEWER][0]),
            login_home=str(self._home),
            has_accounting=True,
            enforces=("associations", "limits", "qos", "safe"),
            usage_half_life_s=0,
            scheduling=_SCHEDULING,
        )

    def nodes(self) -> ReadResult[NodeRecord]:
        world, loads = self._world(), {}
        running = world.in_state("RUNNING")
        for name, hardware in site.NODES.items():
            here = [job for job in running if any(one.node == name for one in job.placements)]
            cpus, memory_mib = usage.node_load(here, name, world.now)
            loads[name] = NodeLoadRecord(cpus, round(hardware.memory_mib - memory_mib))
        return ReadResult(list(records.nodes(world)), loads=loads)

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
        return ReadResult([self._record(job, world) for job in shown])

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
        world, first, last = self._world(), start.timestamp(), end.timestamp()
        ended = (job for job in _accounted(world, first) if first <= job.ended_at <= last)
        return ReadResult([self._record(job, world) for job in ended if user in (None, job.user)])

    def events(self, name: str, start: datetime, end: datetime) -> ReadResult[EventRecord]:
        listed = past.events(self._world())
        return ReadResult(
            [one for one in listed if one.started_at < end and (one.ended_at or end) >= start]
        )

    def recall(self, job_ids: Sequence[int]) -> ReadResult[JobRecord]:
        world, wanted = self._world(), set(job_ids)
        ended = (job for job in _accounted(world) if job.id in wanted and job.ended_at)
        return ReadResult([self._record(job, world) for job in ended])

    def job_details(self, job_id: int, submitted_at: datetime) -> JobDetailsRecord | None:
        world = self._world()
        for job in (one for one in _accounted(world) if one.id == job_id):
            if (job.id, site.moment(job.submitted_at)) == (job_id, submitted_at):
                return records.report_record(job, world.now)
        return None

    def usage(self, job_ids: Sequence[int]) -> Sequence[UsageRecord]:
        wanted = set(job_ids)
        found = (usage.of_ended(job) for job in _accounted(self._world()) if job.id in wanted)
        return [record for record in found if record]

    def sample_gpus(self, job_id: int, nodes: Sequence[str], gpus: int) -> Sequence[NodeSample]:
        world = self._world()
        for job in world.in_state("RUNNING"):
            if (job.id, job.user) == (job_id, accounts.VIEWER):
                return [usage.sample(job, node, self._store.now()) for node in nodes]
        raise BackendError(f"Job {job_id} is no longer running.")

    def submit(self, submission: Submission) -> SubmitResult:
        try:
            job_id = self._start(submission)
        except Refusal as refusal:
            return SubmitResult(outcome=Outcome.REJECTED, message=str(refusal))
        message = "The node is simulated: this job runs on, and measures, your own machine."
        return SubmitResult(outcome=Outcome.ACCEPTED, job_id=job_id, message=message)

    def submit_script(self, call: SbatchCall) -> SubmitResult:
        try:
            if not self._run_jobs:
                raise Refusal(
                    "This demo takes no jobs. Start `nodeglass up --demo` on your own machine."
                )
            with self._store.present() as world:
                now = max(self._store.now(), world.now)
                job = sbatch.submit(world, self._home, call, now)
                simulation.reschedule(world, now)
        except Refusal as refusal:
            return SubmitResult(outcome=Outcome.REJECTED, message=str(refusal))
        message = "The demo simulates this job. Its script is not run."
        return SubmitResult(outcome=Outcome.ACCEPTED, job_id=job.id, message=message)

    def job_script(
        self, job_id: int, display_id: str, submitted_at: datetime, *, in_accounting: bool
    ) -> JobScriptRecord:
        world = self._world()
        for job in (one for one in world.jobs if one.id == job_id):
            if batch := samples.batch_of(job):
                return JobScriptRecord(
                    script=world.scripts.get(job.lead_id) or samples.script(job.pattern_name),
                    kept_by="controller",
                    submit_line=batch.submit_line,
                    command=batch.path and str(self._shown_home / batch.path),
                )
        return JobScriptRecord()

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
        return self._record(max(named, key=lambda job: job.id), world)

    def cancel(self, job_id: int, name: str) -> None:
        with self._store.present() as world:
            jobs = [job for job in control.select(world, str(job_id)) if job.name == name]
            control.apply(world, ActionType.CANCEL, jobs, self._store.now())

    def queued(self, job_id: int) -> Sequence[JobRecord]:
        jobs = self.jobs().records
        return [job for job in jobs if job_id in (job.job_id, job.array_job_id, job.het_job_id)]

    def act(self, verb: ActionType, target: str, reason: str = "", state: str = "") -> str:
        with self._store.present() as world:
            if verb in (*NODE_VERBS, *RESERVATION_VERBS):
                change = (
                    administration.change_nodes
                    if verb in NODE_VERBS
                    else administration.change_reservation
                )
                change(world, verb, target, reason, self._store.now())
                return ""
            jobs = [job for job in control.select(world, target) if state in ("", job.state)]
            if not control.apply(world, verb, jobs, self._store.now(), reason):
                raise BackendError(f"The state of job {target} does not allow that.")
        return ""

    def _record(self, job: Job, world: World) -> JobRecord:
        return records.job_record(job, world.now, self._shown_home)

    def _world(self) -> World:
        with self._store.present() as world:
            return world

    def _start(self, submission: Submission) -> int:
        if not self._run_jobs:
            raise Refusal(
                "This demo runs no jobs, since they would run on the shared server. Preview the "
                "script here, or start `nodeglass up --demo` on your own machine."
            )
        directory = inside(self._home, submission.directory)
        log_path = inside(self._home, Path(submission.directory, submission.log_path))
        with self._store.present() as world:
            now = max(self._store.now(), world.now)
            job = admission.admit(world, submission, now)
            if directory is None or log_path is None:
                raise Refusal(f"Choose a directory and a log file under {self._home}.")
            job.log = str(log_path)
            try:
                runner = Runner(self._store, job, self._home, directory, log_path)
                runner.launch(submission.script, submission.files)
            except OSError as error:
                raise Refusal(f"The job's files cannot be written: {error}") from error
            world.jobs.append(job)
            simulation.reschedule(world, now)
        return job.id


def _accounted(world: World, since: float = 0) -> Iterator[Job]:
    return itertools.chain(world.jobs, world.cut_short, past.jobs(world, since))
