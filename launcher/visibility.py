"""Sweeps are private until shared. Admins and support see everyone's results, but no logs."""

from django.db.models import Q, QuerySet

from launcher.models import Run, SuiteRun, Sweep
from queues.models import Person


def own_sweeps(person: Person) -> QuerySet[Sweep]:
    return Sweep.objects.filter(owner_id=person.pk)


def visible_sweeps(person: Person) -> QuerySet[Sweep]:
    allowed = Q(owner_id=person.pk) | ~Q(sharing=Sweep.Sharing.PRIVATE)
    return Sweep.objects.filter(Q() if person.sees_all else allowed).select_related("owner")


def visible_suite_runs(person: Person) -> QuerySet[SuiteRun]:
    return SuiteRun.objects.filter(pk__in=visible_sweeps(person).values("suite"))


def visible_runs(person: Person) -> QuerySet[Run]:
    return Run.objects.filter(sweep__in=visible_sweeps(person))


def may_read_texts(person: Person, sweep: Sweep) -> bool:
    """Guards scripts, configs, variables and logs, any of which may hold a secret."""
    is_own = sweep.owner_id == person.pk and person.viewed_by is None
    return is_own or sweep.sharing == Sweep.Sharing.ALL
