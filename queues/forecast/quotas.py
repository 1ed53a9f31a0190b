"""The limits and licences that have no room for a job now: who fills them, and until when."""

import bisect
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from operator import itemgetter

from queues.forecast.answer import UNKNOWN, Obstacle, ObstacleType, clock, named
from queues.forecast.candidates import Candidate
from queues.forecast.node_timeline import end_of
from queues.limits import demand as demands
from queues.limits.demand import A_YEAR_S, Demand
from queues.limits.descriptions import Quota
from queues.models import Association, Job
from queues.scheduler import hostlist, sbatch_options, tres
from queues.units import counted

_SHARED_WITH_NOBODY = ("PJ", "PN")

Meter = Callable[[Sequence[Job], float], float]  # what these jobs count for at a time


class _Holders:
    """The jobs that fill a limit. They can be thousands, and one page asks dozens of times."""

    def __init__(self, jobs: Sequence[Job], use: Meter, now: float) -> None:
        self._all, self._use, self._now = jobs, use, now
        self.amount, self._left_after = use(jobs, now), cache(self._count_after)

    @cached_property
    def jobs(self) -> list[Job]:
        return [job for job in self._all if self._use([job], self._now)]

    def down_to(self, most: float) -> tuple[float, list[Job]]:
        """When enough of them have ended, and the one that ends then."""
        known = range(bisect.bisect_left(self._ends, UNKNOWN, key=itemgetter(0)))
        at = bisect.bisect_left(known, True, key=lambda n: self._left_after(n) <= most)
        return (self._ends[at][0], [self._ends[at][1]]) if at in known else (UNKNOWN, [])

    @cached_property
    def _ends(self) -> list[tuple[float, Job]]:
        return sorted(((end_of(job, self._now), job) for job in self.jobs), key=itemgetter(0))

    def _count_after(self, at: int) -> float:
        return self._use([job for _, job in self._ends[at + 1 :]], self._ends[at][0])


def full(candidate: Candidate, demand: Demand, nodes: Sequence[str]) -> Iterator[Obstacle]:
    for quota in candidate.quotas:
        name, amount = quota.limit.name, demand.charged_to(quota)
        if amount is None or (candidate.job and "Submit" in name):
            continue
        amount *= sbatch_options.task_count(candidate.request.array) if "Submit" in name else 1
        if name.endswith(_SHARED_WITH_NOBODY):
            if name != "MaxWallPJ" and (
                text := demand.why_never_allowed(quota)
            ):  # on these nodes, if not on all
                yield Obstacle(ObstacleType.LIMIT, text, topic=quota.limit.resource)
        elif name in demands.BUDGETS:
            yield from _budget(candidate, quota, amount)
        else:
            yield from _shared(candidate, quota, amount, nodes)
    yield from _licenses(candidate)


def _budget(candidate: Candidate, quota: Quota, amount: float) -> Iterator[Obstacle]:
    cluster, limit, used = candidate.view.cluster, quota.limit, quota.used or 0
    spent = f"{quota.label} of {quota.owner}: {quota.used_text} of {quota.cap_text} is used"
    recovers = bool(cluster.usage_half_life_s or cluster.usage_reset)
    then = " It waits until that use has decayed or is reset." if recovers else ""
    booked = limit.committed or 0
    if used >= limit.value:
        yield Obstacle(
            ObstacleType.LIMIT, f"{spent}.{then}", is_fatal=not recovers, topic=limit.resource
        )
    elif "safe" in cluster.enforces and used + booked + amount > limit.value:
        more = f"; running jobs may use {quota.amount(booked)} more" if booked else ""
        text = f"{spent}{more}. This could use {quota.amount(amount)}."
        is_fatal = not recovers and used + amount > limit.value
        yield Obstacle(ObstacleType.LIMIT, text, is_fatal=is_fatal, topic=limit.resource)


