from celery import shared_task
from django.utils import timezone

from launcher import progress
from queues.collector import schedule
from queues.models import Cluster
from queues.nudges import nudge


@shared_task
def advance_run(run_id: int) -> None:
    progress.advance(run_id)


@shared_task
def follow_runs() -> None:
    """Makes up for every lost message and every worker that died."""
    active = progress.active_runs()
    schedule.mark_watched(Cluster.objects.filter(pk__in=active.values("cluster")))
    for run_id in active.filter(due_at__lte=timezone.now()).values_list("pk", flat=True):
        nudge(advance_run, run_id)
