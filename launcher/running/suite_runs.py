"""This module starts a suite on some nodes, with one node check for each of its tests."""

from django.db import transaction

from launcher.models import NodeCheck, SuiteRun
from launcher.running import sweeps
from launcher.suites.form import SuiteForm
from queues.models import Person
from queues.scheduler import hostlist


def key_of(owner: Person, form: SuiteForm, token: str) -> str:
    return sweeps.key_of(owner.pk, form.suite.name, token, form.typed)


@transaction.atomic
def create(owner: Person, form: SuiteForm, token: str) -> SuiteRun:
    """Creates the run of a valid form. The same form sent twice makes only one."""
    suite = form.suite
    about = {"suite_name": suite.name, "text": suite.text, "typed": form.typed}
    run, is_new = SuiteRun.objects.get_or_create(
        key=key_of(owner, form, token),
        defaults={"owner_id": owner.pk, "nodelist": hostlist.compress(form.nodes), **about},
    )
    if not is_new:
        return run
    run.title = form.cleaned_data["title"] or f"{suite.spec.title} {run.pk}"
    for planned in form.planned:
        sweep, title = None, planned.test.title
        if own := planned.form:
            typed = own.typed | {"title": f"{run.title}: {title}"}
            sweep = sweeps.create(owner, own.plan, typed, own.cleaned_data["retries"], run.key)
            sweep.change(suite_id=run.pk)
            # On the map, a verdict stands until a check of the same name gives another.
            NodeCheck.objects.filter(sweep=sweep).update(benchmark=f"{suite.spec.title}: {title}")
        skipped = hostlist.compress_sorted(planned.skipped)
        nodes = {"skipped": skipped, "left_out": planned.left_out}
        run.tests.append({"title": title, "sweep": sweep and sweep.pk, **nodes})
    run.save()
    return run


@transaction.atomic
def delete(run: SuiteRun) -> bool:
    """Deletes the run with all of its tests, unless one of them has not ended."""
    if run.sweeps.filter(finished_at=None).exists():
        return False
    for sweep in run.sweeps.all():
        sweeps.delete(sweep)
    SuiteRun.objects.filter(pk=run.pk, sweeps=None).delete()
    return True
