"""This module holds the simulation's stored state. Times are seconds since the epoch."""

from collections.abc import Sequence

from msgspec import Struct, field

from queues.scheduler.backend import BackendError
from queues.scheduler.records import PlacementRecord, ShapeRecord

MINUTE, HOUR, DAY = 60, 3600, 86_400
GIB = 1024

EXITS = {
    "COMPLETED": (0, 0),
    "FAILED": (1, 0),
    "CANCELLED": (0, 15),
    "TIMEOUT": (0, 15),
    "OUT_OF_MEMORY": (0, 125),
}


class Refusal(BackendError):
    """The demo will not take a job or a change. The message says why, and what to do."""


class Shape(Struct, frozen=True, omit_defaults=True):
    """A shape is what a job asks for. Amounts are per node."""

    partition: str
    cpus: int
    memory_mib: int
    gpu_type: str = ""
    gpus: int = 0
    nodes: int = 1
    shards: int = 0
    reservation: str = ""
    named_node: str = ""  # this and the next are hostlists
    exclude: str = ""
    features: str = ""


class Program(Struct, frozen=True, omit_defaults=True):
    """A program describes how the demo pretends that a script behaves."""

    needs_mib: int = 0
    needs_s: int = 0
    error: str = ""  # what it prints before it fails
    exit_code: int = 0
    is_notebook: bool = False


class Batch(Struct, frozen=True, omit_defaults=True):
    """A batch records how one of the viewer's simulated jobs was submitted."""

    folder: str  # this and the next are relative to the home
    path: str  # of the script; blank if a copy was submitted
    submit_line: str
    program: Program
    output: str = ""
    error: str = ""


class Job(Struct, kw_only=True, omit_defaults=True):
    id: int
    name: str
    user: str
    account: str
    qos: str
    shape: Shape
    limit_s: int
    submitted_at: int
    runs_s: int  # once started, it ends after this long, in the state `fate`
    fate: str
    rest_s: int = 0  # how long after that its owner sends the next one
    state: str = "PENDING"
    reason: str = ""
    expected_start_at: int | None = None
    planned_nodes: tuple[str, ...] = ()  # those that are kept for its expected start
    started_at: int = 0
    ended_at: int = 0
    exit: tuple[int, int] | None = None  # code and signal
    placements: tuple[PlacementRecord, ...] = ()
    array_id: int | None = None
    tasks: tuple[int, int] = (0, 0)  # the first and the last that this row stands for
    throttle: int = 0
    het_id: int | None = None
    after: tuple[int, ...] = ()  # the jobs that it still depends on
    doomed_at: int = 0  # when one of those failed
    held: bool = False
    restarts: int = 0
    script: str = ""  # the files of a job that really runs
    log: str = ""
    batch: Batch | None = None  # of a script that a person submitted
    asked: ShapeRecord | None = None  # what `shape` was worked out from
    indices: tuple[int, ...] = ()  # all the row's tasks, if they may have gaps
    dependency: str = ""  # the conditions that a person set, as Slurm prints those still open
    begin_at: int = 0
    nice: int = 0
    fixed_priority: int = 0
    first_name: str = ""  # if it was renamed
    signals: tuple[tuple[int, str], ...] = ()  # each with the time at which it came

    @property
    def lead_id(self) -> int:
        return self.array_id or self.het_id or self.id

    @property
    def task_ids(self) -> Sequence[int]:
        return self.indices or range(self.tasks[0], self.tasks[1] + 1)

    @property
    def pattern_name(self) -> str:
        """Returns the name under which the workload sent the job, or "" if a person did."""
        return "" if self.batch or self.script else self.first_name or self.name

    @property
    def ends_by(self) -> int:
        return self.started_at + self.limit_s

    @property
    def amounts(self) -> dict[str, int]:
        """Returns the job's totals of the resources that quotas count."""
        shape = self.shape
        return {"cpu": shape.cpus * shape.nodes, "gres/gpu": shape.gpus * shape.nodes}


class Gap(Struct, frozen=True):
    """The simulation did not run in this time, so `past` makes up its jobs."""

    start: int
    end: int
    first_id: int
    busy_from: tuple[tuple[str, int], ...]  # the nodes that were taken before its end


class Maintenance(Struct, frozen=True):
    start: int
    end: int
    nodelist: str
    ignores_jobs: bool = False


class World(Struct, kw_only=True):
    began_at: int
    now: int
    last_id: int
    jobs: list[Job] = field(default_factory=list)
    minutes_used: dict[str, dict[str, float]] = field(default_factory=dict)  # account, resource
    planned: tuple[str, ...] = ()
    draining: str = ""
    draining_since: int = 0
    scripts: dict[int, bytes] = field(default_factory=dict)  # those submitted, by their job's id
    founded_at: int = 0
    gaps: list[Gap] = field(default_factory=list)
    cut_short: list[Job] = field(default_factory=list)  # others' jobs, as the last run left them
    # These are the viewer's doing. A node has its reason and its time, or None once it is resumed.
    drained: dict[str, tuple[str, int] | None] = field(default_factory=dict)
    maintenance: dict[str, Maintenance] = field(default_factory=dict)

    def new_id(self) -> int:
        self.last_id += 1
        return self.last_id

    def in_state(self, state: str) -> list[Job]:
        return [job for job in self.jobs if job.state == state]

    def end(self, job: Job, state: str, at: int, exit: tuple[int, int] | None = None) -> None:
        if job.ended_at:
            return
        job.state, job.ended_at = state, max(at, job.started_at, job.submitted_at)
        job.reason, job.expected_start_at = "", None
        if job.started_at:
            code = job.batch.program.exit_code if job.batch and state == "FAILED" else 0
            job.exit = exit or ((code, 0) if code else EXITS.get(state))
        for other in self.jobs:
            if job.id in other.after:
                # Real jobs only take turns, so any end will do.
                if state == "COMPLETED" or other.script:
                    other.after = tuple(id_ for id_ in other.after if id_ != job.id)
                else:
                    other.doomed_at = job.ended_at
