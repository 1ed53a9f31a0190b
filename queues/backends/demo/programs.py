"""This module decides how a script would end, from its text alone. It never runs one.

A script succeeds unless it calls a sample program with too little memory or time, names a
configuration that is missing or has too large a batch, or ends in `exit` with a status.
"""

import re
from collections.abc import Callable

from queues.backends.demo.world import GIB, MINUTE, Job, Program

RUNS_S = 40
MAX_BATCH_SIZE = 64

_GPU_OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
_MISHAPS = (
    _GPU_OOM,
    "ConnectionResetError: [Errno 104] Connection reset by peer",
    _GPU_OOM,
    "OSError: [Errno 122] Disk quota exceeded",
    "RuntimeError: CUDA error: uncorrectable ECC error encountered",
)


def of(script: str, read: Callable[[str], str | None]) -> Program:
    """Works out how a script behaves. `read` returns a file's text, or None if it is missing."""
    commands = re.sub(r"(?m)^[ \t]*#.*", "", script)
    error = ""
    # After a `cd`, it is not known where a relative path starts.
    if not re.search(r"\bcd\s", commands):
        for name in re.findall(r"--config[ =]+[\"']?([\w./-]+)[\"']?(?!\S)", commands)[:10]:
            error = error or _error_in(name, read(name))
    status = re.search(r"\nexit +([0-9]{1,3})\Z", commands.rstrip())
    return Program(
        needs_mib=12 * GIB * ("tokenize_corpus" in commands),
        needs_s=15 * MINUTE * ("build_index" in commands),
        error=error,
        exit_code=1 if error else int(status[1]) % 256 if status else 0,
        is_notebook=bool(re.search(r"\bjupyter[ -](lab|notebook)", commands)),
    )


def end_of(job: Job, program: Program) -> tuple[int, str]:
    """Returns how long a submitted job will run, and the state in which it will end."""
    if program.exit_code:
        return min(job.runs_s, 15), "FAILED"
    if job.shape.memory_mib < program.needs_mib:
        return job.runs_s, "OUT_OF_MEMORY"
    return job.runs_s, "TIMEOUT" if job.limit_s < program.needs_s else "COMPLETED"


def mishap(job: Job) -> str:
    """Returns the output of a job that fails by chance and would succeed if it were run again."""
    number = job.tasks[0] // 6 if job.array_id else job.id
    return _traceback("train(model, batches)", _MISHAPS[number % len(_MISHAPS)])


def _error_in(name: str, config: str | None) -> str:
    if config is None:
        missing = f"FileNotFoundError: [Errno 2] No such file or directory: '{name}'"
        return _traceback("config = yaml.safe_load(open(args.config))", missing)
    size = re.search(r"(?m)^batch_size: *([0-9]{1,9})", config)
    is_large = size and int(size[1]) > MAX_BATCH_SIZE
    return _traceback("loss = model(batch)", _GPU_OOM) if is_large else ""


def _traceback(statement: str, error: str) -> str:
    return (
        'Traceback (most recent call last):\n  File "lm/main.py", line 42, in main\n'
        f"    {statement}\n{error}\n"
    )
