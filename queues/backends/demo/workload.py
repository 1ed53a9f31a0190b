"""This module defines the jobs that the demo's users run.

Each pattern keeps a set number of jobs in the queue and replaces those that end. Demand therefore
never drifts, and every kind of wait that the dashboard explains stays on show.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

from msgspec.structs import replace

from queues.backends.demo.accounts import USERS, VIEWER
from queues.backends.demo.world import GIB, MINUTE, Job, Shape, World


@dataclass(frozen=True, slots=True)
class JobPattern:
    user: str
    name: str
    count: int
    minutes: int  # the time limit
    shape: Shape
    qos: str = "normal"
    rest: int = 0  # at most this many minutes pass between one job's end and the next
    fate: str = ""  # left to chance if empty
    array: tuple[int, int] = (0, 0)  # tasks and throttle
    beside: Shape | None = None  # the second part of a heterogeneous job
    then: str = ""  # the name of a job that depends on this one


def _gpu(model: str, gpus: int, nodes: int = 1, partition: str = "gpu") -> Shape:
    cpus, gib = {"h100": (12, 200), "a100": (12, 100), "l40s": (8, 64)}.get(model, (4, 24))
    return Shape(partition, cpus * gpus, gib * GIB * gpus, model, gpus, nodes)


def _cpu(cpus: int, gib: int, nodes: int = 1, partition: str = "cpu") -> Shape:
    return Shape(partition, cpus, gib * GIB, nodes=nodes)


def _shards(count: int) -> Shape:
    return Shape("interactive", 2 * count, 16 * GIB * count, shards=count)


_RESERVED_NODE = replace(_gpu("h100", 8), reservation="paper-deadline")

PATTERNS = (
    # The second of these waits for the first, since both would pass the QOS's 20 GPUs.
    JobPattern(VIEWER, "finetune-8b", 2, 480, _gpu("a100", 4, nodes=3)),
    JobPattern(VIEWER, "reward-model", 1, 240, _gpu("h100", 2), then="score-samples"),
    JobPattern(VIEWER, "jupyter", 1, 480, _shards(2)),
    JobPattern(VIEWER, "lr-sweep", 1, 10, _gpu("l40s", 1), "low", array=(100, 8)),
    JobPattern(
        VIEWER, "test-loader", 1, 10, _cpu(4, 16, partition="debug"), rest=15, fate="FAILED"
    ),
    JobPattern(VIEWER, "build-index", 1, 10, _cpu(16, 32), rest=15, fate="TIMEOUT"),
    JobPattern(VIEWER, "tokenize", 1, 10, _cpu(8, 8), rest=15, fate="OUT_OF_MEMORY"),
    # Two of these leave one node of their partition idle, planned for the next.
    JobPattern("ines", "pretrain-30b", 4, 2160, _gpu("h100", 8, 4, "large"), "large"),
    JobPattern("kofi", "rlhf-ppo", 1, 1440, _gpu("h100", 8, nodes=2), "large"),
    JobPattern("kofi", "eval-harness", 9, 45, _gpu("h100", 1), rest=6),
    JobPattern("kofi", "long-context", 1, 4320, _gpu("h100", 8)),  # would run into the maintenance
    JobPattern("mei", "distill", 3, 720, _gpu("h100", 4), then="export-weights"),
    JobPattern("mei", "embed-corpus", 4, 120, _gpu("a100", 1), rest=10),
    JobPattern("arjun", "video-diffusion", 2, 1440, _RESERVED_NODE, "large"),
    JobPattern("arjun", "vit-ablation", 5, 360, _gpu("h100", 4)),
    JobPattern("sofia", "segment-3d", 7, 480, _gpu("h100", 2), rest=10),
    JobPattern("sofia", "notebook", 7, 360, _shards(2), rest=20),
    JobPattern("lars", "nerf-train", 9, 180, _gpu("l40s", 2), rest=10),
    JobPattern("lars", "augment", 1, 600, Shape("gpu", 64, 200 * GIB, "a100", 1)),  # strands 3 GPUs
    JobPattern("yuki", "grasp-policy", 1, 1440, _gpu("a100", 4)),  # more than the budget has left
    JobPattern("yuki", "sim-rollouts", 6, 240, _cpu(32, 64), rest=15),
    JobPattern("yuki", "rviz", 6, 240, _shards(3), rest=20),
    JobPattern("omar", "alphafold", 11, 300, _gpu("a100", 1, partition="bio"), rest=5),
    JobPattern(
        "omar", "cryoem-refine", 1, 900, Shape("bio", 16, 500 * GIB, "a100", 2)
    ),  # strands 2
    JobPattern("omar", "assembly", 3, 1800, _cpu(64, 2000, partition="bio")),
    JobPattern("freya", "variant-call", 1, 6, _cpu(8, 30), array=(500, 24)),
    JobPattern("freya", "gromacs", 8, 720, _gpu("a100", 2), rest=10),
    JobPattern("freya", "cellpose", 8, 120, _gpu("1g.10gb", 1, partition="interactive"), rest=20),
    JobPattern("tomas", "coupled-model", 1, 720, _gpu("a100", 4, 2), beside=_cpu(128, 400, 2)),
    JobPattern("tomas", "wrf-ensemble", 3, 960, _cpu(128, 400, 3), then="plot-fields"),
    JobPattern("nadia", "downscale", 3, 600, _gpu("h100", 4)),
    JobPattern("nadia", "regrid", 12, 90, _cpu(16, 120), rest=10),
    JobPattern("nadia", "xarray-lab", 3, 300, _gpu("2g.20gb", 1, partition="interactive"), rest=20),
    JobPattern("wei", "lattice-qcd", 5, 1440, _cpu(128, 250, 2)),
    JobPattern("wei", "neural-wavefn", 5, 480, _gpu("h100", 2), rest=10),
    JobPattern("wei", "ray-trace", 4, 200, _gpu("l40s", 1), rest=10),
    JobPattern("elena", "vasp-relax", 9, 360, _cpu(64, 128)),
    JobPattern("elena", "jet-tagger", 12, 150, _gpu("a100", 1), rest=10),
    JobPattern(
        "elena", "fit-spectra", 6, 240, _gpu("3g.40gb", 1, partition="interactive"), rest=20
    ),
)
_FATES = {"COMPLETED": 90, "FAILED": 5, "OUT_OF_MEMORY": 2, "TIMEOUT": 3}


def draw_end(rng: Random, limit_s: int, fate: str = "") -> tuple[int, str]:
    """Returns how long a job will run, and the state in which it will end."""
    fate = fate or rng.choices(list(_FATES), list(_FATES.values()))[0]
    low, high = {"COMPLETED": (0.4, 0.95), "TIMEOUT": (1, 1)}.get(fate, (0.1, 0.6))
    return round(limit_s * rng.uniform(low, high)), fate


def draw_task_end(rng: Random, task: Job) -> tuple[int, str]:
    """Every sixth task of the viewer's array fails, so that there are causes to group."""
    fate = "FAILED" if task.tasks[0] % 6 == 2 else "COMPLETED"
    return draw_end(rng, task.limit_s, fate if task.user == VIEWER else "")


