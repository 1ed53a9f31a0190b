"""This module makes one estimate for a waiting job out of Slurm's and ours."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from queues.forecast.answer import UNKNOWN, Obstacle, ObstacleType, clock, moment
from queues.forecast.cluster_view import ClusterView
from queues.limits.demand import A_YEAR_S
from queues.models import Job
from queues.scheduler import hostlist
from queues.scheduler.records import UNLIMITED

NODE_OBSTACLES = (ObstacleType.RESOURCES, ObstacleType.RESERVATION, ObstacleType.QUEUE)
_ROUNDING_S = 60  # Slurm plans to the minute


@dataclass(frozen=True, slots=True)
class Estimate:
    at: datetime
    source: Literal["slurm", "nodeglass"]


def slurms_start(view: ClusterView, job: Job) -> float | None:
    """Slurm prints an outdated start as now, and one behind an endless job as in a year."""
    at = job.expected_start_at and job.expected_start_at.timestamp()
    return at if at and view.now < at < view.now + A_YEAR_S - 7 * 86400 else None


def planned_start(view: ClusterView, job: Job, obstacles: list[Obstacle]) -> Obstacle | None:
    """Returns Slurm's plan, unless the job has to wait for something that the plan leaves out."""
    at = slurms_start(view, job)
    if at is None or not (job.planned_nodes or job.reason in ("Priority", "Resources")):
        return None
    later = (one for one in obstacles if is_later(one, at))
    if any(one.kind not in NODE_OBSTACLES or not _yields(one, job) for one in later):
        return None
    nodes = job.planned_nodes if "nodes" not in view.access.identity.filtered else ""
    where = f" on {nodes}" if 0 < len(nodes) < 60 else ""
    names = tuple(hostlist.expand(nodes))
    return Obstacle(
        ObstacleType.RESOURCES,
        f"Its turn{where} comes by {clock(at)}, as Slurm has planned.",
        at,
        nodes=names,
    )


def latest_start(job: Job, time_s: float | None) -> float:
    """Slurm cancels a waiting job once even its shortest time limit would pass its deadline."""
    least_s = job.min_time_s or time_s or 0
    deadline = job.deadline_at.timestamp() if job.deadline_at else UNKNOWN
    return deadline - (0 if least_s == UNLIMITED else least_s)


def _yields(ours: Obstacle, job: Job) -> bool:
    """A start for which Slurm keeps no nodes is only a guess, and so no better than our own."""
    return bool(job.planned_nodes) or ours.until == UNKNOWN


def is_later(obstacle: Obstacle, at: float) -> bool:
    return obstacle.until > at + _ROUNDING_S


def of(view: ClusterView, job: Job, ours: float) -> Estimate | None:
    """Returns the later of Slurm's start and ours, since either may miss a delay."""
    if ours == UNKNOWN:
        return None
    slurms = slurms_start(view, job)
    if slurms is not None and job.reason != "BeginTime" and ours <= slurms + _ROUNDING_S:
        return Estimate(moment(slurms), "slurm")
    return Estimate(moment(ours), "nodeglass") if ours > view.now else None
