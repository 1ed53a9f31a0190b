"""This module decides from sbatch's answer whether a job now exists."""

import re

from queues.backends.slurm.text import failures
from queues.scheduler.records import Outcome, SubmitResult
from queues.scheduler.transports import Reply

_ID = re.compile(
    r"^(?:([0-9]{1,10})(?:;(\S+))?|Submitted batch job ([0-9]{1,10})(?: on cluster (\S+))?)\s*$",
    re.MULTILINE,
)
_TEST_ONLY = re.compile(r"Job [0-9]+ to start at")
_FOR_THE_MOMENT = re.compile(
    r"(Max|Grp)Submit|job queue full|temporarily (un|disabled)|submissions disabled"
    rf"|{failures.TURNED_AWAY.pattern}"
)


def parse(reply: Reply) -> SubmitResult:
    message = reply.stderr.strip()
    if ids := _ID.findall(reply.stdout):
        bare_id, bare_cluster, job_id, cluster = ids[-1]
        return SubmitResult(
            outcome=Outcome.ACCEPTED,
            job_id=int(bare_id or job_id),
            cluster=bare_cluster or cluster or None,
            message=message,
        )
    if reply.status == 0:
        outcome = Outcome.TEST_ONLY if _TEST_ONLY.search(message) else Outcome.ACCEPTED
    elif message and not failures.IN_DOUBT.search(message) and _exited_by_itself(reply):
        may_pass_later = bool(_FOR_THE_MOMENT.search(message))
        return SubmitResult(
            outcome=Outcome.REJECTED, message=message, may_pass_later=may_pass_later
        )
    else:
        outcome = Outcome.UNKNOWN
    return SubmitResult(outcome=outcome, message=message)


def _exited_by_itself(reply: Reply) -> bool:
    """Rules out signals and `timeout` (124). Both sbatch and ssh exit with 255 on errors."""
    if reply.status == 255:
        return reply.stderr.lstrip().startswith("sbatch:")
    return reply.status > 0 and reply.status != 124 and reply.status < 128