def follower(pattern: JobPattern) -> JobPattern:
    return JobPattern(pattern.user, pattern.then, 1, 30, _cpu(8, 32))


def due(world: World) -> Iterator[JobPattern]:
    """Yields a job's pattern for every job that is missing from the queue."""
    present = Counter(
        job.pattern_name
        for job in world.jobs
        if (not job.ended_at or job.ended_at + job.rest_s > world.now)
        and job.het_id in (None, job.id)
        and not (job.array_id and job.started_at)
    )
    for pattern in PATTERNS:
        yield from [pattern] * (pattern.count - present[pattern.name])


def submit(world: World, pattern: JobPattern, rng: Random, at: int) -> None:
    runs_s, fate = draw_end(rng, pattern.minutes * MINUTE, pattern.fate)
    job = Job(
        id=world.new_id(),
        name=pattern.name,
        user=pattern.user,
        account=USERS[pattern.user][0],
        qos=pattern.qos,
        shape=pattern.shape,
        limit_s=pattern.minutes * MINUTE,
        submitted_at=at,
        runs_s=runs_s,
        fate=fate,
        rest_s=round(pattern.rest * MINUTE * rng.uniform(0.3, 1)),
    )
    world.jobs.append(job)
    tasks, job.throttle = pattern.array
    if tasks:
        job.array_id, job.tasks = job.id, (0, tasks - 1)
    if pattern.beside:
        job.het_id = job.id
        world.jobs.append(replace(job, id=world.new_id(), shape=pattern.beside))
    if pattern.then:
        submit(world, follower(pattern), rng, at)
        world.jobs[-1].after = (job.id,)
