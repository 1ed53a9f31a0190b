"""One job's life, end and efficiency, in words and proportions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from queues.models import Job
from queues.notation import quantities
from queues.slurm.records import StepRecord
from queues.slurm.values import states, tres

# Linux's numbers, whatever system Nodeglass itself runs on.
_SIGNALS = {
    1: "SIGHUP, a hang-up",
    2: "SIGINT, an interrupt",
    3: "SIGQUIT, a request to quit",
    4: "SIGILL, an illegal instruction: was it built for another CPU?",
    6: "SIGABRT, an abort by the program itself",
    7: "SIGBUS, a bus error",
    8: "SIGFPE, an arithmetic error",
    9: "SIGKILL, often for want of memory",
    10: "SIGUSR1",
    11: "SIGSEGV, a segmentation fault",
    12: "SIGUSR2",
    13: "SIGPIPE, a broken pipe",
    14: "SIGALRM, an alarm",
    15: "SIGTERM, a request to stop",
    24: "SIGXCPU, a limit on CPU time",
    25: "SIGXFSZ, a limit on file size",
}
_NOT_SIGNALS = {53: "It could not be launched: check that its output's folder exists.", 125: ""}
_CODES = {126: "a command could not be executed", 127: "a command was not found"}
_ENDINGS = {
    "CANCELLED": "It was cancelled.",
    "TIMEOUT": "It reached its time limit.",
    "OUT_OF_MEMORY": "It ran out of memory.",
    "NODE_FAIL": "One of its nodes failed.",
    "BOOT_FAIL": "One of its nodes did not boot.",
    "PREEMPTED": "It was preempted by another job.",
    "DEADLINE": "It could not finish before its deadline.",
    states.WAS_REQUEUED: "It was requeued, and goes on as a new record.",
    states.WAS_RESIZED: "It was resized, and goes on as a new record.",
}
_ROUNDING_S = 2
_LEAST_SHARE = 3  # percent of the time line, so that a short phase can be seen


def exit_words(code: int | None, signal: int | None) -> str:
    if signal in _NOT_SIGNALS:  # Slurm's own error numbers, where the signal should be
        return _NOT_SIGNALS[signal]
    if signal:
        return f"It was ended by signal {signal}{_aside(_SIGNALS.get(signal))}."
    if not code:
        return "" if code is None else "It ended normally, with exit code 0."
    meaning = _CODES.get(code)
    if code - 128 in _SIGNALS:
        meaning = f"a command was ended by {_SIGNALS[code - 128]}"
    return f"It exited with code {code}{_aside(meaning)}."


def _aside(text: str | None) -> str:
    return f" ({text})" if text else ""


def ending(job: Job) -> str:
    if job.state == Job.UNKNOWN:
        why = "Accounting has no record of" if job.cluster.has_accounting else "Nothing records"
        return f"It left the queue before Nodeglass saw it end. {why} its outcome."
    if not job.has_ended:
        return ""
    cause = _ENDINGS.get(job.state, "")
    # Slurm gives a job that it stopped an exit code of 0, which would read as success.
    status = job.exit_code or job.exit_signal or job.state == "COMPLETED"
    return f"{cause} {exit_words(job.exit_code, job.exit_signal) if status else ''}".strip()


@dataclass(frozen=True, slots=True)
class Phase:
    """From one moment of a job's life to the next."""

    style: str
    label: str
    seconds: float
    at: float
    width: float


def moments(job: Job) -> Iterator[tuple[str, datetime]]:
    yield "Submitted", job.submitted_at
    if eligible_at := _eligible_later(job):
        yield "Eligible", eligible_at
    for label, moment in (
        ("May start", job.expected_start_at),
        ("Started", job.started_at),
        ("Ends by", job.deadline),
        ("Ended", job.ended_at),
        ("Gone by", None if job.ended_at else job.left_queue_at),
    ):
        if moment:
            yield label, moment


def _eligible_later(job: Job) -> datetime | None:
    is_later = job.eligible_at and (job.eligible_at - job.submitted_at).total_seconds() > 1
    return job.eligible_at if is_later else None


def phases(job: Job) -> list[Phase]:
    last = job.ended_at or job.left_queue_at or timezone.now()
    queued_until = job.started_at or last
    never_eligible = not job.eligible_at and not job.started_at
    eligible_at = min(_eligible_later(job) or job.submitted_at, queued_until)
    eligible_at = queued_until if never_eligible else eligible_at
    placed_s = (last - queued_until).total_seconds()
    ran_s = placed_s if job.elapsed_s is None else min(placed_s, job.elapsed_s)
    suspended_s = placed_s - ran_s if placed_s - ran_s > _ROUNDING_S else 0
    spans = [
        ("blocked", "not eligible for", (eligible_at - job.submitted_at).total_seconds()),
        ("waiting", "waited", (queued_until - eligible_at).total_seconds()),
        ("running", "ran", placed_s - suspended_s),
        ("blocked", "suspended, in all", suspended_s),
        ("ahead", "time left", ((job.deadline or last) - last).total_seconds()),
    ]
    lengths = [span for span in spans if span[2] > 0]
    total = sum(seconds for _, _, seconds in lengths)
    shares = [max(_LEAST_SHARE, 100 * seconds / total) for _, _, seconds in lengths]
    found, at = [], 0.0
    for length, share in zip(lengths, shares, strict=True):
        width = 100 * share / sum(shares)
        found.append(Phase(*length, round(at, 2), round(width, 2)))
        at += width
    return found


def other_resources(requested: str, given: str) -> list[tuple[str, int | None, int | None]]:
    """Shards, licences and the like: the name, the request and the allocation."""
    asked, got = tres.amounts(requested), tres.amounts(given)
    return [
        (name.removeprefix("gres/").replace("/", " ").capitalize(), asked.get(name), got.get(name))
        for name in {**asked, **got}
        if "/" in name and name.partition(":")[0] != "gres/gpu"
    ]


@dataclass(frozen=True, slots=True)
class Efficiency:
    label: str
    share: float
    detail: str


def efficiencies(job: Job, steps: Sequence[StepRecord]) -> Iterator[Efficiency]:
    """Only of what was measured. A running job's steps have no figures yet."""
    if not job.has_ended or not job.ran_s:
        return
    if times := [step.cpu_time_s for step in steps if step.cpu_time_s is not None]:
        held_s = job.cpus * job.ran_s
        detail = f"{quantities.duration(sum(times))} of {quantities.duration(held_s)} of CPU time"
        yield Efficiency("CPU", sum(times) / held_s, detail)
    peaks = [step.memory_mib for step in steps if step.memory_mib is not None]
    if peaks and job.memory_mib:
        detail = f"{quantities.size(max(peaks))} of {quantities.size(job.memory_mib)}"
        yield Efficiency("Memory", max(peaks) / job.memory_mib, f"{detail}, in its largest step")
