"""This module defines the viewer's sample project, with a script for each of their jobs."""

from collections.abc import Iterator
from functools import cache

from queues.backends.demo import plot, programs, workload
from queues.backends.demo.accounts import VIEWER
from queues.backends.demo.world import GIB, MINUTE, Batch, Job
from queues.scheduler.sbatch_options import clock_time

_PROJECT = "language-model"
_README = f"""\
# A sample project

The demo never runs a script. It reads the header, queues a simulated job and makes up its log.

Some things to try:

- tokenize.sbatch runs out of memory, and build-index.sbatch out of time. Submit one, open the
  job when it has failed, and run it again with more.
- test-loader.sbatch names a file that is not in configs/. Edit the script and run it again.
- Set batch_size above {programs.MAX_BATCH_SIZE} in configs/train.yaml, and
  submit lr-sweep.sbatch: its GPUs run out of memory.
- Some tasks of the array lr-sweep fail by chance. Open one, and run the failed tasks again.
"""
_TEXTS = {
    "README.md": _README,
    "configs/train.yaml": "model: base-8b\ndata: data/tokens\nbatch_size: 32\nepochs: 3\n",
    "configs/loader.yaml": "data: data/tokens\nworkers: 4\nshuffle: true\n",
}
_COMMANDS = {
    "finetune-8b": 'srun python -m lm.finetune --config configs/train.yaml --run "${1:-trial}"',
    "reward-model": "python -m lm.reward --config configs/train.yaml",
    "score-samples": "python -m lm.score --out results/scores.csv",
    "jupyter": 'jupyter lab --no-browser --ip="$(hostname)" --port=8888',
    "lr-sweep": 'python -m lm.train --config configs/train.yaml --trial "$SLURM_ARRAY_TASK_ID"',
    "test-loader": "python -m lm.test_loader --config configs/laoder.yaml",
    "build-index": "python -m lm.build_index data/tokens data/index",
    "tokenize": 'python -m lm.tokenize_corpus --workers "$SLURM_CPUS_PER_TASK" data/raw',
}
_ARGUMENTS = {"finetune-8b": " baseline"}
_OWN = [pattern for pattern in workload.PATTERNS if pattern.user == VIEWER]
_PATTERNS = {one.name: one for one in (*_OWN, *(workload.follower(p) for p in _OWN if p.then))}


def files() -> dict[str, bytes]:
    """Returns what a new home holds, by path."""
    found = {name: text.encode() for name, text in _TEXTS.items()}
    found |= {f"{name}.sbatch": script(name) for name in _PATTERNS}
    found["results/loss.png"] = plot.falling_curve()
    return {f"{_PROJECT}/{name}": data for name, data in found.items()}


def script(name: str) -> bytes:
    header = "".join(f"#SBATCH --{option}\n" for option in _options(_PATTERNS[name]))
    return f"#!/bin/bash\n{header}\nsource .venv/bin/activate\n{_COMMANDS[name]}\n".encode()


def batch_of(job: Job) -> Batch | None:
    """Returns None for another user's job, and for one that really runs."""
    return _batch(job.pattern_name) if job.pattern_name in _PATTERNS else job.batch


@cache
def _batch(name: str) -> Batch:
    return Batch(
        folder=_PROJECT,
        path=f"{_PROJECT}/{name}.sbatch",
        submit_line=f"sbatch {name}.sbatch{_ARGUMENTS.get(name, '')}",
        program=programs.of(script(name).decode(), _TEXTS.get),
        output=_output(_PATTERNS[name]),
    )


def _output(pattern: workload.JobPattern) -> str:
    return "logs/%x/%A_%a.out" if pattern.array[0] else "logs/%x-%j.out"


def _options(pattern: workload.JobPattern) -> Iterator[str]:
    shape, (tasks, throttle) = pattern.shape, pattern.array
    yield from (f"job-name={pattern.name}", f"partition={shape.partition}")
    if pattern.qos != "normal":
        yield f"qos={pattern.qos}"
    if tasks:
        yield f"array=0-{tasks - 1}%{throttle}"
    if shape.nodes > 1:
        yield from (f"nodes={shape.nodes}", "ntasks-per-node=1")
    if shape.gpus:
        yield f"gpus-per-node={shape.gpu_type}:{shape.gpus}"
    if shape.shards:
        yield f"gres=shard:{shape.shards}"
    yield from (f"cpus-per-task={shape.cpus}", f"mem={shape.memory_mib // GIB}G")
    yield from (f"time={clock_time(pattern.minutes * MINUTE)}", f"output={_output(pattern)}")
