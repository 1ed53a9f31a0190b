"""This module creates, pauses, resumes, cancels and deletes sweeps. Workers submit their runs."""

from collections.abc import Mapping
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from launcher.core import points, run_traits
from launcher.core.digests import digest
from launcher.core.template import Template
from launcher.models import Draft, Run, Sweep, Upload
from launcher.models.runs import new_tag
from launcher.node_checks.plan import NodeCheckPlan
from launcher.planning import directories
from launcher.planning.destinations import Destination
from launcher.planning.plan import Plan
from queues.models import Person

UPLOADS_KEPT_FOR = timedelta(days=1)  # unless a sweep has them
DRAFTS_KEPT_FOR = timedelta(days=7)
_INHERITED = ("sweep", "setting", "cluster_id", "unix_user", "partition", "account", "qos")


def key_of(*parts: object) -> str:
    return digest(parts)


def sent_before(
    owner: Person, template_name: str, token: str, typed: Mapping[str, str]
) -> Sweep | None:
    """Returns the sweep that this form already made, as when Submit is clicked twice."""
    return Sweep.objects.filter(key=key_of(owner.pk, template_name, token, typed)).first()


@transaction.atomic
def create(
    owner: Person, plan: Plan, typed: Mapping[str, str], retries: int, token: str, asked: str = ""
) -> Sweep:
    """Creates a sweep and its runs. The same form sent twice makes only one.

    A changed form makes another. For an API request, whose digest is `asked`, the token alone
    decides.
    """
    template = plan.template
    sweep, is_new = Sweep.objects.get_or_create(
        key=key_of(owner.pk, token) if asked else key_of(owner.pk, template.name, token, typed),
        defaults={
            "owner_id": owner.pk,
            "asked": asked,
            "template_name": template.name,
            "template_files": template.files,
            "typed": typed,
            "concurrency": plan.concurrency,
            "retries": retries,
            "is_single": plan.run_count == 1 and not plan.refused,
            "refused": dict(plan.refusals),
        },
    )
    if not is_new:
        return sweep
    sweep.change(title=typed["title"].strip() or f"{template.spec.title} {sweep.pk}")
    attach_uploads(sweep, template)
    setting = points.setting(template, typed)
    varied = run_traits.varied(template, typed, [entry.point.values for entry in plan.valid])
    runs = []
    # Repeats go round by round, so that a passing disturbance does not hit all of one point's.
    for repeat in range(1, plan.repeats + 1):
        for number, entry in enumerate(plan.valid, 1):
            values = entry.point.values
            run = new_run(
                sweep,
                entry.destination,
                point=number,
                repeat=repeat,
                values=values,
                setting=setting(values),
                traits={name: values.get(name) for name in varied},
            )
            runs.append(run)
    Run.objects.bulk_create(runs, 500)
    if isinstance(plan, NodeCheckPlan):
        plan.create_node_check(sweep)
    return sweep


def attach_uploads(sweep: Sweep, template: Template) -> None:
    folders = (n for n, one in template.spec.parameters.items() if one.type == "folder")
    sweep.uploads.set(int(sweep.typed[name]) for name in folders if sweep.typed[name])


def new_run(sweep: Sweep, where: Destination, **fields: object) -> Run:
    """Returns a run that is not saved yet, with a tag and a directory of its own."""
    cluster, me, tag = where.access.cluster, where.access.identity, new_tag()
    return Run(
        sweep=sweep,
        cluster=cluster,
        unix_user=me.user,
        partition=where.partition.name,
        account=where.account,
        qos=where.qos,
        tag=tag,
        directory=directories.of_run(cluster, me.home, sweep.template_name, tag),
        **fields,
    )


def add_run_like(model: Run, **fields: object) -> None:
    """Adds a run in the same sweep and partition, with its own tag and directory."""
    tag = new_tag()
    Run.objects.create(
        **{name: getattr(model, name) for name in _INHERITED},
        tag=tag,
        directory=directories.sibling(model.directory, model.sweep.template_name, tag),
        **{"traits": model.traits, **fields},
    )


@transaction.atomic
def pause(sweep: Sweep, why: str = "") -> None:
    """Stops submitting runs. Jobs that Slurm already has go on."""
    going = Sweep.objects.filter(pk=sweep.pk, state=Sweep.State.GOING, finished_at=None)
    if going.update(state=Sweep.State.PAUSED, message=why):
        sweep.runs.filter(state=Run.State.READY).update(state=Run.State.PLANNED)


def resume(sweep: Sweep) -> None:
    paused = Sweep.objects.filter(pk=sweep.pk, state=Sweep.State.PAUSED)
    paused.update(state=Sweep.State.GOING, message="")


@transaction.atomic
def cancel(sweep: Sweep) -> None:
    open_one = Sweep.objects.filter(pk=sweep.pk, finished_at=None)
    if open_one.update(state=Sweep.State.CANCELLED, message=""):
        cancel_runs(sweep.runs.all())


def cancel_runs(runs: QuerySet[Run]) -> None:
    now = timezone.now()
    runs.filter(state__in=Run.UNSENT).update(state=Run.State.CANCELLED, ended_at=now, trouble="")
    runs.filter(state__in=Run.ACTIVE).exclude(cluster__name__in=settings.CLUSTERS).update(
        state=Run.State.UNKNOWN,
        message="Its cluster is no longer configured, so its job could not be cancelled.",
    )
    runs.filter(state__in=Run.ACTIVE, cancel_asked_at=None).update(cancel_asked_at=now, due_at=now)


@transaction.atomic
def delete(sweep: Sweep) -> bool:
    """Deletes a sweep unless it has open runs. Its directories stay on the cluster."""
    if sweep.runs.filter(state__in=Run.OPEN).exists():
        return False
    Sweep.objects.filter(template_name=sweep.template_name).update(regressions=None)
    sweep.delete()
    return True


def delete_old_uploads_and_drafts() -> None:
    old = Upload.objects.filter(sweeps=None, created_at__lt=timezone.now() - UPLOADS_KEPT_FOR)
    old.only("pk").delete()
    Draft.objects.filter(saved_at__lt=timezone.now() - DRAFTS_KEPT_FOR).delete()
