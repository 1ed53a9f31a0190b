"""This module takes the next step for a run's state. An extra call is harmless."""

import logging
from datetime import timedelta

from django.conf import settings
from django.db import InterfaceError, OperationalError
from django.db.models import QuerySet
from django.utils import timezone

from launcher.models import Run
from launcher.running import dispatch, result_parsing, submission, tracking
from queues.clusters import worker_slots
from queues.db import leases
from queues.scheduler.backend import BackendError

SEARCH_EVERY = timedelta(seconds=15)
RETRY_AFTER_BUG = timedelta(minutes=5)

logger = logging.getLogger(__name__)


def due_runs() -> QuerySet[Run]:
    now = timezone.now()
    active = Run.objects.filter(state__in=Run.ACTIVE, cluster__name__in=settings.CLUSTERS)
    return active.exclude(due_at__gt=now, due_at__lte=now + dispatch.LONGEST_DELAY)


def advance(run_id: int) -> Run | None:
    """Takes one step and returns the run, or None if it is not due or another worker has it."""
    runs = due_runs().select_related("cluster", "sweep__owner")
    with leases.hold(f"run {run_id}") as lease:
        run = runs.filter(pk=run_id).first() if lease else None
        if run is None:
            return None
        with worker_slots.to_act(run.required_cluster) as slot:
            if slot:
                _step(run)
    return run


def _step(run: Run) -> None:
    try:
        if run.state == Run.State.READY:
            submission.send(run)
        elif run.state == Run.State.UNCONFIRMED:
            submission.confirm(run)
        elif run.state != Run.State.ENDING:
            tracking.follow(run)
            if run.state == Run.State.RUNNING:
                result_parsing.parse_live_log(run)
        is_in_queue = run.state in (Run.State.QUEUED, Run.State.RUNNING)
        if is_in_queue and run.cancel_asked_at and not run.cancel_sent_at:
            tracking.cancel(run)
        if run.state == Run.State.ENDING:
            result_parsing.finish(run)
    except BackendError as error:
        # The grace period for a missing job or log restarts once the cluster answers again.
        run.change(trouble=str(error), doubted_at=None, due_at=timezone.now() + SEARCH_EVERY)
        return
    except (InterfaceError, OperationalError):  # the database failed, and the next tick retries
        raise
    except Exception as error:  # a fault of ours must show, and not come back every few seconds
        logger.exception("%s could not be moved on", run)
        run.change(trouble=f"Nodeglass failed: {error!r}", due_at=timezone.now() + RETRY_AFTER_BUG)
        return
    if run.state == Run.State.PLANNED:  # it has been postponed
        return
    is_searching = run.state == Run.State.UNCONFIRMED or run.doubted_at
    run.change(trouble="", due_at=timezone.now() + (SEARCH_EVERY if is_searching else timedelta()))
