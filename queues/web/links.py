"""This module builds links that keep most of the current page's query."""

from urllib.parse import urlencode

from django.http import HttpRequest


def without(request: HttpRequest, *names: str) -> str:
    """Returns the query string without these parameters, ready for more to be appended."""
    kept = [(name, values) for name, values in request.GET.lists() if name not in names]
    return f"?{urlencode(kept, doseq=True)}{'&' if kept else ''}"
