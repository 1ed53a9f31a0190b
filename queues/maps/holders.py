"""The list of jobs beside a map."""

import heapq
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field
from operator import attrgetter

from queues import occupancy
from queues.capacity import Use
from queues.maps.colours import Palette
from queues.models import Job
from queues.occupancy import Part, Share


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
    parts: Sequence[Part], most: int, is_wanted: Callable[[Job], bool] | None
) -> tuple[list[Holder], Set[int]]:
    """And the ids of them all."""
    if is_wanted:
        parts = [part for part in parts if any(map(is_wanted, part.jobs))]
    amounts: dict[int, int] = {}
    for lead_id, amount in map(attrgetter("lead_id", "amount"), parts):
        amounts[lead_id] = amounts.get(lead_id, 0) + amount
    amounts.pop(0, None)
    for job in (job for part in parts if not part.lead_id for job in part.jobs):
        amounts.setdefault(job.lead_id, 0)
    top = heapq.nlargest(most, sorted(amounts), key=amounts.__getitem__)
    holders, chosen = dict[int, Holder](), {0, *top}
    for part in (part for part in parts if part.lead_id in chosen):
        for job in part.jobs:
            holder = holders.setdefault(job.lead_id, Holder(job, part, amounts.get(job.lead_id, 0)))
            holder.tasks.add(job.job_id)
            if job.ends_by and holder.job.ends_by and job.ends_by > holder.job.ends_by:
                holder.job = job
    shown = (holders[lead_id] for lead_id in top)
    return [one for one in shown if not is_wanted or is_wanted(one.job)], amounts.keys()
