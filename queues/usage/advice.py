"""This module advises less memory or time, from what a job's earlier runs were measured to need.

Only completed runs are evidence for less. Any other run can only raise what is advised.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import NamedTuple

from django.db.models import Q, QuerySet
from django.utils import timezone

from queues import units
from queues.forecast import empty_cluster, near_misses
from queues.forecast.answer import UNKNOWN, Answer, StartVerdict, clock
from queues.forecast.candidates import Candidate
from queues.forecast.start_estimator import StartEstimator
from queues.jobs import job_settings, search_index
from queues.models import Cluster, Job
from queues.scheduler import sbatch_flags, sbatch_options
from queues.scheduler.records import UNLIMITED
from queues.usage import script_needs

LOOK_BACK, MAX_RUNS = timedelta(days=90), 2000
MARGIN, MARGIN_OF_FEW, FEW_RUNS = 1.25, 1.5, 3
LEAST_SPARE_MIB, LEAST_SPARE_S = 512, 300
WORTH_IT = 0.7  # advice is given only if it comes to no more than this share of what is asked
SAMPLED_AFTER_S = 120  # Slurm samples memory every 30 s by default, so a shorter run proves nothing
LEAST_SHARE_OF_FEW = 0.1  # of what is asked, since one or two runs may have been trials
_SOONER_BY_S = 600
# Slurm and its front ends give these names to all kinds of work.
_GENERIC = frozenset(
    {"", "wrap", "sbatch", "stdin", "interactive", "no-shell", "script.sh", "jupyter", "notebook"}
    | {"bash", "sh", "zsh", "tcsh", "fish", "python", "python3"}
)


@dataclass(frozen=True, kw_only=True)
class Asked:
    """This class holds a job's request. Runs are similar if only their memory and time differ."""

    cluster: Cluster
    user: str
    name: str
    directory: str = ""  # blank for any
    node_count: int
    cpus: int
    gpus: int
    gpu_model: str
    node_memory_mib: float | None  # None where it cannot be lowered
    time_s: float | None
    script: str  # with the command that submits it


@dataclass(frozen=True)
class Advice:
    evidence: str
    node_memory_mib: int | None
    time_s: int | None
    is_of_several_nodes: bool
    outcome: str = ""

    @property
    def amounts(self) -> str:
        return _both(self.node_memory_mib, self.time_s, each=self.is_of_several_nodes)

    @property
    def options(self) -> dict[str, str]:
        """Returns sbatch's options."""
        time = self.time_s and sbatch_options.clock_time(self.time_s)
        given = {"mem": sbatch_flags.size(self.node_memory_mib), "time": time}
        return {name: text for name, text in given.items() if text}

    @property
    def flags(self) -> str:
        return " ".join(f"--{name}={text}" for name, text in self.options.items())

    @property
    def settings(self) -> str:
        """Returns the advice as settings for `scontrol update`."""
        given = {"MinMemoryNode": self.node_memory_mib, "TimeLimit": self.options.get("time")}
        return job_settings.join({name: str(one) for name, one in given.items() if one})


class _Run(NamedTuple):
    state: str
    ran_s: float
    time_limit_s: float | None
    memory_mib: int | None
    node_peak_mib: float | None  # known only of a whole run
    peak_mib: float | None


def has_run_before(job: Job) -> bool:
    """Says cheaply whether there may be advice, and so whether its script is worth reading."""
    return _namesakes(job.cluster, job.user, job.name).filter(state="COMPLETED").exists()


def for_job(job: Job, script: str) -> Advice | None:
    """Advises on the next run of a job that has started."""
    if job.het_job_id or job.gpus is None:
        return None
    asked = Asked(
        **{name: getattr(job, name) for name in ("cluster", "user", "name", "directory", "cpus")},
        node_count=job.node_count,
        gpus=job.gpus,
        gpu_model=job.gpu_types[0] if job.gpu_types else "",
        node_memory_mib=job.memory_mib and job.memory_mib / job.node_count,
        time_s=job.time_limit_s,
        script=script,
    )
    return _advise(asked)


