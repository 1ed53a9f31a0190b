"""This module builds the requests to `/slurmdb`."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import Any

from queues.backends.slurm.rest.api import Api, Query
from queues.backends.slurm.rest.replies import NotOffered
from queues.scheduler.backend import NoAccounting

IDS_PER_CALL = 100  # in one URL
PROBE_TIMEOUT_S = 5

# With these, a window selects by the time of the end, and takes in jobs that were never eligible.
_FINAL_STATES = (
    *("COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL"),
    *("DEADLINE", "OUT_OF_MEMORY", "REQUEUED", "RESIZING", "REVOKED"),
)
_FINAL_BASE_STATES = "3,4,5,6,7,8,9,10,11"  # the first nine: all that older versions take
# From here on, a list is a repeated key, whatever the manual says; before, it has commas.
_MODERN = 40


def is_offered(api: Api) -> bool:
    """Says whether slurmrestd has accounting. A database that is down just now counts."""
    try:
        api.accounting("qos", within_s=PROBE_TIMEOUT_S)
    except NoAccounting as error:
        return not isinstance(error.__cause__, NotOffered)
    return True


def accounts(api: Api) -> Iterator[Any]:
    """Lists the accounts with their coordinators, which older versions always include."""
    key = "with_coords" if api.version == _MODERN else "WithCoordinators"
    query = {key: "true"} if api.version >= _MODERN else {}
    return api.accounting("accounts", query).items("accounts")


def ended_between(api: Api, start: datetime, end: datetime, user: str | None) -> Iterator[Any]:
    """Older versions cannot select by user, so they return everyone's jobs."""
    # Any other form of a time is read in slurmrestd's zone, or not by every version.
    window = {"start_time": f"uts{start.timestamp():.0f}", "end_time": f"uts{end.timestamp():.0f}"}

    def query(is_modern: bool) -> Query:
        state = _FINAL_STATES if is_modern else _FINAL_BASE_STATES
        whose = {"users": user} if user and is_modern else {}
        return {**window, "state": state, **whose, **_without_steps(is_modern)}

    return _jobs(api, query)


def with_ids(api: Api, job_ids: Sequence[int], *, steps: bool) -> Iterator[Any]:
    def query(ids: Sequence[int], is_modern: bool) -> Query:
        listed = ids if is_modern else ",".join(map(str, ids))
        return {"step": listed, **({} if steps else _without_steps(is_modern))}

    for at in range(0, len(job_ids), IDS_PER_CALL):
        yield from _jobs(api, partial(query, job_ids[at : at + IDS_PER_CALL]))


def _without_steps(is_modern: bool) -> Query:
    """Returns the query that leaves out steps.

    Setting one flag clears the default ones, which would hide requeued runs and cut times to the
    window, so those are set again.
    """
    kept = ("show_duplicates", "disable_truncate_usage_time") if is_modern else ()
    return dict.fromkeys(("skip_steps", *kept), "true")


def _jobs(api: Api, query: Callable[[bool], Query]) -> Iterator[Any]:
    if api.version == _MODERN:  # early releases of 23.11 silently keep only a key's last value
        try:
            return api.accounting("jobs", query(False), version=39).items("jobs")
        except NoAccounting as error:
            if not isinstance(error.__cause__, NotOffered):
                raise
    return api.accounting("jobs", query(api.version >= _MODERN)).items("jobs")
