"""This module writes a report as CSV."""

import csv
from collections.abc import Iterable, Sequence

from django.forms import BaseForm
from django.http import HttpResponse, HttpResponseBadRequest
from django.utils.http import content_disposition_header

BYTE_ORDER_MARK = "\N{BYTE ORDER MARK}"  # or Excel reads the file in a local code page


def response(
    name: str, headings: Sequence[str], rows: Iterable[Sequence[str | float | None]]
) -> HttpResponse:
    found = HttpResponse(BYTE_ORDER_MARK, "text/csv; charset=utf-8")
    found["Content-Disposition"] = content_disposition_header(True, name) or ""
    writer = csv.writer(found)
    writer.writerow(headings)
    writer.writerows(map(_cell, row) for row in rows)
    return found


def bad_request(form: BaseForm) -> HttpResponse:
    """Answers a download whose query is invalid with the form's errors, as plain text."""
    return HttpResponseBadRequest(form.errors.as_text(), "text/plain; charset=utf-8")


def _cell(value: str | float | None) -> str:
    if value is None:
        return ""
    return as_text(value) if isinstance(value, str) else f"{round(value, 3):.15g}"


def as_text(text: str) -> str:
    """Escapes text that a spreadsheet would run as a formula."""
    is_risky = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_risky else text
