"""This module estimates what a plan may cost, when it would start, and what may delay it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from django.utils import timezone

from launcher import catalog
from launcher.core.resources import Resources
from launcher.planning.destinations import Destination
from launcher.planning.plan import Entry, Plan
from queues import formatting, units
from queues.access import visibility
from queues.forecast.answer import Answer
from queues.forecast.start_estimator import StartEstimator
from queues.limits import budgets
from queues.limits.budget import Budget
from queues.models import Cluster


@dataclass(frozen=True, slots=True)
class Cost:
    cluster: Cluster
    budget: Budget
    hours: float  # if every run takes its whole time limit

    @property
    def is_over(self) -> bool:
        return self.hours > self.budget.remaining

    @property
    def against(self) -> str:
        """Names what the cost is compared with, like "the 40 GPU-hours left to account ml"."""
        budget = self.budget
        if budget.is_private:
            whole = f"{units.hours(budget.allocated)} {budget.unit}"
            return f"what is left of the {whole} granted to {budget.owner}"
        left = f"{units.hours(budget.remaining)} {budget.unit}"
        return f"the {left}{' at most' if budget.known_since else ''} left to {budget.owner}"


def hours(plan: Plan, resource: str, entries: Sequence[Entry] | None = None) -> float:
    demands = (entry.demand for entry in (plan.valid if entries is None else entries))
    return plan.repeats * sum((d.of(resource) or 0) * d.time_s for d in demands if d) / 3600


def costs(plan: Plan) -> list[Cost]:
    found: dict[tuple[str, str], Cost] = {}
    for destination, entries in _by_destination(plan).items():
        cluster = destination.access.cluster
        qos = cluster.qos.filter(name=destination.qos).first()
        for budget in _budgets(destination):
            factor = qos.usage_factor if qos and not budget.grant else 1
            spent = factor * hours(plan, budget.resource, entries)
            spent /= 1024 if budget.resource == "mem" else 1
            earlier = found.get(key := (cluster.name, budget.key))
            found[key] = Cost(cluster, budget, spent + (earlier.hours if earlier else 0))
    return [cost for cost in found.values() if cost.hours]


def start_of(entry: Entry) -> Answer:
    """Estimates the start of one run, if it were sent now and alone."""
    return StartEstimator(entry.destination.candidate(Resources.of(entry.point.values))).answer()


def warnings_for(plan: Plan) -> list[str]:
    """Lists the problems that do not stop a run, but may delay it or spoil its result."""
    warnings = Counter(text for entry in plan.valid for text in entry.point.warnings)
    found = [
        text
        if count == len(plan.valid)
        else f"{text} ({count:,} of {len(plan.valid):,} configurations)"
        for text, count in warnings.items()
    ]
    for destination, entries in _by_destination(plan).items():
        found += (*_limits(plan, destination, entries), *_maintenance(plan, destination, entries))
        found += _image_pulls(plan, destination, entries)
    return list(dict.fromkeys(found))


def _by_destination(plan: Plan) -> dict[Destination, list[Entry]]:
    found = defaultdict(list)
    for entry in plan.valid:
        found[entry.destination].append(entry)
    return found


def _budgets(destination: Destination) -> Iterator[Budget]:
    charged = {
        budgets.key_of(quota.holder, quota.limit.resource)
        for quota in destination.quotas
        if quota.holder and quota.limit.name == "GrpTRESMins"
    }
    own = (one for one in destination.access.associations if one.account == destination.account)
    accounts = {name for one in own for name in (one.account, *one.ancestors)}
    for budget in budgets.visible(destination.access, only_mine=True):
        grant = budget.grant
        is_granted = grant and grant.period[0] <= timezone.now() < grant.period[1]
        if budget.key in charged or (grant and is_granted and grant.account in accounts):
            yield budget


def _limits(plan: Plan, destination: Destination, entries: Sequence[Entry]) -> Iterator[str]:
    at_once = min(plan.concurrency, len(entries) * plan.repeats)
    for quota in destination.quotas:
        if quota.used is None or quota.limit.name in ("GrpTRESMins", "GrpWall"):
            continue
        largest = max(entry.demand.charged_to(quota) or 0 for entry in entries if entry.demand)
        room = int((quota.limit.value - quota.used) // largest) if largest else at_once
        in_use = f", with {quota.used_text} in use" if quota.used else ""
        if room < at_once:
            outcome = (
                f"{room} of these can go at a time" if room > 0 else "these must wait for room"
            )
            yield f"{quota.allowance}{in_use}, so {outcome}."


def _maintenance(plan: Plan, destination: Destination, entries: Sequence[Entry]) -> Iterator[str]:
    longest_s = max(entry.demand.time_s for entry in entries if entry.demand)
    whole_s = longest_s * math.ceil(plan.run_count / plan.concurrency)
    selections = {entry.selection.names for entry in entries if entry.selection}
    for window in visibility.visible_maintenance(destination.access):
        if all(names.isdisjoint(window.node_names) for names in selections):
            continue
        before = window.starts_at - timezone.now()
        is_all = all(names <= window.node_names for names in selections)
        nodes = f"{'its' if is_all else 'some of its'} nodes in {destination}"
        begins = f"Maintenance takes {nodes} at {formatting.clock(window.starts_at)}."
        waits = f"{'wait' if is_all else 'may wait'} until {formatting.clock(window.ends_at)}"
        if before <= timedelta():
            yield f"Maintenance holds {nodes}, so runs {waits}."
        elif longest_s > before.total_seconds():
            fits = units.duration(before.total_seconds())
            yield f"{begins} Runs with a time limit over {fits} {waits}."
        elif whole_s > before.total_seconds():
            yield f"{begins} Runs that cannot end by then {waits}."


def _image_pulls(plan: Plan, destination: Destination, entries: Sequence[Entry]) -> list[str]:
    software = catalog.software(destination.access.cluster.name, plan.template.name)
    image = entries[0].point.values["container_image"] or software.container_image
    if plan.run_count > 1 and image and not image.startswith(("/", "~", "$")):
        return [f"Every run will pull {image}. Import it to a file once, and name that instead."]
    return []
