"""This module stores a check as a sweep of one run, and finds the check that holds for a form.

That sweep's template measures nothing. It keeps the checked template and point among its files.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from launcher.core import check_script
from launcher.core.template import KEPT_COMMON, SPEC, Template, restore
from launcher.models import Run, Sweep
from launcher.planning.checks import CheckPlan
from launcher.running import sweeps
from queues.models import Person

SHOWN_FOR = timedelta(days=1)
_FOLDER, _POINT = "checked/", "point.json"


def recent(owner: Person, template_name: str) -> QuerySet[Run]:
    """Returns the runs of a person's open and recent checks. A run's setting is its digest."""
    is_recent = Q(state__in=Run.OPEN) | Q(created_at__gt=timezone.now() - SHOWN_FOR)
    own = Sweep.objects.filter(owner_id=owner.pk, is_check=True, template_name=template_name)
    return Run.objects.filter(is_recent, sweep__in=own, is_latest=True)


@transaction.atomic
def create(
    owner: Person, plan: CheckPlan, typed: Mapping[str, str], key: str = "", asked: str = ""
) -> tuple[Sweep, bool]:
    """Returns the check, and whether it is new.

    Without a key, a like check that has not ended is returned instead, so two clicks make one.
    """
    template = plan.template
    if not key:
        last = Run.objects.filter(sweep__owner=owner.pk, setting=plan.digest).last()
        if last and last.is_open:
            return last.sweep, False
        key = sweeps.key_of(owner.pk, "check", plan.digest, last and last.pk)
    files = {
        SPEC: (check_script.FOLDER / SPEC).read_text(encoding="utf-8"),
        KEPT_COMMON: template.files[KEPT_COMMON],
        _POINT: json.dumps(plan.entry.point.values),
        **{_FOLDER + name: text for name, text in template.files.items()},
    }
    sweep, is_new = Sweep.objects.get_or_create(
        key=key,
        defaults={
            "owner_id": owner.pk,
            "asked": asked,
            "title": f"Check of {template.spec.title}",
            "template_name": template.name,
            "template_files": files,
            "typed": typed,
            "is_single": True,
            "is_check": True,
        },
    )
    if is_new:
        sweeps.attach_uploads(sweep, template)
        values = plan.entry.point.values | asdict(plan.resources)
        where = plan.entry.destination
        sweeps.new_run(sweep, where, point=1, values=values, setting=plan.digest).save()
    return sweep, is_new


def subject(sweep: Sweep) -> tuple[Template, dict[str, Any]]:
    """Returns the template that a check is of, and the values of its point."""
    kept = sweep.template_files
    files = {name.removeprefix(_FOLDER): kept[name] for name in kept if name.startswith(_FOLDER)}
    template = restore(sweep.template_name, files)
    return template, template.constants(sweep.typed) | json.loads(kept[_POINT])
