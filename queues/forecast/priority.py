"""This module works out a new job's priority as Slurm's multifactor plugin would."""

from django.db.models import Max

from queues.forecast.candidates import Candidate
from queues.forecast.pending_queue import QueuedJobs
from queues.scheduler.records import PRIORITY_FACTORS


def ahead(candidate: Candidate) -> QueuedJobs:
    """Selects the jobs that Slurm would serve first. In doubt, a job is ahead of a new one."""
    view, job = candidate.view, candidate.job
    mine = job.priority if job else of_new_job(candidate)
    tier, reservation = candidate.partition.priority_tier, candidate.request.reservation
    place = mine, tier, reservation, job
    return view.cached((QueuedJobs, place), lambda: view.queue.before(*place))


def of_new_job(candidate: Candidate) -> int:
    """A hidden factor counts as 0, and so does all of a priority that goes by submission."""
    view, limits, own = candidate.view, candidate.submitter.limits, candidate.association
    scheduling = view.cluster.scheduling
    weights, flags = dict(scheduling.priority_weights), scheduling.priority_flags
    if not view.cluster.counts_usage:
        return 0

    def normal(kind: str, value: float, most: float) -> float:
        is_raw = {"NO_NORMAL_ALL", f"NO_NORMAL_{kind}"} & set(flags)
        return value if is_raw else value / most if most else 0

    qos = limits.qos_named(candidate.request.qos)
    top_factor = max(one.priority_factor for one in view.partitions.values())
    asked = candidate.asked  # Slurm sets a priority before it chooses nodes
    shares = {
        "fairshare": (own and own.fair_share) or 0,
        "qos": normal("QOS", qos.priority, limits.top_priority) if qos else 0,
        "partition": normal("PART", candidate.partition.priority_factor, top_factor),
        "jobsize": _size(candidate, asked.nodes, asked.cpus),
    }
    if own and own.priority and weights.get("assoc"):
        top = view.cached(Max, lambda: view.cluster.associations.aggregate(top=Max("priority")))
        shares["assoc"] = normal("ASSOC", own.priority, top["top"])
    totals = view.pool(candidate.partition.name).totals
    for resource in weights.keys() - PRIORITY_FACTORS:
        shares[resource] = normal("TRES", asked.of(resource) or 0, totals[resource])
    points = sum(weight * shares.get(name, 0) for name, weight in weights.items())
    return max(1, int(points - candidate.request.nice))


def _size(candidate: Candidate, nodes: int, cpus: int) -> float:
    flags, totals = candidate.view.cluster.scheduling.priority_flags, candidate.view.pool("").totals
    if not totals["cpu"]:
        return 0
    by_nodes, by_cpus = nodes / totals["node"], cpus / totals["cpu"]
    size = (by_nodes + by_cpus) / 2
    if "SMALL_RELATIVE_TO_TIME" in flags:
        size = max(by_nodes, by_cpus) / (candidate.duration_s / 60)
    return 1 - min(1, size) if "FAVOR_SMALL" in flags else min(1, size)
