"""This module keeps what a log shows about its last run, in bounded memory."""

import re

from queues.failures import lines
from queues.failures.rule import Priority, Rule
from queues.failures.rules import slurm
from queues.failures.scanner import Block, Hit
from queues.failures.tracebacks import Handling

# These are numbers of lines.
NEARBY = 12
LAST_WORDS = 30
FAR = 300  # more than a program's buffered output, which often follows its traceback

_JOB_ID = re.compile(r"\*\*\* (?:JOB|STEP) ([0-9]{1,10})|StepId=([0-9]{1,10})")
_CHAINED = re.compile("During handling of the above|was the direct cause")


class Evidence:
    """The evidence is at most two hits of each rule: one that stops a program, and one other."""

    def __init__(self, state: str, job_id: int | None) -> None:
        self.has_failed = state == "FAILED"
        self.line_count = 0
        # What comes before these offsets was followed by more work, by a report of success, and
        # by a long stretch without errors.
        self.went_on_at = self.succeeded_at = self.calm_at = -1
        self._job_id = job_id
        self._hits: dict[tuple[Rule, bool], Hit] = {}
        self._last_hit_line = 0
        self._other_run_end_line = -FAR

    @property
    def hits(self) -> list[Hit]:
        return sorted(self._hits.values(), key=lambda hit: hit.offset)

    def read(self, block: Block) -> None:
        self._note_progress(block)
        for hit in block.hits():
            self._note_calm(hit.line_number, hit.offset)
            self._last_hit_line = hit.line_number
            if self._ends_another_run(hit):
                self._hits.clear()
                self._other_run_end_line = hit.line_number
                continue
            kept = self._hits.get((hit.rule, hit.stops_program))
            if (not kept or self._replaces(hit, kept)) and hit.handling is not Handling.IGNORED:
                self._hits[hit.rule, hit.stops_program] = hit
        self.line_count = block.line_number + block.text.count("\n")
        self._note_calm(self.line_count, block.offset + len(block.text))

    def is_outlived(self, hit: Hit) -> bool:
        return hit.offset < max(self.went_on_at, self.succeeded_at, self.calm_at)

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

    def _note_calm(self, line_number: int, offset: int) -> None:
        if line_number - self._last_hit_line > FAR:
            self.calm_at = offset

    def _ends_another_run(self, hit: Hit) -> bool:
        named = _JOB_ID.search(hit.message) if self._job_id is not None else None
        if named and int(named[1] or named[2]) != self._job_id:
            return True
        if hit.rule is slurm.STEP_TIME_LIMIT:  # A step may have a limit of its own.
            return self.has_failed and hit.line_number - self._other_run_end_line < LAST_WORDS
        return self.has_failed and hit.rule.priority <= Priority.ENDED_BY_SLURM

    def _replaces(self, hit: Hit, kept: Hit) -> bool:
        """Says whether a new hit replaces the one that was kept for its rule.

        Of errors that stop a program the first is kept, unless the job went on after it. Of other
        errors the last is kept.
        """
        distance = hit.line_number - kept.line_number
        if kept.offset < self.calm_at or (self.is_outlived(kept) and not self.is_outlived(hit)):
            return True
        if not hit.stops_program or hit.rule.priority is Priority.VAGUE:
            return distance > NEARBY
        return distance < FAR and hit.is_raised and led_to_another(kept)


def led_to_another(hit: Hit) -> bool:
    """Tells whether Python goes on with another exception, which this one brought about."""
    return bool(_CHAINED.search(hit.text_after, 0, 150))
