"""This module chooses, among the errors in a log, the one that made the job fail."""

import re
from collections.abc import Iterable

from queues.failures import lines, scanner, wording
from queues.failures.causes import Cause, CauseType
from queues.failures.rule import Priority, Rule
from queues.failures.rules import programs, slurm
from queues.failures.scanner import Block, Hit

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
)

# These are numbers of lines.
_NEARBY = 12
_LAST_WORDS = 30  # how far from the end a message may be that programs can survive
_FAR = 500

_JOB_ID = re.compile(r"\*\*\* (?:JOB|STEP) ([0-9]{1,10})|StepId=([0-9]{1,10})")
_EXCEPTION = re.compile(programs.EXCEPTION_LINE)
_FATAL = re.compile(r"(?i)\bfatal\b|what\(\):|forrtl: severe|runtime error|^error in |loading shar")
_CHAINED = re.compile("During handling of the above|was the direct cause")
_HARMLESS_TRACEBACK = re.compile("Exception ignored|--- Logging error|Error in atexit")


def find_cause(
    pieces: Iterable[str], *, state: str = "", job_id: int | None = None
) -> Cause | None:
    """Returns why the job failed, or None rather than a guess.

    `state` is Slurm's final state, if known. It and `job_id` tell this run from earlier ones that
    wrote to the same file.
    """
    evidence = _Evidence(state, job_id)
    for block in scanner.blocks(pieces):
        evidence.read(block)
    hit = evidence.best()
    return wording.cause(hit, hit.rule.type) if hit and hit.rule.type else None


class _Evidence:
    """This keeps at most two hits of each rule: the first firm one and the first other one."""

    def __init__(self, state: str, job_id: int | None) -> None:
        self.has_failed = state == "FAILED"
        self.job_id = job_id
        self.hits: dict[tuple[Rule, bool], Hit] = {}
        self.earlier_run_ended = -_FAR  # a line number
        self.line_count = 0
        # Errors before these offsets were followed by more work, or by a report of success.
        self.went_on_at = self.succeeded_at = -1

    def read(self, block: Block) -> None:
        self._note_progress(block)
        for hit in block.hits():
            if self._ends_another_run(hit):
                self.hits.clear()
                self.earlier_run_ended = hit.line_number
                continue
            key = (hit.rule, _is_firm(hit))
            if key not in self.hits or self._replaces(hit, self.hits[key]):
                if not _is_ignored_exception(hit):
                    self.hits[key] = hit
        self.line_count = block.line_number + block.text.count("\n")

    def best(self) -> Hit | None:
        hits = sorted(self.hits.values(), key=lambda hit: hit.offset)
        suspects = [hit for hit in hits if hit.rule.type and self._may_be_cause(hit, hits)]
        if not suspects:
            return None
        first = min(suspects, key=self._rank)
        if first.rule.type is CauseType.EXCEPTION or first.rule.priority is Priority.PEER_LOST:
            return next((hit for hit in suspects if _explains(hit, first)), first)
        return first

    def _note_progress(self, block: Block) -> None:
        offset, seen = block.offset + len(block.text), 0
        for line in reversed(block.text[-8000:].splitlines(keepends=True)):
            offset -= len(line)
            if lines.is_success(line):
                self.succeeded_at = max(self.succeeded_at, offset)
            seen += lines.is_progress(line)
            if seen == 2:
                self.went_on_at = offset
                return

    def _ends_another_run(self, hit: Hit) -> bool:
        named = _JOB_ID.search(hit.message) if self.job_id is not None else None
        if named and int(named[1] or named[2]) != self.job_id:
            return True
        if hit.rule is slurm.STEP_TIME_LIMIT:  # A step may have a limit of its own.
            return self.has_failed and hit.line_number - self.earlier_run_ended < _LAST_WORDS
        return self.has_failed and hit.rule.priority <= Priority.ENDED_BY_SLURM

    def _replaces(self, hit: Hit, kept: Hit) -> bool:
        if self._is_outlived(kept) and not self._is_outlived(hit):
            return True
        return hit.line_number - kept.line_number > (_FAR if _is_firm(hit) else _NEARBY)

    def _is_outlived(self, hit: Hit) -> bool:
        return hit.offset < max(self.went_on_at, self.succeeded_at)

    def _may_be_cause(self, hit: Hit, hits: list[Hit]) -> bool:
        if hit.rule.priority <= Priority.KILLED_FOR_MEMORY:
            return True
        cancelled = next((one for one in hits if _cancels_job(one)), None)
        if cancelled and not self.has_failed:
            signalled = next((one for one in hits if one.rule is programs.SIGNALLED), cancelled)
            if hit.offset > min(cancelled.offset, signalled.offset) or self._is_outlived(hit):
                return False
            if not _is_firm(hit) or hit.rule.priority is Priority.HINT:
                return False
        if _is_firm(hit):
            return self.has_failed or hit.offset > self.succeeded_at or not hit.rule.survivable
        ends = [one.line_number for one in hits if one.rule.priority is Priority.VAGUE]
        is_last = any(0 <= end - hit.line_number <= _LAST_WORDS for end in (*ends, self.line_count))
        return is_last and not self._is_outlived(hit)

    def _rank(self, hit: Hit) -> tuple[bool, int, bool, int]:
        priority = hit.rule.priority
        if priority <= Priority.KILLED_FOR_MEMORY:
            return False, priority, False, hit.offset
        return self._is_outlived(hit), priority, not _is_firm(hit), hit.offset


def _is_firm(hit: Hit) -> bool:
    """A message that programs can survive is firm when it is raised, or marked as fatal."""
    return not hit.rule.survivable or bool(
        _EXCEPTION.search(hit.message) or _FATAL.search(hit.message)
    )


def _is_ignored_exception(hit: Hit) -> bool:
    start = hit.text_before.rfind("Traceback (most")
    if start < 0 or not _EXCEPTION.search(hit.message):
        return False
    heading = hit.text_before[:start].rsplit("\n", 2)[-2:]
    return bool(_HARMLESS_TRACEBACK.search("".join(heading)))


def _cancels_job(hit: Hit) -> bool:
    """Only a whole job's cancellation is someone's doing: a step's also follows a crash."""
    return hit.rule is slurm.CANCELLED and "JOB " in hit.message


def _explains(hit: Hit, general: Hit) -> bool:
    """Tells whether `hit` is a more exact account of the same failure."""
    if hit.rule.type in (CauseType.EXCEPTION, CauseType.SEGFAULT, CauseType.MPI):
        return False
    if hit.rule.priority > Priority.OWN_ERROR:
        return False
    distance = hit.line_number - general.line_number
    if _is_firm(hit) and distance > 0 and _CHAINED.search(general.text_after[:300]):
        return True
    return 0 <= distance <= _NEARBY or (
        -3 <= distance < 0 and general.rule is not programs.EXCEPTION
    )
