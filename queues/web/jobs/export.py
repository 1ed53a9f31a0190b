"""This module writes jobs as CSV, one line for each record."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from django.utils import timezone

from queues.models import Job
from queues.scheduler.records import UNLIMITED
from queues.web.jobs.columns import Column
from queues.web.spreadsheets import BYTE_ORDER_MARK, as_text

_CHUNK = 64 << 10


def chunks(jobs: Iterable[Job], columns: Sequence[Column]) -> Iterator[str]:
    """Streams the CSV. It notes the time zone first, since the request ends before it is read."""
    zone = timezone.get_current_timezone()
    names = list(dict.fromkeys(name for column in columns for name in column.exported))
    # These come last, so that the others keep the places that programs know them by.
    names.sort(key=lambda name: (name == "other_exit_code", name.startswith("usage.")))

    def stream() -> Iterator[str]:
        text = io.StringIO()
        text.write(BYTE_ORDER_MARK)
        writer = csv.writer(text)
        writer.writerow(names)
        for job in jobs:
            values = (_value(job, name) for name in names)
            writer.writerow(
                value.astimezone(zone).isoformat() if isinstance(value, datetime) else _cell(value)
                for value in values
            )
            if text.tell() > _CHUNK:
                yield text.getvalue()
                text.seek(0)
                text.truncate()
        yield text.getvalue()

    return stream()


def _value(job: Job, name: str) -> object:
    if name.startswith("usage."):
        return job.visible_usage and getattr(job.visible_usage, name.removeprefix("usage."))
    return getattr(job, name)


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, int | float):
        return "unlimited" if value == UNLIMITED else f"{value:.0f}"
    return as_text(",".join(value) if isinstance(value, tuple) else str(value))
