"""This module finds a job's output file by filling in sbatch's patterns as slurmstepd does."""

import posixpath
import re
from typing import Protocol

from queues.scheduler import hostlist, job_ids

_PATTERN = re.compile(r"%([0-9]*)(.)", re.DOTALL)
_NO_TASK = 4294967294
_MAX_WIDTH = 10


class BatchJob(Protocol):
    job_id: int
    display_id: str
    array_job_id: int | None
    name: str
    user: str
    nodelist: str
    restarts: int
    directory: str


def candidates(pattern: str, job: BatchJob, earlier_name: str = "") -> list[str]:
    """Returns the paths to try, likeliest first. A blank pattern stands for Slurm's default."""
    default = "slurm-%j.out" if job.array_job_id is None else "slurm-%A_%a.out"
    patterns = [pattern or default]
    # Some releases report a plain job's default for an array's task too.
    if posixpath.basename(pattern) in ("slurm-%j.out", f"slurm-{job.job_id}.out"):
        patterns.append(default)
    found = (
        _filled(one, job, name) for one in patterns for name in (earlier_name or job.name, job.name)
    )
    return list(dict.fromkeys(posixpath.join(job.directory, path) for path in found))


def _filled(pattern: str, job: BatchJob, name: str) -> str:
    if "\\" in pattern:  # one backslash turns all patterns off
        return re.sub(r"\\(.?)", r"\1", pattern, flags=re.DOTALL)
    tasks = job_ids.parse(job.display_id).tasks
    task = tasks[0][0] if tasks else _NO_TASK
    values: dict[str, int | str] = {
        "%": "%",
        "A": job.array_job_id or job.job_id,
        "a": task,
        "b": task % 10,
        "J": job.job_id,
        "j": job.job_id,
        "N": next(iter(hostlist.expand(job.nodelist)), "").partition(".")[0],
        "n": 0,
        "r": job.restarts,
        "s": "batch",
        "t": 0,
        "u": job.user,
        "x": name,
    }

    def fill(match: re.Match[str]) -> str:
        value = values.get(match[2], match[0])
        width = min(int(match[1][:9] or 0), _MAX_WIDTH)
        return value if isinstance(value, str) else str(value).zfill(width)

    return _PATTERN.sub(fill, pattern)
