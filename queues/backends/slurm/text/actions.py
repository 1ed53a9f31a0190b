"""This module builds the `scancel` and `scontrol` commands that change things."""

import re
import shlex

from queues.scheduler import job_ids
from queues.scheduler.actions import ADMIN_HOLD, ActionType
from queues.scheduler.backend import BackendError, Denied
from queues.scheduler.transports import Reply

_NOT_AN_ADMINISTRATOR = re.compile(
    "(slurm_(update|suspend) error|.*reservation.*): ?Invalid user id"
)
_COMMANDS = {
    # Unless it is verbose, scancel says nothing about a job that has ended or does not exist.
    ActionType.CANCEL: ("scancel", "--verbose"),
    ActionType.SIGNAL: ("scancel", "--verbose"),
    # Plain `hold`, from an operator, would make a hold that only an administrator can lift.
    ActionType.HOLD: ("scontrol", "uhold"),
    ActionType.RELEASE: ("scontrol", "release"),
    ActionType.REQUEUE: ("scontrol", "requeue"),
}
_ON_RESERVATIONS = {
    ActionType.RESERVE: "create",
    ActionType.RESCHEDULE: "update",
    ActionType.UNRESERVE: "delete",
}
_REACHES = {"steps": (), "batch": ("--batch",), "full": ("--full",)}


def command(verb: ActionType, target: str, reason: str = "", state: str = "") -> list[str]:
    if verb == ActionType.DRAIN:
        # scontrol takes off one pair of quotes, which would otherwise be the reason's own.
        return ["scontrol", "update", "State=DRAIN", f"NodeName={target}", f'Reason="{reason}"']
    if verb == ActionType.RESUME:
        return ["scontrol", "update", "State=RESUME", f"NodeName={target}"]
    if verb in _ON_RESERVATIONS:
        return [
            "scontrol",
            _ON_RESERVATIONS[verb],
            f"ReservationName={target}",
            *shlex.split(reason),
        ]
    job = job_ids.parse(target)
    if verb == ActionType.HOLD and reason == ADMIN_HOLD:
        return ["scontrol", "hold", _argument(job)]
    if verb == ActionType.CHANGE:
        component = "" if job.het_offset is None else f"+{job.het_offset}"
        return ["scontrol", "update", f"JobId={_argument(job)}{component}", *shlex.split(reason)]
    condition = []
    if state and verb in (ActionType.CANCEL, ActionType.SIGNAL):
        # From 24.05, --ctld has the controller test the state and cancel under one lock.
        condition = ["--ctld", f"--state={state}"]
    elif state and verb == ActionType.REQUEUE:
        condition = ["Incomplete"]
    if verb == ActionType.SIGNAL:
        signal, reach = reason.split()
        condition += [f"--signal={signal}", *_REACHES[reach]]
    return [*_COMMANDS[verb], *condition, _argument(job)]


def _argument(job: job_ids.JobId) -> str:
    """Slurm does not read all that it prints: no throttle, no stride, no single component."""
    if job.truncated:
        raise BackendError("Slurm did not list all of these tasks. Act on the whole array instead.")
    if job.tasks is None:
        return str(job.job_id)
    if job.task_count == 1:
        return f"{job.job_id}_{job.tasks[0][0]}"
    spans = (
        f"{span[0]}-{span[-1]}" if span.step == 1 and len(span) > 1 else ",".join(map(str, span))
        for span in job.tasks
    )
    return f"{job.job_id}_[{','.join(spans)}]"


def answer(reply: Reply) -> str:
    lines = (reply.stdout + reply.stderr).strip().splitlines()
    errors = [line for line in lines if "error:" in line]
    if reply.status and (refusals := list(filter(_NOT_AN_ADMINISTRATOR.fullmatch, lines))):
        raise Denied(refusals[0])
    if reply.status or errors:
        raise BackendError("\n".join((errors or lines)[:20]) or f"exit status {reply.status}")
    return "\n".join(line for line in lines if "Terminating" in line or ": Signal " in line)
