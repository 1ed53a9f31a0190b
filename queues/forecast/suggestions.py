"""This module finds changes to a waiting job that would let it start, or start sooner."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from queues import units
from queues.forecast import near_misses
from queues.forecast.answer import UNKNOWN, Answer, StartVerdict, clock
from queues.forecast.candidates import Candidate
from queues.forecast.start_estimator import StartEstimator
from queues.forecast.why import Why
from queues.limits import descriptions
from queues.scheduler import sbatch_options

_MAX_SUGGESTIONS = 4
_MIN_GAIN_S = 600
# A time limit worked out to the minute would be too long by the time that Slurm looks.
_MARGIN_S = 300


@dataclass(frozen=True, slots=True)
class Suggestion:
    label: str
    setting: str  # for `scontrol update`
    outcome: str


def of(why: Why) -> list[Suggestion]:
    """Only the job's owner and admins get suggestions, since they name the owner's QOS."""
    viewer = why.view.access.identity
    if why.estimator is None or not (viewer.sees_all or viewer.user == why.job.user):
        return []
    before = why.estimator.answer()
    if why.job.reason == "DependencyNeverSatisfied":
        drop = Suggestion(
            "Drop its dependencies", "Dependency=", "It then runs whatever became of them."
        )
        return [] if before.verdict == StartVerdict.NEVER else [drop]
    # Slurm may let a job by that our rules bar. Then we cannot tell what would help it either.
    if before.verdict == StartVerdict.NOW or (why.will_start and before.blockers):
        return []
    start = min(before.start, why.estimate.at.timestamp() if why.estimate else UNKNOWN)
    better = []
    for label, setting, changed in _changes(why.estimator):
        after = StartEstimator(changed).answer()
        is_sooner = after.verdict == StartVerdict.NOW or after.start + _MIN_GAIN_S < start
        helps = is_sooner or before.verdict == StartVerdict.NEVER
        if helps and _would_start(changed, after, why.estimator.candidate):
            better.append((after.rank, Suggestion(label, setting, _outcome(after, why))))
    better.sort(key=lambda pair: pair[0])
    return [suggestion for _, suggestion in better[:_MAX_SUGGESTIONS]]


def _changes(estimator: StartEstimator) -> Iterator[tuple[str, str, Candidate]]:
    """Yields a label, the setting for `scontrol update`, and the job as it would then be."""
    candidate = estimator.candidate
    request, access = candidate.request, candidate.submitter.access
    window_s = estimator.longest_time_s()
    step = 3600 if window_s > 4 * 3600 else _MARGIN_S
    fitting = (window_s - _MARGIN_S) // step * step if window_s < candidate.duration_s else 0
    for seconds in sorted({fitting, descriptions.longest_time_s(candidate.quotas)}, reverse=True):
        if (request.min_time_s or 1) <= seconds < candidate.time_s:
            label = f"Lower its time limit to {units.duration(seconds)}"
            setting = f"TimeLimit={sbatch_options.clock_time(seconds)}"
            yield label, setting, candidate.changed(time_s=seconds)
    if request.shape.nodelist:
        yield "Let it run on any node", "ReqNodeList=", candidate.reshaped(nodelist="")
    for partition in access.open_partitions:
        choices = access.account_choices(partition)
        allowed = next((one.qos for one in choices if one.account == request.account), None)
        if partition == candidate.partition:
            for qos in (one for one in allowed or () if one != request.qos):
                yield f"Move it to QOS {qos}", f"QOS={qos}", candidate.changed(qos=qos)
        elif (
            partition.accepts_jobs
            and allowed is not None
            and (not allowed or request.qos in allowed)
        ):
            moved = candidate.changed(partition=partition.name)
            if request.shape.gpus or not candidate.view.pool(partition.name).totals["gres/gpu"]:
                yield f"Move it to partition {partition}", f"Partition={partition}", moved


def _would_start(changed: Candidate, after: Answer, before: Candidate) -> bool:
    """Slurm refuses to move a job to a QOS whose limit on queued jobs has no room for it."""
    tasks, old = (changed.job and changed.job.task_count) or 1, {q.holder for q in before.quotas}
    if any("Submit" in quota.limit.name and quota.holder not in old for quota in changed.quotas):
        as_new = replace(changed, job=None).changed(array=f"1-{tasks}")
        reached = (one.quota for one in StartEstimator(as_new).answer().obstacles if one.quota)
        if any("Submit" in quota.limit.name and quota.holder not in old for quota in reached):
            return False
    # Where its nodes are hidden, sbatch has at least found that they would do.
    is_unseen = changed.needs is before.needs and changed.view.hides_nodes_of(before.partition.name)
    return near_misses.would_start(after) or (is_unseen and after.verdict != StartVerdict.NEVER)


def _outcome(answer: Answer, why: Why) -> str:
    if why.job.is_held or why.job.dependency or why.job.reason == "BeginTime":
        return "That is one thing fewer in its way."
    if answer.verdict == StartVerdict.UNKNOWN:
        return "It could then start, though it is not known when."
    if answer.is_now:
        return "It then fits now."
    return f"It then starts by about {clock(answer.start)}."
