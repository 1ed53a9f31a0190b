"""The list of jobs beside a map."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from queues import occupancy
from queues.capacity import Use
from queues.maps.colours import Palette
from queues.models import Job
from queues.occupancy import Share


@dataclass(slots=True)
class Holder:
    """A job, or all the tasks of an array, and what it holds of the map."""

    job: Job  # the last to end
    sample: Share
    tasks: set[int]
    amount: int = 0

    def style(self, palette: Palette, me: str) -> str:
        share = self.sample
        if share.use != Use.SHARED:  # it may have been found for another viewer
            share = replace(share, use=occupancy.use_of(share.jobs, me))
        return f"{share.use.value} {palette.style(share)}"


def largest(shares: Iterable[Share]) -> list[Holder]:
    holders: dict[int, Holder] = {}
    for share in shares:
        for job in share.jobs:
            if (holder := holders.get(lead_id := job.lead_id)) is None:
                holder = holders[lead_id] = Holder(job, share, {job.job_id})
            elif job is not holder.job:
                holder.tasks.add(job.job_id)
                if job.ends_by and holder.job.ends_by and job.ends_by > holder.job.ends_by:
                    holder.job = job
            if share.use != Use.SHARED:
                holder.amount += share.amount
    return sorted(holders.values(), key=lambda holder: (-holder.amount, holder.job.job_id))
