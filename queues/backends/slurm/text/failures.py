"""Slurm's commands print these messages when the fault does not lie with the request."""

import re

# The request may have been carried out before any of these: its answer was lost, or unreadable.
IN_DOUBT = re.compile(
    r"timed out|Zero Bytes|(send|receive|shutdown) failure|Unexpected message|Insane message"
    r"|Connection (reset|closed|abort)|Broken pipe|missing socket|Transport endpoint"
    r"|No route to host|Network is (unreachable|down)|Header lengths|auth_g_(verify|unpack)"
    r"|submission failed: (Success|No error)",
    re.IGNORECASE,
)
# The controller took no request, and may take the same one later.
TURNED_AWAY = re.compile("Unable to contact slurm controller|in standby mode|Rate limit exceeded")
# Before 23.11, sacct's exit status after this is whatever errno holds, which may be 0.
NO_JOBS_READ = "DBD_GET_JOBS_COND failure"
TOO_WIDE = "Too wide of a date range"  # for slurmdbd's MaxQueryTimeRange
DENIED = "Access/permission denied"
NO_SUCH_JOB = "Invalid job id specified"  # or, to scancel, one that has ended

_SILENCE = re.compile("Socket timed out|Zero Bytes")


def is_outage(program: str, said: str) -> bool:
    """Says whether a command's error means that Slurm cannot be reached.

    Errors that the C library also prints count only for the controller's own clients.
    """
    lost = IN_DOUBT if program in ("scontrol", "scancel", "squeue") else _SILENCE
    return bool(TURNED_AWAY.search(said) or lost.search(said))
