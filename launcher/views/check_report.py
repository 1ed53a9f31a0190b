"""This module sums up a check from its run and its log, for pages and for the API."""

from dataclasses import dataclass
from typing import Literal

from launcher.core import check_findings, log_markers
from launcher.core.check_findings import Finding
from launcher.models import Run
from launcher.running import tracking
from queues import text_files
from queues.forecast import reasons

Outcome = Literal["going", "passed", "failed", "unfinished"]
_ORDER = ("bad", "unknown", "good")


@dataclass(frozen=True, slots=True)
class Report:
    outcome: Outcome
    headline: str
    detail: str
    findings: list[Finding]  # the problems come first

    @property
    def tone(self) -> str:
        if self.outcome == "passed":
            return "good" if all(one.outcome == "good" for one in self.findings) else "warn"
        return {"going": "", "failed": "bad", "unfinished": "warn"}[self.outcome]


def of(run: Run, log: str) -> Report:
    findings, trying = check_findings.read(text_files.without_escapes(log))
    findings.sort(key=lambda one: _ORDER.index(one.outcome))
    problems = sum(one.outcome == "bad" for one in findings)
    if run.is_open:
        return Report("going", *_progress(run, trying), findings)
    why_unfinished = "" if log_markers.has_end(log) else _why_unfinished(run, trying)
    if problems:
        headline = f"The check found {problems} problem{'s' * (problems > 1)}."
        return Report("failed", headline, why_unfinished, findings)
    if why_unfinished:
        return Report("unfinished", "The check did not finish.", why_unfinished, findings)
    is_whole = all(one.outcome == "good" for one in findings)
    detail = "" if is_whole else "Not everything could be tried."
    return Report("passed", "The check found no problem.", detail, findings)


def _progress(run: Run, trying: str) -> tuple[str, str]:
    if run.cancel_asked_at:
        return "The check is being cancelled.", ""
    if run.state in (Run.State.RUNNING, Run.State.ENDING):
        return "The check is running.", run.trouble or (trying and f"It is trying {trying}.")
    if run.state == Run.State.QUEUED:
        job = tracking.job_of(run)
        reason = reasons.explain(job.reason) if job and job.reason else None
        return "The check waits in the queue.", run.trouble or (reason.text if reason else "")
    why = run.trouble or run.message or run.sweep.waits_for
    return "The check is being sent.", why


def _why_unfinished(run: Run, trying: str) -> str:
    if run.state == Run.State.REFUSED:
        return f"{run.cluster} did not take its job: {run.message}"
    why = "It was cancelled." if run.state == Run.State.CANCELLED else run.message
    return f"{why or 'Its log has no end.'} {trying and f'It was trying {trying}.'}".strip()
