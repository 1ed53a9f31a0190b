"""This module finds why a job failed, in one pass over its log."""

from collections.abc import Iterable

from queues.failures import ranking, scanner, wording
from queues.failures.causes import Cause
from queues.failures.evidence import Evidence

# These are for `grep -F`, to fetch candidates from a log that is too large to fetch whole.
NEEDLES = (
    *("CANCELLED AT", "Node failure on", "oom_kill", "oom-kill", "Out Of Memory", "memory limit"),
    *("out of memory", "Out of memory", "OUT_OF_MEMORY", "MemoryError", "RESOURCE_EXHAUSTED"),
    *("OOM when", "ALLOC_FAILED", "bad_alloc", "annot allocate", "insufficient virtual memory"),
    *("No space left", "quota exceeded", "No such file", "Permission denied", "Read-only file"),
    *("ommand not found", "No module named", "no package called", "in @INC", "Lmod has detected"),
    *("locate a modulefile", "loading shared libraries", "not found (required by"),
    *("undefined symbol", "CUDA error", "HIP error", "CUDA_ERROR_", "uncorrectable"),
    *("CUDA-capable", "driver version is insufficient", "no kernel image", "NCCL error"),
    *("NCCL failure", "Watchdog caught", "error occurred in MPI_", "Fatal error", "MPICH ERROR"),
    *("not enough slots", "PMIX ERROR", "UCX  ERROR", "ORTE ", "Segmentation", "SIGSEGV"),
    *("segfault", "Bus error", "Illegal instruction", "SIGILL", "License checkout failed"),
    *("icensing error", "License Manager Error", "name resolution", "Could not resolve host"),
    *("Network is unreachable", "Connection refused", "Connection timed out", "already in use"),
    *("Error: ", "Exception: ", "AssertionError", "Exception in thread", "what():", "Error in "),
    *("forrtl: severe", "Fortran runtime error", "Error termination", "panicked at", " Killed"),
    *("srun: error:", "During handling of the above", "was the direct cause", "Exception ignored"),
    *("ERROR: ", "FATAL", "in user input:", "I REFUSE", "[ABORT]", "Error using", "::Abort"),
    *("Execution halted", "Died at", "Undefined function"),
)


def find_cause(
    pieces: Iterable[str], *, state: str = "", job_id: int | None = None
) -> Cause | None:
    """Returns why the job failed, or None rather than a guess.

    `state` is Slurm's final state, if known. It and `job_id` tell this run from earlier ones that
    wrote to the same file.
    """
    evidence = Evidence(state, job_id)
    for block in scanner.blocks(pieces):
        evidence.read(block)
    hit = ranking.best(evidence)
    return wording.cause(hit, hit.rule.type) if hit and hit.rule.type else None
