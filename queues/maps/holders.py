"""The list of jobs beside a map."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from queues.capacity import Resource, Use
from queues.maps.colours import Palette
from queues.models import Job
from queues.occupancy import NodeView


@dataclass
class Holder:
    """A job, or all the tasks of an array, and what it holds of the map."""

    job: Job  # the last to end
    style: str
    amount: int = 0
    tasks: set[int] = field(default_factory=set)


def largest(views: Iterable[NodeView], resource: Resource, palette: Palette) -> list[Holder]:
    holders: dict[int, Holder] = {}
    for view in views:
        for share in view.shares(resource):
            for job in share.jobs:
                style = f"{share.use.value} {palette.style(share)}"
                holder = holders.setdefault(job.lead_id, Holder(job, style))
                holder.tasks.add(job.job_id)
                if share.use != Use.SHARED:
                    holder.amount += share.amount
                if job.ends_by and holder.job.ends_by and job.ends_by > holder.job.ends_by:
                    holder.job = job
    return sorted(holders.values(), key=lambda holder: (-holder.amount, holder.job.job_id))
