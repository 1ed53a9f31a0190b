"""This module writes a job table's HTML without a template, since it has hundreds of cells."""

from collections.abc import Callable, Collection, Iterable, Sequence
from html import escape

from django.utils.safestring import SafeString

from queues.jobs.listing import Row
from queues.models import Job
from queues.web.jobs import cells
from queues.web.jobs.columns import Column


def headings(columns: Iterable[Column], sort: str, address: str | None) -> SafeString:
    """Returns the headings, which link to `address` plus a sort if an address is given."""
    found = []
    for column in columns:
        key, down, label = column.key, f"-{column.key}", column.label
        if address and column.sort:
            wanted = down if sort == key or (sort != down and column.descends_first) else key
            label = f'<a id="sort-{key}" href="{escape(address)}sort={wanted}">{label}</a>'
        state = {key: ' aria-sort="ascending"', down: ' aria-sort="descending"'}.get(sort, "")
        found.append(f'<th class="{column.style}"{state}>{label}</th>')
    return SafeString("".join(found))


def body(
    rows: Iterable[Row],
    columns: Sequence[Column],
    selectable: Collection[int],
    array_url: Callable[[Job], str],
) -> SafeString:
    found = []
    for row in rows:
        name = f"array-{row.job.family}" if row.tasks else f"job-{row.job.pk}"
        found.append(
            f'<tr id="{name}" class="continues">' if row.continues else f'<tr id="{name}">'
        )
        if selectable:
            box = _checkbox(row) if row.job.pk in selectable else ""
            found.append(f'<td class="pick">{box}</td>')
        for column in columns:
            is_array_id = row.tasks and column.key == "id"
            cell = cells.array_link(row, array_url(row.job)) if is_array_id else column.cell(row)
            found.append(f'<td class="{column.style}">{cell}</td>')
        found.append("</tr>")
    return SafeString("\n".join(found))


def _checkbox(row: Row) -> str:
    kind, shown = ("array", row.job.array_job_id) if row.tasks else ("job", row.job.display_id)
    return (
        f'<input type="checkbox" form="selection" name="{kind}" value="{row.job.pk}" '
        f'aria-label="Select {kind} {escape(str(shown))}">'
    )
