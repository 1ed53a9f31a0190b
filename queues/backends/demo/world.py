"""This module holds the simulation's stored state. Times are seconds since the epoch."""

from msgspec import Struct, field

from queues.scheduler.records import PlacementRecord

MINUTE, HOUR, DAY = 60, 3600, 86_400
GIB = 1024

_EXITS = {
    "COMPLETED": (0, 0),
    "FAILED": (1, 0),
    "CANCELLED": (0, 15),
    "TIMEOUT": (0, 15),
    "OUT_OF_MEMORY": (0, 125),
}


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
    named_node: str = ""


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

    @property
    def ends_by(self) -> int:
        return self.started_at + self.limit_s

    @property
    def amounts(self) -> dict[str, int]:
        """Returns the job's totals of the resources that quotas count."""
        shape = self.shape
        return {"cpu": shape.cpus * shape.nodes, "gres/gpu": shape.gpus * shape.nodes}


class World(Struct, kw_only=True):
    began_at: int
    now: int
    last_id: int
    jobs: list[Job] = field(default_factory=list)
    minutes_used: dict[str, dict[str, float]] = field(default_factory=dict)  # account, resource
    planned: tuple[str, ...] = ()
    draining: str = ""
    draining_since: int = 0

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
            job.exit = exit or _EXITS.get(state)
        for other in self.jobs:
            if job.id in other.after:
                # Real jobs only take turns, so any end will do.
                if state == "COMPLETED" or other.script:
                    other.after = tuple(id_ for id_ in other.after if id_ != job.id)
                else:
                    other.doomed_at = job.ended_at
