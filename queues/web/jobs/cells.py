"""The cells of a job list as HTML, without a template, since a page has hundreds of them."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache, partial
from html import escape

from django.utils.safestring import SafeString

from queues import formatting
from queues.forecast import reasons
from queues.jobs.columns import Column
from queues.jobs.listing import ArraySummary, Row
from queues.models import Job
from queues.scheduler.records import StepRecord
from queues.web.formats import duration, literal, model_names, size, state_tone, when


def headings(columns: Iterable[Column], sort: str, address: str | None) -> SafeString:
    """`address` is the list's, ready for more of its query. Without one they do not sort."""
    found = []
    for column in columns:
        key, down, label = column.key, f"-{column.key}", column.label
        if address and column.sort:
            wanted = down if sort == key or (sort != down and column.descends_first) else key
            label = f'<a id="sort-{key}" href="{escape(address)}sort={wanted}">{label}</a>'
        state = {key: ' aria-sort="ascending"', down: ' aria-sort="descending"'}.get(sort, "")
        found.append(f'<th class="{column.style}"{state}>{label}</th>')
    return SafeString("".join(found))


def table_rows(
    rows: Iterable[Row],
    columns: Sequence[Column],
    selectable: Collection[int],
    array_link: Callable[[Job], str],
) -> SafeString:
    cells, found = _CELLS | {"id": partial(_id, array_link=array_link)}, []
    for row in rows:
        name = f"array-{row.job.family}" if row.tasks else f"job-{row.job.pk}"
        found.append(
            f'<tr id="{name}" class="continues">' if row.continues else f'<tr id="{name}">'
        )
        if selectable:
            found.append(f'<td class="pick">{_box(row) if row.job.pk in selectable else ""}</td>')
        found += (f'<td class="{one.style}">{cells[one.key](row)}</td>' for one in columns)
        found.append("</tr>")
    return SafeString("\n".join(found))


def _box(row: Row) -> str:
    kind, shown = ("array", row.job.array_job_id) if row.tasks else ("job", row.job.display_id)
    return (
        f'<input type="checkbox" form="selection" name="{kind}" value="{row.job.pk}" '
        f'aria-label="Select {kind} {escape(str(shown))}">'
    )


def state(job: Job | StepRecord) -> SafeString:
    if isinstance(job, Job) and job.is_stuck:
        return _span("state bad", "Cannot start")
    return _badge(job.state)


@lru_cache(maxsize=64)
def _badge(state: str) -> SafeString:
    return _span(f"state {state_tone(state)}", formatting.state_name(state))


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


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _id(row: Row, array_link: Callable[[Job], str]) -> str:
    job, tasks = row.job, row.tasks
    if not tasks:
        return f'<a href="{escape(job.get_absolute_url())}">{escape(_cut(job.display_id, 28))}</a>'
    label = f"{job.array_job_id}{_span('unseen', ',')}{_span('tag', tasks.size)}"
    return f'<a href="{escape(array_link(job))}">{label}</a>'


def _state(row: Row) -> str:
    return f'<span class="tasks">{task_states(row.tasks)}</span>' if row.tasks else state(row.job)


def _started(row: Row) -> str:
    moment = (row.tasks and row.tasks.started_at) or row.job.started_at
    return when(moment) if moment else ""


def _end(row: Row) -> str:
    if ended_at := (row.tasks or row.job).ended_at:
        return when(ended_at)
    deadline = None if row.tasks else row.job.deadline
    return f'<span class="quiet">by {when(deadline)}</span>' if deadline else ""


def _exit(row: Row) -> str:
    job = row.job
    if row.tasks:
        return ""
    if job.exit_signal:
        return f"signal {job.exit_signal}"
    is_told = job.exit_code or (job.state == "COMPLETED" and job.exit_code is not None)
    return str(job.exit_code) if is_told else ""


def _where(row: Row) -> str:
    job, tasks = row.job, row.tasks
    if why := _cut(why_not(row), 70):
        why = f"cannot start: {why}" if tasks and tasks.stuck_on else why
        style = "reached" if (tasks or job).stuck_on else "reason"
        return _span(style, why[0].upper() + why[1:], f"Slurm says {(tasks or job).reason}")
    if tasks or job.is_waiting:
        return ""
    nodes, status = escape(_cut(job.nodelist, 60)), job.state == "FAILED" and _exit(row)
    if not status:
        return nodes
    cause = _span("reached", status.capitalize() if job.exit_signal else f"Exit code {status}")
    return f"{cause} on {nodes}" if nodes else cause


def why_not(row: Row) -> str:
    """Why it waits or cannot start, in a few words; blank if it does not wait."""
    if not row.tasks and not row.job.is_waiting:
        return ""
    code, stuck_on = (row.tasks or row.job).reason, (row.tasks or row.job).stuck_on
    reason = reasons.explain(code) if stuck_on else None
    if stuck_on and not (reason and reason.kind == stuck_on and reason.label and reason.is_fatal):
        return stuck_on
    return code and reasons.briefly(code, has_gpus=bool(row.job.gpus))


_CELLS: dict[str, Callable[[Row], str]] = {
    "name": lambda row: literal(row.job.name),
    "state": _state,
    "user": lambda row: escape(row.job.user),
    "account": lambda row: escape(row.job.account),
    "cluster": lambda row: escape(row.job.cluster.name),
    "partition": lambda row: escape(row.job.partition),
    "qos": lambda row: escape(row.job.qos),
    "gpus": lambda row: gpus(row.job),
    "cpus": lambda row: f"{row.job.cpus:,}" + (f" {_span('quiet', 'each')}" if row.tasks else ""),
    "memory": lambda row: size(row.job.memory_mib),
    "nodes": lambda row: f"{row.job.node_count:,}",
    "priority": lambda row: "" if row.tasks else f"{row.job.priority:,}",
    "submitted": lambda row: when((row.tasks or row.job).submitted_at),
    "started": _started,
    "elapsed": lambda row: (
        duration(row.job.elapsed_s) if row.job.started_at and not row.tasks else ""
    ),
    "limit": lambda row: duration(row.job.time_limit_s),
    "end": _end,
    "exit": _exit,
    "where": _where,
}
