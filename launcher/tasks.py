from celery import shared_task
from django.conf import settings
from django.db.models import Q, QuerySet

from launcher.models import Run, Sweep
from launcher.running import dispatch, lifecycle, recurrence, sweeps
from launcher.scripts import submissions
from queues.collector import schedule
from queues.enqueue import enqueue
from queues.models import Cluster

_PAUSED = Q(state=Run.State.PLANNED, sweep__state=Sweep.State.PAUSED)


@shared_task
def advance_run(run_id: int) -> None:
    run = lifecycle.advance(run_id)
    if run and run.state not in (Run.State.PLANNED, *Run.UNDER_WAY):
        enqueue(dispatch_sweep, run.sweep_id)


@shared_task
def dispatch_sweep(sweep_id: int) -> None:
    if released := dispatch.release_runs(sweep_id):
        _enqueue_each(Run.objects.filter(pk__in=released))


def _enqueue_each(runs: QuerySet[Run]) -> None:
    for run_id, cluster in runs.values_list("pk", "cluster__name"):
        enqueue(advance_run, run_id, near=cluster)


@shared_task
def recur_sweep(sweep_id: int) -> None:
    recurrence.recur(sweep_id)


@shared_task
def send_scripts(owner_id: int, cluster_id: int) -> None:
    for cluster in Cluster.objects.filter(pk=cluster_id, name__in=settings.CLUSTERS):
        submissions.send_all(owner_id, cluster)


def _follow_scripts() -> None:
    for owner, pk, name in set(
        submissions.unsent().values_list("owner", "cluster", "cluster__name")
    ):
        enqueue(send_scripts, owner, pk, near=name)
    schedule.mark_watched(Cluster.objects.filter(pk__in=submissions.in_doubt().values("cluster")))
    submissions.settle()


@shared_task
def follow_runs() -> None:
    """Queues the work that is due, which makes up for lost messages and dead workers."""
    _follow_scripts()
    in_use = Run.objects.filter(state__in=Run.OPEN).exclude(_PAUSED)
    schedule.mark_watched(Cluster.objects.filter(pk__in=in_use.values("cluster")))
    _enqueue_each(lifecycle.due_runs())
    # The finished ones whose regressions have to be counted again come last, a few at a time.
    unfinished = Sweep.objects.filter(finished_at=None).values_list("pk", flat=True)
    uncounted = Sweep.objects.filter(regressions=None).exclude(finished_at=None)
    for sweep_id in (*unfinished, *uncounted.values_list("pk", flat=True)[:10]):
        enqueue(dispatch_sweep, sweep_id)
    for sweep_id in recurrence.due().values_list("pk", flat=True):
        enqueue(recur_sweep, sweep_id)
    sweeps.delete_old_uploads_and_drafts()
