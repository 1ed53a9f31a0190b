"""This module decides from sbatch's answer whether a job now exists, or would be accepted."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from queues.backends.slurm.text import failures
from queues.scheduler.backend import BackendError
from queues.scheduler.submissions import Outcome, SubmitResult, WillRunRecord
from queues.scheduler.transports import Reply

COMMAND = ("sbatch", "--parsable")  # A site's sudo rules let only this beginning through.

_ID = re.compile(
    r"^(?:([0-9]{1,10})(?:;(\S+))?|Submitted batch job ([0-9]{1,10})(?: on cluster (\S+))?)\s*$",
    re.MULTILINE,
)
_TEST_ONLY = re.compile(r"Job [0-9]+ to start at")
_GUESS = re.compile(
    r"^sbatch: Job [0-9]+ to start at ([0-9]{1,11}) .*?(?: in partition (\S+))?$", re.MULTILINE
)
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


def will_run_command(flags: Sequence[str]) -> list[str]:
    """A colon parts a heterogeneous job. Any other word would be a file to read as the script."""
    if stray := [flag for flag in flags if not re.match(r"--[a-z]|:\Z", flag)]:
        raise BackendError(f"“{stray[0][:60]}” is not an option like --time=10.")
    return [*COMMAND, "--test-only", *flags]


def zone(utc_offset_s: int) -> str:
    """Returns a value for TZ, in which hours west of Greenwich are positive."""
    hours, minutes = divmod(abs(utc_offset_s) // 60, 60)
    return f"LOC{'-' if utc_offset_s > 0 else '+'}{hours}:{minutes:02}"


def parse_will_run(reply: Reply) -> WillRunRecord:
    """Keeps all that Slurm says, except the line with its guess and a job id that means nothing."""
    message = reply.stderr.strip()
    if reply.status == 0:
        guess = _GUESS.search(message)
        return WillRunRecord(
            is_accepted=True,
            message=re.sub(r"\n+", "\n", _GUESS.sub("", message)).strip(),
            starts_at=datetime.fromtimestamp(int(guess[1]), UTC) if guess else None,
            partition=(guess[2] or "") if guess else "",
        )
    is_lost = failures.IN_DOUBT.search(message) or failures.TURNED_AWAY.search(message)
    is_slurms = re.search(r"^(sbatch|allocation failure):", message, re.MULTILINE)
    if is_lost or not is_slurms or not _exited_by_itself(reply):
        raise BackendError(message or f"sbatch ended with status {reply.status}.")
    return WillRunRecord(is_accepted=False, message=message)


def _exited_by_itself(reply: Reply) -> bool:
    """Rules out signals and `timeout` (124). Both sbatch and ssh exit with 255 on errors."""
    if reply.status == 255:
        return reply.stderr.lstrip().startswith("sbatch:")
    return reply.status > 0 and reply.status != 124 and reply.status < 128
