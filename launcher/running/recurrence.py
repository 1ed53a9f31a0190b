import itertools
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from launcher import catalog
from launcher.forms import SweepForm
from launcher.models import Sweep
from launcher.node_checks.form import NodeCheckForm
from launcher.running import sweeps
from queues.access import audit


def schedule(sweep: Sweep, every_days: int | None, at: time | None = None) -> None:
    """Sets the interval, and the time of day in the current time zone if one is given."""
    if at is not None:
        sweep.change(time_of_day=at, time_zone=timezone.get_current_timezone_name())
    next_at = next_occurrence(sweep, every_days) if every_days else None
    sweep.change(every_days=every_days, next_at=next_at, message="")


def due() -> QuerySet[Sweep]:
    """Returns the sweeps that are due, and those scheduled by a clock that was far ahead."""
    now = timezone.now()
    which = Q(next_at__lte=now)
    for days in Sweep.Every.values:
        which |= Q(every_days=days, next_at__gt=now + timedelta(days=days + 1))
    return Sweep.objects.filter(which)


@transaction.atomic
def recur(sweep_id: int) -> Sweep | None:
    """Plans the sweep with today's template, nodes and limits. Missed dates make one sweep."""
    origin = due().filter(pk=sweep_id).select_for_update().first()
    if origin is None or not origin.every_days or not origin.next_at:
        return None
    occurrence, has_come = str(origin.next_at), origin.next_at <= timezone.now()
    schedule(origin, origin.every_days)
    if not has_come:
        return None
    template = catalog.templates().get(origin.template_name)
    kind = NodeCheckForm if hasattr(origin, "node_check") else SweepForm
    form = kind(template, origin.owner, origin.typed, exact=True) if template else None
    if origin.finished_at is None or origin.recurrences.filter(finished_at=None).exists():
        why = "The one before was still going."
    elif form is None:
        why = catalog.why_missing(origin.template_name)
    elif not (why := " ".join(form.problems) or form.obstacle):
        sweep = sweeps.create(origin.owner, form.plan, form.typed, origin.retries, occurrence)
        sweep.change(origin_id=origin.pk, sharing=origin.sharing, is_single=False)
        audit.note(origin.owner, "recur", f"Sweep {sweep.pk}", f"of sweep {origin.pk}")
        return sweep
    origin.change(message=f"Its last scheduled repeat was left out. {why}")
    return None


def next_occurrence(sweep: Sweep, every_days: int) -> datetime:
    """Counts days from the first submission, on the clock of the sweep's own time zone."""
    zone, now = ZoneInfo(sweep.time_zone), timezone.now()
    first = sweep.created_at.astimezone(zone)
    start = datetime.combine(first, sweep.time_of_day or first.time(), zone)
    passed = (now.astimezone(zone).date() - first.date()).days // every_days - 1
    dates = (start + timedelta(days=n * every_days) for n in itertools.count(passed))
    return next(moment for moment in (one.astimezone(UTC) for one in dates) if moment > now)
