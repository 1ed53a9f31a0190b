"""This module works out with which change a failed job should be run again."""

import math
import re
from typing import NamedTuple

from queues import units
from queues.failures.causes import Cause, CauseType
from queues.models import Job
from queues.scheduler import hostlist, sbatch_flags, sbatch_options
from queues.scheduler.records import UNLIMITED

_LARGE_MIB, _LONG_S = 32 << 10, 8 * 3600  # from here on, half as much again and not twice as much


class NextStep(NamedTuple):
    label: str
    flags: str = ""


def of(job: Job, cause: Cause | None, most_mib: float, longest_s: float) -> NextStep:
    """Offers no more than the given memory for a node, and no longer than the given time."""
    step = None
    if cause and cause.more_memory_helps:
        step = _more_memory(job, most_mib)
    elif job.state == "TIMEOUT":
        step = _more_time(job, longest_s)
    elif cause and cause.type in (CauseType.NODE_FAIL, CauseType.GPU_UNUSABLE) and cause.node:
        is_ours = re.fullmatch(r"[\w.-]+", cause.node) and cause.node in hostlist.expand(
            job.nodelist
        )
        step = NextStep(f"Run again without {cause.node}", f"--exclude={cause.node}")
        step = step if is_ours else None
    return step or NextStep("Run again")


def _more_memory(job: Job, most_mib: float) -> NextStep | None:
    if not job.memory_mib:
        return None
    had_mib = job.memory_mib / job.node_count
    mib = had_mib * (1.5 if had_mib >= _LARGE_MIB else 2)
    mib = int(min(math.ceil(mib / 1024) * 1024 if mib > 1024 else mib, most_mib))
    mib -= mib % 1024 if mib > _LARGE_MIB else 0
    each = " per node" if job.node_count > 1 else ""
    step = NextStep(f"Run again with {units.size(mib)}{each}", f"--mem={sbatch_flags.size(mib)}")
    return step if mib > had_mib else None


def _more_time(job: Job, longest_s: float) -> NextStep | None:
    had_s = job.time_limit_s
    if not had_s or had_s == UNLIMITED:
        return None
    seconds = min(had_s * (1.5 if had_s >= _LONG_S else 2), longest_s)
    flags = f"--time={sbatch_options.clock_time(seconds)}"
    return NextStep(f"Run again with {units.duration(seconds)}", flags) if seconds > had_s else None