def for_candidate(
    candidate: Candidate, before: Answer, name: str, directory: str, script: str
) -> Advice | None:
    """Advises on a request or a waiting job, and says what that does to its start."""
    request, demand = candidate.request, empty_cluster.demand(candidate)
    if request.other_parts or request.min_time_s or not demand.nodes:
        return None
    # A job with whole nodes gains nothing, and scontrol cannot take back a memory per GPU.
    is_fixed = request.shape.exclusive or (candidate.job and request.shape.memory_per == "gpu")
    asked = Asked(
        cluster=candidate.view.cluster,
        user=candidate.submitter.user,
        name=name,
        directory=directory,
        node_count=demand.nodes,
        cpus=demand.cpus,
        gpus=demand.gpus,
        gpu_model=request.shape.gpu_model,
        node_memory_mib=None if is_fixed else demand.memory_mib / demand.nodes,
        time_s=candidate.time_s,
        script=script,
    )
    if (advice := _advise(asked)) is None:
        return None
    changed = candidate.changed(time_s=advice.time_s) if advice.time_s else candidate
    if advice.node_memory_mib:
        changed = changed.reshaped(memory_mib=advice.node_memory_mib, memory_per="node")
    after = StartEstimator(changed).answer()
    if near_misses.would_start(before) and not near_misses.would_start(after):
        return None  # as where a QOS sets a least amount
    is_deferred = candidate.job and candidate.job.is_deferred
    return replace(advice, outcome="" if is_deferred else _outcome(before, after))


def _outcome(before: Answer, after: Answer) -> str:
    is_dated = before.verdict == StartVerdict.LATER and before.start != UNKNOWN
    instead = f" instead of by about {clock(before.start)}" if is_dated else ""
    if after.is_now:
        return "" if before.is_now else f"it starts now{instead}"
    is_sooner = after.verdict == StartVerdict.LATER and after.start + _SOONER_BY_S < before.start
    return f"it starts by about {clock(after.start)}{instead}" if is_sooner else ""


def _advise(asked: Asked) -> Advice | None:
    runs = _earlier_runs(asked)
    (peak_mib, mib), (longest_s, seconds) = _memory(asked, runs), _time(asked, runs)
    if not (mib or seconds):
        return None
    count, each = len(runs), asked.node_count > 1
    needed = _both(mib and peak_mib, seconds and longest_s, each=each)
    given = _both(mib and asked.node_memory_mib, seconds and asked.time_s, each=each)
    subject = "Its last run" if count == 1 else f"Its last {count:,} runs"
    verb = "peaked at" if mib else "took" if count == 1 else "took at most"
    return Advice(f"{subject} {verb} {needed}; it asks for {given}.", mib, seconds, each)


def _namesakes(cluster: Cluster, user: str, name: str) -> QuerySet[Job]:
    if name.lower() in _GENERIC or name.startswith("sys/dashboard") or not user:
        return Job.objects.none()
    return cluster.jobs.filter(
        Q(over_at__gte=timezone.now() - LOOK_BACK) | Q(over_at=None),
        name_key=search_index.name_key(name),
        name=name,
        user=user,
        started_at__isnull=False,
    )


def _earlier_runs(asked: Asked) -> list[_Run]:
    """Returns earlier runs of the same job, including running ones.

    Slurm rounds CPUs up to whole cores, so a run with a few more CPUs counts too.
    """
    alike = _namesakes(asked.cluster, asked.user, asked.name).filter(
        Q(directory=asked.directory) if asked.directory else Q(),
        node_count=asked.node_count,
        gpus=asked.gpus,
        cpus__range=(asked.cpus - asked.node_count, asked.cpus + asked.node_count),
    )
    rows = alike.order_by("-started_at").values_list(
        *("state", "ran_s", "time_limit_s", "memory_mib"),
        *("usage__node_peak_memory_mib", "usage__peak_memory_mib"),
        *("started_at", "over_at", "gpu_types"),
    )
    now = timezone.now()
    return [
        _Run(state, ((over_at or now) - start).total_seconds() if ran_s is None else ran_s, *rest)
        for state, ran_s, *rest, start, over_at, models in rows[:MAX_RUNS]
        if start and (not asked.gpu_model or not models or asked.gpu_model in models)
    ]


