"""This module releases a sweep's runs within its concurrency and its owner's submit limits."""

from collections.abc import Iterator
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import F, Q, Sum
from django.utils import timezone

from launcher.models import Run, Sweep
from launcher.results import baselines
from launcher.running import node_check_scheduling, owner_access, sweeps
from launcher.verdicts import target_checks
from queues.db import leases
from queues.limits import demand
from queues.models import Cluster, Job

# So many refusals in a row mean that the rest would be refused too.
PAUSE_AFTER_REFUSALS = 5
# No run is postponed for so long, so a later time was set by a clock that was ahead.
LONGEST_DELAY = timedelta(minutes=10)


def release_runs(sweep_id: int) -> list[int]:
    """Returns the runs to submit. A person's sweeps share limits, so one goes at a time."""
    sweep = Sweep.objects.filter(pk=sweep_id).select_related("owner").first()
    if sweep is None:
        return []
    with leases.hold(f"dispatch {sweep.owner_id}") as lease:
        if not lease:
            return []
        if not _finish_if_done(sweep) and sweep.state == Sweep.State.GOING:
            return list(_mark_ready(sweep))
    return []


def pause_if_all_are_refused(sweep: Sweep) -> None:
    answered = sweep.runs.exclude(state__in=(*Run.UNSENT, Run.State.UNCONFIRMED))
    last = list(answered.exclude(sent_at=None).order_by("-sent_at")[:PAUSE_AFTER_REFUSALS])
    are_all_refused = [run.state for run in last] == [Run.State.REFUSED] * PAUSE_AFTER_REFUSALS
    if are_all_refused and sweep.runs.filter(state__in=Run.UNSENT).exists():
        sweeps.pause(sweep, f"It paused itself after {len(last)} refusals in a row.")


def _finish_if_done(sweep: Sweep) -> bool:
    with transaction.atomic():
        # The row is locked, so that a rerun that is asked for just now is not overlooked.
        row = Sweep.objects.select_for_update().get(pk=sweep.pk)
        sweep.state = row.state
        if row.state == Sweep.State.CANCELLED:  # a retry may have crossed the cancellation
            sweeps.cancel_runs(sweep.runs.all())
        node_check_scheduling.review(row)
        if sweep.runs.filter(state__in=Run.OPEN).exists():
            return False
        sweep.change(finished_at=row.finished_at or timezone.now(), waits_for="")
        if not row.finished_at:
            sweep.recount_others()  # Other sweeps may be compared with its new figures.
            if row.state == Sweep.State.PAUSED:  # nothing is left to resume
                sweep.change(message="")
    sweep.change(
        regressions=baselines.count_regressions(sweep), misses=target_checks.count_misses(sweep)
    )
    return True


def _mark_ready(sweep: Sweep) -> Iterator[int]:
    runs = sweep.runs.filter(cluster__name__in=settings.CLUSTERS)
    planned = runs.filter(state=Run.State.PLANNED)
    room = sweep.concurrency - runs.filter(state__in=Run.UNDER_WAY).count()
    if room <= 0:
        return
    now, waits_for = timezone.now(), ""
    # A partition that is full or has postponed a run gets no more, and delays no other partition.
    for postponed in planned.filter(due_at__gt=now, due_at__lte=now + LONGEST_DELAY):
        planned, waits_for = planned.exclude(_place_of(postponed)), postponed.trouble
    while room > 0 and (run := node_check_scheduling.next_run(sweep, planned)):
        if limit := _full_limit(run):
            planned, waits_for = planned.exclude(_place_of(run)), limit
            continue
        going = Run.objects.filter(pk=run.pk, sweep__state=Sweep.State.GOING)
        if not going.filter(state=Run.State.PLANNED).update(state=Run.State.READY):
            break
        room -= 1
        yield run.pk
    if waits_for != sweep.waits_for:
        sweep.change(waits_for=waits_for)


def _place_of(run: Run) -> Q:
    return Q(cluster=run.cluster_id, partition=run.partition)


def _full_limit(run: Run) -> str:
    """Describes the submit limit that leaves no room for this run, or returns ""."""
    for quota in (one for one in owner_access.quotas(run) if "Submit" in one.limit.name):
        shared = demand.jobs_counted(quota, run.unix_user, run.account).q()
        if _submitted_count(run.required_cluster, run.unix_user, shared) >= quota.limit.value:
            return f"{quota.allowance}."
    return ""


def _submitted_count(cluster: Cluster, user: str, shared: Q) -> int:
    """Counts jobs in the queue as last collected, with the user's runs as they are now."""
    ours = Run.objects.filter(cluster=cluster, unix_user=user, state__in=Run.UNDER_WAY)
    known = ours.exclude(job_id=None).values("job_id")
    others = cluster.jobs.filter(shared, Job.ACTIVE)
    total: int | None = others.exclude(job_id__in=known).aggregate(n=Sum("task_count"))["n"]
    return (total or 0) + ours.annotate(user=F("unix_user")).filter(shared).count()
