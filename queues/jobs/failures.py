"""This module says why a job failed, from Slurm's record, its log or its exit status."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from django.db.models import Window
from django.db.models.functions import RowNumber

from queues import units
from queues.failures import exits
from queues.failures.causes import Cause, CauseType
from queues.files.log_reading import LogFinding
from queues.jobs import diagnoses
from queues.jobs.listing import ArraySummary
from queues.models import Diagnosis, Job
from queues.scheduler import states
from queues.scheduler.records import UNLIMITED, StepRecord

NOT_FOUND = "No cause found"
_MOST_TASKS = 1000  # of all the arrays in one list
_NOT_LAUNCHED = 53  # Slurm's own error number, where the signal should be
_BY_STATE = {
    "TIMEOUT": CauseType.TIME_LIMIT,
    "DEADLINE": CauseType.TIME_LIMIT,
    "OUT_OF_MEMORY": CauseType.HOST_OOM,
    "NODE_FAIL": CauseType.NODE_FAIL,
    "BOOT_FAIL": CauseType.NODE_FAIL,
    "PREEMPTED": CauseType.PREEMPTED,
}


@dataclass(frozen=True)
class Failure:
    """A failure says why a job failed. Without a diagnosis it has nothing from the private log."""

    job: Job
    diagnosis: Diagnosis | None = None
    steps: Sequence[StepRecord] = ()

    @cached_property
    def finding(self) -> LogFinding | None:
        return diagnoses.finding(self.diagnosis)

    @property
    def is_pending(self) -> bool:
        return bool(self.diagnosis and self.diagnosis.is_due and not self.diagnosis.finding)

    @cached_property
    def cause(self) -> Cause | None:
        recorded, logged = self._recorded, self._logged
        if recorded and logged and recorded.type == logged.type:
            return replace(recorded, lines=logged.lines, node=logged.node)
        # A script ends with its last command's status, which tells if that was the missing one.
        if logged and logged.script_went_on and self.job.exit_code not in (126, 127):
            logged = None
        if recorded or logged or self.is_pending:
            return recorded or logged
        code = None if self.job.is_exit_code_in_doubt else self.job.exit_code
        return exits.of_exit(code, self.job.exit_signal)

    @property
    def other(self) -> Cause | None:
        """Returns an error in the log that is not taken for the cause, but may have led to it."""
        cause, logged = self.cause, self._logged
        return logged if logged and not (cause and cause.type == logged.type) else None

    @property
    def was_not_launched(self) -> bool:
        return self.job.exit_signal == _NOT_LAUNCHED

    @property
    def in_brief(self) -> str:
        """Returns a sentence, or "" if the cause is not known."""
        if self.cause:
            return self.cause.summary
        return "It could not be launched." if self.was_not_launched else ""

    @property
    def label(self) -> str:
        """Returns a few words for a list, or "" while the log has not been read."""
        if cause := self.cause:
            return cause.type.label
        if self.was_not_launched:
            return "Not launched"
        is_read = self.finding or not diagnoses.has_log_to_read(self.job)
        return NOT_FOUND if is_read else ""

    @property
    def _logged(self) -> Cause | None:
        return found.cause if (found := self.finding) else None

    @property
    def _recorded(self) -> Cause | None:
        job, killed = self.job, [step for step in self.steps if step.state == "OUT_OF_MEMORY"]
        kind = _BY_STATE.get(job.state) or (CauseType.HOST_OOM if killed else None)
        if kind is None:
            return None
        summary = states.STOPPED_BECAUSE.get(job.state, "")
        if job.state == "TIMEOUT" and job.time_limit_s not in (None, UNLIMITED):
            summary = f"The job reached its time limit of {units.duration(job.time_limit_s or 0)}."
        elif kind == CauseType.HOST_OOM:
            who = "The job" if summary else f"Step {killed[0].step_id}"
            given = f"its {units.size(job.memory_mib)}" if job.memory_mib else "it was given"
            is_spread = job.node_count > 1 or not summary
            summary = f"{who} used more memory than {'it was given' if is_spread else given}."
        is_memory = kind == CauseType.HOST_OOM
        return Cause(type=kind, summary=summary, advice=kind.advice, more_memory_helps=is_memory)


def failed_tasks(arrays: Sequence[Job]) -> list[Job]:
    """Returns the first failed tasks of these jobs' arrays, each by its latest run."""
    clusters = {job.family: job.cluster for job in arrays}
    tasks = Job.objects.filter(family__in=clusters, state__in=states.FAILURES, task_count__gt=0)
    numbered = tasks.alias(number=Window(RowNumber(), partition_by="family", order_by="task_id"))
    first = numbered.filter(number__lte=diagnoses.MAX_AT_ONCE).order_by("-family", "task_id")
    found: list[Job] = list(first[:_MOST_TASKS]) if arrays else []
    for task in found:
        task.cluster = clusters[task.family]
    return found


@dataclass(frozen=True)
class ArrayFailures:
    job: Job  # any of its tasks
    total: int
    failures: list[Failure]  # the first of them

    @classmethod
    def of(cls, job: Job, summary: ArraySummary) -> "ArrayFailures | None":
        return next(iter(cls.of_each([(job, summary)])), None)

    @classmethod
    def of_each(cls, arrays: Sequence[tuple[Job, ArraySummary]]) -> list["ArrayFailures"]:
        """Leaves out the arrays that have no failed task."""
        totals = [(job, sum(one.counts[state] for state in states.FAILURES)) for job, one in arrays]
        tasks = failed_tasks([job for job, total in totals if total])
        known, by_family = diagnoses.stored(tasks), defaultdict(list)
        for task in tasks:
            by_family[task.family].append(Failure(task, known.get(task.pk)))
        return [cls(job, total, by_family[job.family]) for job, total in totals if total]

    @property
    def groups(self) -> list[tuple[str, int, list[Failure]]]:
        """Returns each label with its count and its failures, the commonest cause first."""
        found = defaultdict(list)
        for failure in self.failures:
            found[failure.label].append(failure)
        counts = Counter({k: sum(f.job.task_count or 1 for f in some) for k, some in found.items()})
        counts[""] += max(0, self.total - counts.total())
        ranked = sorted((+counts).items(), key=lambda one: (one[0] in ("", NOT_FOUND), -one[1]))
        return [(label or "Log not read", count, found[label]) for label, count in ranked]

    @property
    def in_brief(self) -> str:
        return ", ".join(f"{label} ({count:,})" for label, count, _ in self.groups)
