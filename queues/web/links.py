"""Links that keep most of a page's query."""

from urllib.parse import urlencode

from django.http import HttpRequest


def without(request: HttpRequest, *names: str) -> str:
    """Ready for more parameters to follow."""
    kept = [(name, values) for name, values in request.GET.lists() if name not in names]
    return f"?{urlencode(kept, doseq=True)}{'&' if kept else ''}"
