"""This module splits a job's priority into factors, as Slurm's multifactor plugin weighs them."""

from queues.forecast.candidates import Candidate
from queues.forecast.pending_queue import QueuedJobs
from queues.limits.demand import Demand
from queues.models import Job
from queues.scheduler import tres

LABELS = {
    "fairshare": "Fair share",
    "age": "Time waited",
    "qos": "QOS",
    "partition": "Partition",
    "jobsize": "Job size",
    "tres": "Resources",
}
# Fair share and rounding may have moved a priority by this much since it was read.
_SLACK = 0.02


def factors(candidate: Candidate, demand: Demand) -> dict[str, float] | None:
    """Returns each factor's points, or None if priority goes by submission or by hidden values."""
    view, job, limits = candidate.view, candidate.job, candidate.submitter.limits
    scheduling, own = view.cluster.scheduling, candidate.association
    weights, flags = dict(scheduling.priority_weights), scheduling.priority_flags
    if not view.cluster.counts_usage or not any(weights.values()):
        return None
    if weights.get("fairshare") and (own is None or own.fair_share is None):
        return None

    def normal(kind: str, value: float, most: float) -> float:
        is_raw = {"NO_NORMAL_ALL", f"NO_NORMAL_{kind}"} & set(flags)
        return value if is_raw else value / most if most else 0

    since = job and (job.eligible_at or ("ACCRUE_ALWAYS" in flags and job.submitted_at))
    waited_s = max(0, view.now - since.timestamp()) if since else 0
    qos = limits.qos_named(candidate.request.qos)
    top_factor = max(one.priority_factor for one in view.partitions.values())
    everywhere, here = view.pool("").totals, view.pool(candidate.partition.name).totals
    size = sum(min(1, (demand.of(r) or 0) / max(1, everywhere[r])) for r in ("node", "cpu")) / 2
    shares = {
        "fairshare": (own and own.fair_share) or 0,
        "age": min(1, waited_s / (scheduling.priority_max_age_s or 1)),
        "qos": normal("QOS", qos.priority, limits.top_priority) if qos else 0,
        "partition": normal("PART", candidate.partition.priority_factor, top_factor),
        "jobsize": 1 - size if "FAVOR_SMALL" in flags else size,
    }
    found = {name: weights[name] * share for name, share in shares.items() if weights.get(name)}
    by_resource = [
        w * normal("TRES", demand.of(r) or 0, here[r])
        for r, w in weights.items()
        if r not in shares
    ]
    return found | ({"tres": sum(by_resource)} if by_resource else {})


def demand_of(job: Job) -> Demand:
    """Returns the totals that Slurm has on record, which are not rounded to cores."""
    typed = tres.parse(job.tres).gpu_types
    return Demand(
        nodes=job.node_count,
        cpus=job.cpus,
        memory_mib=job.memory_mib or 0,
        gpus=job.gpus or 0,
        gpu_model=next(iter(typed), ""),
        time_s=job.time_limit_s or 0,
    )


def ahead(candidate: Candidate, demand: Demand) -> QueuedJobs:
    """Selects the jobs that Slurm would serve first. In doubt, a job is ahead of a new one."""
    view, job = candidate.view, candidate.job
    if job:
        mine: float = job.priority
    else:
        mine = (1 - _SLACK) * sum((factors(candidate, demand) or {}).values())
    tier, reservation = candidate.partition.priority_tier, candidate.request.reservation
    place = mine, tier, reservation, job
    return view.cached((QueuedJobs, place), lambda: view.queue.before(*place))
