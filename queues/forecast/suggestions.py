"""This module finds changes to a waiting job that would let it start, or start sooner."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from queues import units
from queues.forecast import estimates, near_misses
from queues.forecast.answer import Answer, StartVerdict, clock
from queues.forecast.candidates import Candidate
from queues.forecast.start_estimator import StartEstimator
from queues.forecast.why import Why
from queues.limits import descriptions
from queues.scheduler import sbatch_options

_MAX_SUGGESTIONS = 4
_MIN_GAIN_S = 600
# A time limit worked out to the minute would be too long by the time that Slurm looks.
_MARGIN_S = 300
_PRICE = re.compile("preempt|boot|stopped")
_OTHERWISE = "That is one thing fewer in its way."


@dataclass(frozen=True, slots=True)
class Suggestion:
    label: str
    setting: str  # for `scontrol update`
    outcome: str


def of(why: Why) -> list[Suggestion]:
    """Returns the suggestions, but only to the job's owner and admins, since they name QOS."""
    viewer = why.view.access.identity
    if why.estimator is None or not (viewer.sees_all or viewer.user == why.job.user):
        return []
    job, before = why.job, why.estimator.answer()
    if job.reason == "DependencyNeverSatisfied" and not before.blockers:
        outcome = "It then no longer waits for those jobs."
        return [Suggestion("Drop its dependencies", "Dependency=", outcome)]
    # Where Slurm lets a job by that our rules bar, we cannot tell what would help it either.
    is_barred = bool(before.blockers) and not why.will_start
    if not is_barred and (job.is_deferred or before.blockers or before.verdict == StartVerdict.NOW):
        return []
    start = why.estimate.at.timestamp() if why.estimate else before.start
    better: dict[str, tuple[tuple[int, float], Suggestion]] = {}
    for estimator in map(StartEstimator, why.candidates) if is_barred else [why.estimator]:
        for label, setting, changed in _changes(estimator):
            after = StartEstimator(changed).answer()
            is_sooner = after.verdict == StartVerdict.NOW or after.start + _MIN_GAIN_S < start
            if (is_barred or is_sooner) and _would_start(changed, after, estimator.candidate):
                outcome = _OTHERWISE if job.is_deferred else _outcome(after)
                better.setdefault(setting, (after.rank, Suggestion(label, setting, outcome)))
    ranked = sorted(better.values(), key=lambda pair: pair[0])
    return [suggestion for _, suggestion in ranked[:_MAX_SUGGESTIONS]]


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
    """Says whether Slurm would allow the change, and then start the job before its deadline."""
    # A move to another QOS is refused if that QOS's limit on queued jobs has no room.
    tasks, old = (changed.job and changed.job.task_count) or 1, {q.holder for q in before.quotas}
    if any("Submit" in quota.limit.name and quota.holder not in old for quota in changed.quotas):
        as_new = replace(changed, job=None).changed(array=f"1-{tasks}")
        reached = (one.quota for one in StartEstimator(as_new).answer().obstacles if one.quota)
        if any("Submit" in quota.limit.name and quota.holder not in old for quota in reached):
            return False
    if changed.job and estimates.latest_start(changed.job, changed.time_s) < after.start:
        return False
    # Where its nodes are hidden, sbatch has at least found that they would do.
    is_unseen = changed.needs is before.needs and changed.view.hides_nodes_of(before.partition.name)
    return near_misses.would_start(after) or (is_unseen and after.verdict != StartVerdict.NEVER)


def _outcome(after: Answer) -> str:
    """Describes the start after a change, with any drawback such as being preemptible."""
    if after.verdict == StartVerdict.UNKNOWN:
        text = "It could then start, though it is not known when."
    else:
        text = (
            "It then fits now."
            if after.is_now
            else f"It then starts by about {clock(after.start)}."
        )
    return " ".join([text, *(note for note in after.notes if _PRICE.search(note))])