def _shared(
    candidate: Candidate, quota: Quota, amount: float, nodes: Sequence[str]
) -> Iterator[Obstacle]:
    """Use is counted in the queue, which is newer than Slurm's count. That adds hidden jobs."""
    view, limit, user = candidate.view, quota.limit, candidate.submitter.user
    key = (
        "counted",
        quota.holder,
        limit.name[-2:],
        "Submit" in limit.name,
        user,
        candidate.request.account,
    )
    sharing = partial(demands.jobs_counted, quota, user, candidate.request.account)
    jobs = view.memo(key, lambda: view.counted(sharing(), with_waiting="Submit" in limit.name))
    holders = view.memo((key, limit), lambda: _Holders(jobs, _meter(quota, view.now), view.now))
    if limit.resource == "node" and "Mins" not in limit.name:  # one that they hold counts once
        amount -= len(view.memo((key, "nodes"), lambda: _nodes(jobs)).intersection(nodes))
    seen = holders.amount
    is_own = limit.name.endswith("PU") or (
        isinstance(quota.holder, Association) and quota.holder.user
    )
    hidden = 0 if view.sees_all_jobs or is_own else max(0, (quota.used or 0) - seen)
    if not amount or seen + hidden + amount <= limit.value:
        return
    until, last = holders.down_to(limit.value - hidden - amount)
    by = [named(holders.jobs)] if holders.jobs else []
    by += ["jobs that you cannot see"] if hidden else []
    text = quota.allowance
    text += f", with {quota.amount(seen + hidden)} in use by {' and '.join(by)}" if by else ""
    if "Submit" in limit.name:
        text += ", so sbatch would refuse this one."
    else:
        text += "." if "Jobs" in limit.name else f", and this asks for {quota.amount(amount)}."
    text += _makes_room(last, until)
    yield Obstacle(
        ObstacleType.LIMIT,
        text,
        until,
        "Submit" in limit.name and amount > limit.value,
        jobs=(*holders.jobs[:3], *last),
        topic=limit.resource,
    )


def _meter(quota: Quota, now: float) -> Meter:
    name, resource = quota.limit.name, quota.limit.resource

    def held(job: Job) -> float:
        return tres.amounts(job.tres).get(resource, 0) if job.tres else _from_fields(job, resource)

    if "Jobs" in name:
        return lambda jobs, _: sum(job.task_count or 1 for job in jobs)
    if "RunMins" in name:
        return lambda jobs, at: sum(held(j) * min(A_YEAR_S, end_of(j, now) - at) / 60 for j in jobs)
    if resource == "node":
        return lambda jobs, _: len(_nodes(jobs))
    return lambda jobs, _: sum(map(held, jobs))


def _from_fields(job: Job, resource: str) -> float:
    known = {"cpu": job.cpus, "mem": job.memory_mib, "gres/gpu": job.gpus, "node": job.node_count}
    return known.get(resource) or 0


def _nodes(jobs: Sequence[Job]) -> set[str]:
    return {name for job in jobs for name in hostlist.expand(job.nodelist)}


def _makes_room(last: Sequence[Job], until: float) -> str:
    return f" There is room when {named(last)} ends, by {clock(until)}." if last else ""


def _licenses(candidate: Candidate) -> Iterator[Obstacle]:
    view = candidate.view
    known = {one.name.lower(): one for one in view.cluster.licenses}
    for name, count in candidate.licenses.items():
        if (pool := known.get(name.lower())) is None:
            continue
        held = {
            job: amount
            for job in view.census.jobs.values()
            if job.licenses
            and (amount := sbatch_options.licenses(job.licenses.lower()).get(name.lower()))
        }
        # The rest are in hidden jobs, in reservations, or in use outside this cluster.
        elsewhere = max(0, pool.total - pool.free - sum(held.values()))
        if (free := pool.total - elsewhere - sum(held.values())) >= count:
            continue
        most = pool.total - elsewhere - count
        until, last = _Holders(list(held), partial(_held_by, held), view.now).down_to(most)
        by = f": {named(list(held))} {'holds' if len(held) == 1 else 'hold'} {sum(held.values())}"
        text = f"It needs {counted(count, f'{name} licence')}, and {max(0, free)} of {pool.total} "
        text += (
            f"{'is' if free == 1 else 'are'} free{by if held else ''}.{_makes_room(last, until)}"
        )
        yield Obstacle(ObstacleType.LICENSE, text, until, jobs=(*list(held)[:3], *last))


def _held_by(held: dict[Job, int], jobs: Sequence[Job], _: float) -> float:
    return sum(held[job] for job in jobs)
