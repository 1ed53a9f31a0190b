from typing import Any

from django.db import transaction

from launcher import visibility
from launcher.models import Baseline, Run, Sweep
from launcher.results import comparison, matching, rows
from launcher.results.matching import Index
from queues.models import Person


@transaction.atomic
def pin(person: Person, sweep: Sweep) -> None:
    """Pins each point of the sweep, and unpins the matching points of other sweeps."""
    points = rows.succeeded([sweep])
    others = Baseline.objects.filter(
        owner_id=person.pk, sweep__template_name=sweep.template_name
    ).exclude(sweep=sweep)
    pins, new = comparison.pins(others), Index(points)
    sweeps = list(Sweep.objects.filter(pk__in=others.values("sweep")))
    replaced = [
        pins[old.place]
        for old in rows.succeeded(sweeps, {row.setting for row in points})
        if old.place in pins and any(matching.has_same_hosts(old, row) for row in new.like(old))
    ]
    others.filter(pk__in=replaced).delete()
    Baseline.objects.bulk_create(
        [
            Baseline(owner_id=person.pk, sweep=sweep, point=point, hardware=hardware)
            for _, point, hardware in (row.place for row in points)
        ],
        500,
        ignore_conflicts=True,
    )
    _count_again(person, sweep)


@transaction.atomic
def unpin(person: Person, sweep: Sweep) -> None:
    sweep.baselines.filter(owner_id=person.pk).delete()
    _count_again(person, sweep)


def count_regressions(sweep: Sweep) -> int:
    return comparison.Comparison(sweep.owner, rows.of([sweep], sweep.runs.all())).regressions


def summary(person: Person, sweep: Sweep) -> dict[str, Any]:
    """Returns the context of the panels on baselines and on deletion."""
    own = sweep.baselines.filter(owner_id=person.pk)
    measured = sweep.runs.filter(state=Run.State.SUCCEEDED, is_latest=True).order_by()
    others = sweep.baselines.exclude(owner_id=person.pk).values("owner")
    return {
        "pinned_for": sorted(set(own.values_list("hardware", flat=True))),
        "pinned_points": own.count(),
        "measured_points": measured.values("point", "hardware").distinct().count(),
        "pinned_by_others": others.distinct().count(),
        "can_be_pinned": person.may_change and measured.exists(),
    }


def _count_again(person: Person, like: Sweep) -> None:
    visibility.own_sweeps(person).filter(template_name=like.template_name).update(regressions=None)
