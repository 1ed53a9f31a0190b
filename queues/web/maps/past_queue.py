"""This module describes the queue of a past moment, for the panel beside the map."""

from collections import Counter
from datetime import UTC, datetime
from typing import Any

import numpy as np

from queues.access import visibility
from queues.capacity.occupancy import Occupancy
from queues.forecast import reasons
from queues.jobs.listing import Row
from queues.models import Job

_REASONS = 8


def own_rows(occupancy: Occupancy, most: int) -> tuple[list[Row], int]:
    """Returns the first of the viewer's jobs as they were, and how many there were."""
    access, jobs = occupancy.access, occupancy.snapshot.jobs
    rows = np.flatnonzero(visibility.job_mask(access, occupancy.snapshot, only_own=True))
    texts = "name", "user", "state", "reason", "stuck_on", "gpu_types"

    def job(row: int) -> Job:
        deadline_s, gpus = jobs.deadline_s[row], jobs.gpus[row]
        return Job(
            cluster=access.cluster,
            pk=int(jobs.job_id[row]),
            job_id=int(jobs.job_id[row]),
            array_job_id=int(jobs.lead_id[row]),
            display_id=jobs.display_id(row),
            cpus=int(jobs.cpus[row]),
            gpus=None if np.isnan(gpus) else int(gpus),
            submitted_at=datetime.fromtimestamp(jobs.submitted_s[row], UTC),
            ends_by=None if np.isnan(deadline_s) else datetime.fromtimestamp(deadline_s, UTC),
            left_queue_at=access.now,  # so that its address names this very job
            **{name: getattr(jobs, name)[row] for name in texts},
        )

    first = rows[np.argsort(jobs.phase[rows], kind="stable")[:most]]
    return [Row(job(row)) for row in first.tolist()], len(rows)


def summary(occupancy: Occupancy) -> dict[str, Any]:
    jobs, alike = occupancy.snapshot.jobs, Counter[str]()
    counts = np.bincount(jobs.reason.codes, jobs.waiting_tasks, len(jobs.reason.values))
    for code, count in zip(jobs.reason.values, counts.tolist(), strict=True):
        alike[code.partition(":")[0] or "None"] += int(count)
    has_gpus, past = not occupancy.access.cluster.lacks_gpus, occupancy.access.past
    commonest = [] if past and past.is_rebuilt else (+alike).most_common(_REASONS)
    return {
        "running": int(jobs.running_tasks.sum()),
        "waiting": alike.total(),
        "reasons": [
            (code, reasons.briefly(code, has_gpus=has_gpus), count) for code, count in commonest
        ],
        "for_other_reasons": commonest and alike.total() - sum(count for _, count in commonest),
    }
