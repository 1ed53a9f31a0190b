"""A budget is either one of Slurm's GrpTRESMins limits or a grant that an admin entered."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from queues.access import visibility
from queues.access.identities import accounts_under
from queues.access.permissions import Access
from queues.limits import charges, demand, descriptions, grants
from queues.limits.budget import PACE_OVER, Budget, Point
from queues.limits.charges import Commitment
from queues.limits.descriptions import Quota
from queues.models import Association, BudgetReading, Cluster, Job, Qos
from queues.scheduler.records import LimitRecord


def key_of(holder: Association | Qos, resource: str) -> str:
    if isinstance(holder, Qos):
        return f"qos/{holder.name}/{resource}"
    who = ":".join(filter(None, (holder.account, holder.user, holder.partition)))
    return f"account/{who}/{resource}"


def _slurm_budgets(
    holders: Sequence[Association | Qos],
) -> Iterator[tuple[Association | Qos, LimitRecord]]:
    for holder in holders:
        # Slurm ignores one on the root account.
        if isinstance(holder, Qos) or holder.user or holder.ancestors:
            budgets = (one for one in holder.limits if one.name == "GrpTRESMins")
            yield from ((holder, one) for one in budgets if one.used is not None)


def record_readings(cluster: Cluster) -> None:
    """Stores, once a day, how much of each of Slurm's budgets has been used."""
    now = timezone.now()
    recorded = set(cluster.budget_readings.filter(day=now.date()).values_list("budget", flat=True))
    new = [
        BudgetReading(cluster=cluster, budget=key, day=now.date(), at=now, used_min=limit.used or 0)
        for holder, limit in _slurm_budgets([*cluster.associations.all(), *cluster.qos.all()])
        if (key := key_of(holder, limit.resource)) not in recorded
    ]
    BudgetReading.objects.bulk_create(new)


def visible(
    access: Access, *, only_mine: bool = False, granted_to: Collection[str] | None = None
) -> Iterator[Budget]:
    """Yields the budgets that the viewer may see, with only enough history to know their pace."""
    cluster, me = access.cluster, access.identity
    mine = {name for own in access.associations for name in (*own.ancestors, own.account)}
    mine |= me.coordinates
    my_qos = {name for own in access.associations for name in own.qos}
    associations = [
        one
        for one in visibility.visible_associations(access)
        if not only_mine
        or one.account in me.coordinates
        or (one.account in mine and one.user in ("", me.user))
    ]
    all_qos = [one for one in visibility.visible_qos(access) if not only_mine or one.name in my_qos]
    histories = defaultdict(list)
    for reading in _readings(cluster).filter(at__gte=timezone.now() - PACE_OVER):
        histories[reading.budget].append(reading)
    for holder, limit in _slurm_budgets([*associations, *all_qos]):
        readings = histories[key_of(holder, limit.resource)]
        budget = _from_slurm(cluster, holder, limit, readings)
        if budget.is_overcommitted and not budget.is_spent:
            budget = replace(budget, commitments=_commitments(access, holder, limit))
        yield budget
    granted = cluster.grants.filter(Q() if granted_to is None else Q(account__in=granted_to))
    for grant in sorted(granted, key=lambda one: (one.has_ended, not one.has_begun)):
        if grant.account in mine or (me.sees_all and not only_mine):
            is_open = visibility.sees_account_totals(me, grant.account)
            yield grants.budget_of(grant, only_of=None if is_open else me.user)


def _commitments(access: Access, holder: Association | Qos, limit: LimitRecord) -> list[Commitment]:
    """Returns what each running job may still use, if the viewer may see all those jobs."""
    me, now = access.identity, timezone.now()
    is_theirs = isinstance(holder, Association) and (
        holder.user == me.user or holder.account in me.coordinates
    )
    if "jobs" in me.private and not is_theirs:
        return []
    scope = demand.jobs_counted(Quota(limit, "", None, holder), "", "")
    jobs = visibility.jobs_on(access).filter(scope.q())
    found = charges.commitments(jobs, limit.resource, now, now + timedelta(seconds=demand.A_YEAR_S))
    return charges.scaled_to(found, _hours(limit.committed, limit.resource))


def find(access: Access, key: str) -> Budget | None:
    """Returns one visible budget with its whole history."""
    budget = next((one for one in visible(access) if one.key == key), None)
    if budget is None or budget.grant:
        return budget
    readings = _readings(access.cluster).filter(budget=key)
    return replace(budget, history=[*_points(list(readings), budget.resource), budget.history[-1]])


def _readings(cluster: Cluster) -> QuerySet[BudgetReading]:
    """Returns the stored readings, except those dated by a clock that ran ahead."""
    return cluster.budget_readings.filter(at__lte=timezone.now()).order_by("at")


def _hours(minutes: float | None, resource: str) -> float:
    return (minutes or 0) / 60 / (1024 if resource == "mem" else 1)


def _points(readings: Sequence[BudgetReading], resource: str) -> list[Point]:
    return [(reading.at, _hours(reading.used_min, resource)) for reading in readings]


def _from_slurm(
    cluster: Cluster, holder: Association | Qos, limit: LimitRecord, readings: list[BudgetReading]
) -> Budget:
    resource, used = limit.resource, _hours(limit.used, limit.resource)
    if isinstance(holder, Qos):
        owner, account, decays = f"QOS {holder.name}", "", "NoDecay" not in holder.flags
    else:
        owner, decays = descriptions.owner_of(holder), True
        account = "" if holder.user else holder.account
    return Budget(
        key=key_of(holder, resource),
        owner=owner,
        resource=resource,
        allocated=_hours(limit.value, resource),
        used=used,
        committed=_hours(limit.committed, resource),
        history=[*_points(readings, resource), (timezone.now(), used)],
        half_life_s=(cluster.usage_half_life_s or 0) if decays else 0,
        reset=cluster.usage_reset if decays else "",
        account=account,
        held=_held(holder, resource),
    )


def _held(holder: Association | Qos, resource: str) -> int:
    if isinstance(holder, Qos):
        return 0
    return {"cpu": holder.cpus_in_use, "gres/gpu": holder.gpus_in_use}.get(resource) or 0


def members(access: Access, budget: Budget, jobs: QuerySet[Job]) -> list[tuple[str, float]]:
    """Returns the hours used by each visible user. For a QOS they come from recent jobs."""
    me, hours = access.identity, defaultdict[str, float](float)
    if budget.grant:
        hours.update((user, seconds / 3600) for user, seconds in budget.by_user.items())
    elif budget.account:
        below = accounts_under(access.cluster, budget.account)
        associations = visibility.visible_associations(access).filter(account__in=below)
        for one in associations.exclude(user=""):
            hours[one.user] += _hours(dict(one.minutes_used).get(budget.resource), budget.resource)
    elif budget.key.startswith("qos/"):
        now, of_qos = timezone.now(), jobs.filter(qos=budget.key.split("/")[1])
        for job in charges.present_between(of_qos, now - PACE_OVER, now):
            if job.user == me.user or visibility.sees_account_totals(me, job.account):
                run = charges.hours_run(job, now - PACE_OVER, now, now)
                hours[job.user] += run * charges.amount(job, budget.resource)
    return sorted(hours.items(), key=lambda pair: (-pair[1], pair[0]))
