"""A run is retried as a new attempt. The earlier attempt keeps its directory and its log."""

from collections.abc import Mapping
from typing import Any

from django.db import transaction
from django.db.models import Q

from launcher.logs.log_result import Status
from launcher.models import Run, Sweep
from launcher.running import owner_access, sweeps
from queues.limits import descriptions
from queues.scheduler import hostlist

# Each transient cause is retried this often, within the sweep's own bound.
_TRANSIENT: dict[str, int] = {
    **dict.fromkeys((Status.NODE_FAIL, Status.PREEMPTED), Sweep.MAX_RETRIES),
    **dict.fromkeys((Status.NCCL_TIMEOUT, Status.NCCL_ERROR, Status.RENDEZVOUS_ERROR), 1),
}
# Running out of memory is a result, and the same run would repeat it.
_OUT_OF_MEMORY = (Status.GPU_OOM, Status.HOST_OOM)
_UNSUCCESSFUL = (Run.State.FAILED, Run.State.REFUSED, Run.State.INVALID, Run.State.UNKNOWN)
RERUN_FILTERS = {
    "failed": Q(state__in=_UNSUCCESSFUL) & ~Q(cause__in=(*_OUT_OF_MEMORY, Status.TIME_LIMIT)),
    "timed-out": Q(cause=Status.TIME_LIMIT),
    "cancelled": Q(state=Run.State.CANCELLED),
}


def retry_if_transient(run: Run, failed_node: str) -> None:
    """Retries a failure that may not recur. Call it in the transaction that ends the run."""
    earlier = run.retried_for
    is_wanted = Run.objects.filter(pk=run.pk, cancel_asked_at=None).exists()
    if not is_wanted or len(earlier) >= run.sweep.retries:
        return
    if earlier.count(run.cause) >= _TRANSIENT.get(run.cause, 0):
        return
    changes, nodes = {}, run.required_cluster.nodes
    if failed_node and not run.values["nodelist"] and nodes.filter(name=failed_node):
        left_out = {*hostlist.expand(run.values["exclude"] or ""), failed_node}
        changes["exclude"] = hostlist.compress(sorted(left_out))
    _add_attempt(run, changes, [*earlier, run.cause])


@transaction.atomic
def rerun(sweep: Sweep, which: Q) -> None:
    """Retries the chosen runs. One that timed out gets twice the time, within its limits."""
    runs = sweep.runs.filter(which, is_latest=True, cluster__isnull=False)
    count = at_the_limit = 0
    for run in runs.exclude(state__in=Run.OPEN).select_related("cluster"):
        changes = {"time": _more_time(run)} if run.cause == Status.TIME_LIMIT else {}
        if changes and changes["time"] <= run.values["time"]:
            at_the_limit += 1
        else:
            count += _add_attempt(run, changes, [])
    if count:
        is_paused = sweep.state == Sweep.State.PAUSED and not sweep.finished_at
        state = Sweep.State.PAUSED if is_paused else Sweep.State.GOING
        sweep.change(state=state, finished_at=None, regressions=None, message="")
    if at_the_limit:
        sweep.change(
            message=f"Not run again: {at_the_limit} that already had the longest time allowed."
        )


def _more_time(run: Run) -> int:
    return int(min(2 * run.values["time"], descriptions.longest_time_s(owner_access.quotas(run))))


def _add_attempt(run: Run, changes: Mapping[str, Any], retried_for: list[str]) -> bool:
    if not Run.objects.filter(pk=run.pk, is_latest=True).update(is_latest=False):
        return False
    sweeps.add_run_like(
        run,
        point=run.point,
        repeat=run.repeat,
        attempt=run.attempt + 1,
        retried_for=retried_for,
        values={**run.values, **changes},
    )
    return True
