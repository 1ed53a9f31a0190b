"""Slurm does not report a job's suspensions, but it postpones the job's end by their length."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def seconds(started_s: Floats, ends_by_s: Floats, time_limit_s: Floats) -> Floats:
    """Returns how long each job has been suspended, which is NaN if it has no time limit."""
    return ends_by_s - started_s - np.where(np.isinf(time_limit_s), np.nan, time_limit_s)