def _memory(asked: Asked, runs: Sequence[_Run]) -> tuple[float, int | None]:
    """Returns the highest peak on a node, and what to ask for if anything."""
    proven = [run for run in _completed(runs) if run.node_peak_mib]
    if not (proven and asked.node_memory_mib and asked.cluster.allots_memory):
        return 0, None
    # A longer run that was not measured may have done more than any that was.
    unmeasured_s = (run.ran_s for run in runs if not (run.node_peak_mib or run.peak_mib))
    is_outrun = max(unmeasured_s, default=0) > MARGIN * max(run.ran_s for run in proven)
    if is_outrun or script_needs.gives_steps_memory(asked.script):
        return 0, None
    peak_mib = max(_needed_mib(run, asked.node_count) for run in runs)
    wanted = max(peak_mib * _margin(len(proven)), peak_mib + LEAST_SPARE_MIB)
    wanted = max(wanted, _least(asked.node_memory_mib, len(proven)))
    mib = _rounded_up(wanted, 256 if wanted < 2048 else 1024 if wanted < 32 << 10 else 4096)
    return peak_mib, int(mib) if mib <= WORTH_IT * asked.node_memory_mib else None


def _completed(runs: Sequence[_Run]) -> list[_Run]:
    return [run for run in runs if run.state == "COMPLETED" and run.ran_s >= SAMPLED_AFTER_S]


def _needed_mib(run: _Run, node_count: int) -> float:
    """A run that was killed for its memory needed more than it had, whatever was sampled."""
    had_mib = (run.memory_mib or UNLIMITED) / node_count if run.state == "OUT_OF_MEMORY" else 0
    return max(had_mib, run.node_peak_mib or run.peak_mib or 0)


def _time(asked: Asked, runs: Sequence[_Run]) -> tuple[float, int | None]:
    done, lead_s = _completed(runs), script_needs.signal_lead_s(asked.script)
    longest = max(runs, key=lambda run: run.ran_s, default=None)
    # If the longest was cut short or goes on, nobody knows how long it would take.
    if not (asked.time_s and longest and longest in done):
        return 0, None
    # A script that stops at its signal may be called completed, with its work half done.
    if lead_s and longest.ran_s + lead_s >= (longest.time_limit_s or 0):
        return 0, None
    wanted = max(longest.ran_s * _margin(len(done)), longest.ran_s + LEAST_SPARE_S) + lead_s
    wanted = max(wanted, _least(asked.time_s, len(done)))
    seconds = _rounded_up(wanted, 300 if wanted <= 1800 else 900 if wanted <= 7200 else 3600)
    is_worth_it = seconds != UNLIMITED and seconds <= WORTH_IT * asked.time_s
    return longest.ran_s, int(seconds) if is_worth_it else None


def _least(asked: float, runs: int) -> float:
    return asked * LEAST_SHARE_OF_FEW if runs < FEW_RUNS else 0


def _margin(runs: int) -> float:
    return MARGIN_OF_FEW if runs < FEW_RUNS else MARGIN


def _rounded_up(amount: float, step: int) -> float:
    return amount if amount == UNLIMITED else math.ceil(amount / step) * step


def _both(mib: float | None, seconds: float | None, *, each: bool) -> str:
    memory = mib and f"{units.size(mib)}{' per node' * each}"
    time = "no time limit" if seconds == UNLIMITED else seconds and units.duration(seconds)
    return " and ".join(str(one) for one in (memory, time) if one)
