"""The list of jobs beside a map."""

from collections.abc import Callable, Set
from dataclasses import dataclass, field

import numpy as np

from queues.capacity import occupancy
from queues.capacity.classes import Use
from queues.capacity.loads import Holdings, Part
from queues.capacity.occupancy import Share
from queues.models import Job
from queues.web.maps.colours import Palette


@dataclass(slots=True)
class Holder:
    """A job, or all the tasks of an array, and what it holds of the map."""

    job: Job  # the last to end
    sample: Part
    amount: int
    tasks: set[int] = field(default_factory=set)

    def style(self, palette: Palette, me: str) -> str:
        use, jobs = self.sample.use, self.sample.jobs  # it may have been found for another viewer
        use = use if use == Use.SHARED else occupancy.use_of(jobs, me)
        return f"{use.value} {palette.style(Share(use=use, jobs=jobs))}"


def largest(
    holdings: Holdings, most: int, is_wanted: Callable[[Job], bool] | None
) -> tuple[list[Holder], Set[int]]:
    """And the ids of them all."""
    held = holdings.frame.take(holdings.frame["job_id"] > 0)
    if is_wanted:
        wanted = [is_wanted(holdings.holders[at][0]) for at in held.values("at")]
        held = held.take(np.array(wanted, np.bool_))
    ids, which = np.unique(held["lead_id"], return_inverse=True)
    sums = np.bincount(which, held["amount"], len(ids))
    top = {int(ids[at]): round(sums[at]) for at in np.argsort(-sums, kind="stable")[:most]}
    holders: dict[int, Holder] = {}
    for at in held.take(np.isin(held["lead_id"], [*top])).values("at"):
        job, part = holdings.holders[at]
        holder = holders.setdefault(job.lead_id, Holder(job, part, top[job.lead_id]))
        holder.tasks.add(job.job_id)
        if job.ends_by and holder.job.ends_by and job.ends_by > holder.job.ends_by:
            holder.job = job
    return [holders[lead_id] for lead_id in top], frozenset(ids.tolist())
