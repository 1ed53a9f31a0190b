"""These functions write the cells of a job table as HTML."""

from functools import lru_cache
from html import escape

from django.utils.safestring import SafeString

from queues import formatting
from queues.forecast import reasons
from queues.jobs.listing import ArraySummary, Row
from queues.models import Job
from queues.scheduler.records import StepRecord
from queues.web.formats import duration, model_names, percent, size, state_tone, when
from queues.web.jobs.exit_status import in_brief

_WELL_COVERED = 0.5


def state(job: Job | StepRecord) -> SafeString:
    if isinstance(job, Job) and job.is_stuck:
        return _span("state bad", "Cannot start")
    return _badge(job.state)


@lru_cache(maxsize=64)
def _badge(state: str) -> SafeString:
    badge = _span(f"state {state_tone(state)}", formatting.state_name(state))
    return badge + _term(formatting.state_code(state))


def _term(code: str) -> SafeString:
    return SafeString(code and f' <code class="term">{escape(code)}</code>')


def task_states(tasks: ArraySummary) -> SafeString:
    each = (
        _span(f"state {state_tone(name)}", f"{count:,} {formatting.state_name(name).lower()}")
        for name, count in tasks.by_state
    )
    return SafeString(" ".join(each))


def gpus(job: Job) -> SafeString:
    if not job.gpus:
        return _span("quiet", "unknown") if job.gpus is None else SafeString("")
    if job.gpu_types[1:]:
        return SafeString(escape(f"{job.gpus:,} ({model_names(job.gpu_types)})"))
    return SafeString(escape(formatting.gpus(job.gpus, "".join(job.gpu_types))))


def _span(style: str, text: str, title: str = "") -> SafeString:
    titled = f' title="{escape(title)}"' if title else ""
    return SafeString(f'<span class="{style}"{titled}>{escape(text)}</span>')


def _shorten(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def job_link(row: Row) -> str:
    job = row.job
    return f'<a href="{escape(job.get_absolute_url())}">{escape(_shorten(job.display_id, 28))}</a>'


def array_link(row: Row, url: str) -> str:
    assert row.tasks
    label = f"{row.job.array_job_id}{_span('unseen', ',')}{_span('tag', row.tasks.size)}"
    return f'<a href="{escape(url)}">{label}</a>'


def cluster(row: Row) -> str:
    return escape(row.job.cluster.name)


def cpus(row: Row) -> str:
    return f"{row.job.cpus:,}" + (f" {_span('quiet', 'each')}" if row.tasks else "")


def gpu_use(row: Row) -> str:
    if row.tasks:
        return _span("idle-gpus", f"{row.tasks.idle_gpus:,} idle") if row.tasks.idle_gpus else ""
    usage = row.job.visible_usage
    if not usage or usage.gpu_percent is None:
        return ""
    text = f"{usage.gpu_percent:.0f}%"
    if (coverage := usage.gpu_coverage or 0) < _WELL_COVERED:
        text = _span("quiet", f"{text}*", f"Only {percent(coverage)} of its GPU time was measured")
    if idle := usage.idle_now:
        since = f"Idle since {formatting.clock(usage.idle_since)}" if usage.idle_since else ""
        return f"{text}<br>{_span('idle-gpus', f'{idle:,} idle', since)}"
    return text


def cpu_use(row: Row) -> str:
    usage = None if row.tasks else row.job.visible_usage
    return f"{usage.cpu_percent:.0f}%" if usage and usage.cpu_percent is not None else ""


def memory_use(row: Row) -> str:
    usage = None if row.tasks else row.job.visible_usage
    if not usage or usage.memory_percent is None:
        return ""
    return _span("", f"{usage.memory_percent:.0f}%", f"At its peak, {size(usage.peak_memory_mib)}")


def priority(row: Row) -> str:
    return "" if row.tasks else f"{row.job.priority:,}"


def submitted(row: Row) -> str:
    return when((row.tasks or row.job).submitted_at)


def elapsed(row: Row) -> str:
    return duration(row.job.elapsed_s) if row.job.started_at and not row.tasks else ""


def row_state(row: Row) -> str:
    return f'<span class="tasks">{task_states(row.tasks)}</span>' if row.tasks else state(row.job)


def started(row: Row) -> str:
    moment = (row.tasks and row.tasks.started_at) or row.job.started_at
    return when(moment) if moment else ""


def end(row: Row) -> str:
    if ended_at := (row.tasks or row.job).ended_at:
        return when(ended_at)
    deadline = None if row.tasks else row.job.deadline
    return f'<span class="quiet">by {when(deadline)}</span>' if deadline else ""


def exit_status(row: Row) -> str:
    job = row.job
    if row.tasks:
        return ""
    if job.exit_signal:
        return f"signal {job.exit_signal}"
    code, is_in_doubt = job.exit_code, job.is_exit_code_in_doubt
    if code is None or not (code or is_in_doubt or job.state == "COMPLETED"):
        return ""
    return in_brief(code, is_in_doubt=is_in_doubt)


def where(row: Row) -> str:
    job, tasks = row.job, row.tasks
    cause = row.cause and _span("reached", _shorten(row.cause, 120))
    if why := _shorten(why_not(row), 70):
        why = f"cannot start: {why}" if tasks and tasks.stuck_on else why
        style = "reached" if (tasks or job).stuck_on else "reason"
        said = _span(style, why[0].upper() + why[1:]) + _term(_reason_code(row, why))
        return f"{said}<div>{cause}</div>" if cause else said
    if cause:
        return cause
    if tasks or job.is_waiting:
        return ""
    nodes, status = escape(_shorten(job.nodelist, 60)), job.state == "FAILED" and exit_status(row)
    if not status:
        return nodes
    cause = _span("reached", status.capitalize() if job.exit_signal else f"Exit code {status}")
    return f"{cause} on {nodes}" if nodes else cause


def _reason_code(row: Row, words: str) -> str:
    """Returns Slurm's term for a reason, unless our words already begin with it."""
    code = _shorten((row.tasks or row.job).reason.partition(",")[0], 40)
    return "" if code == "None" or words.lower().startswith(code.lower()) else code


def why_not_with_term(row: Row) -> str:
    code = _reason_code(row, words := why_not(row))
    return f"{words} ({code})" if code else words


def why_not(row: Row) -> str:
    """Returns a few words on why the job waits or cannot start, or blank if it does not wait."""
    if not row.tasks and not row.job.is_waiting:
        return ""
    code, stuck_on = (row.tasks or row.job).reason, (row.tasks or row.job).stuck_on
    reason = reasons.explain(code) if stuck_on else None
    if stuck_on and not (reason and reason.kind == stuck_on and reason.label and reason.is_fatal):
        return stuck_on
    return code and reasons.briefly(code, has_gpus=bool(row.job.gpus))
