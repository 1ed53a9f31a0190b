import re

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from queues.web import search
from queues.web.views.pages import page, wants_fragment


@page
def results(request: HttpRequest) -> HttpResponse:
    """Shows suggestions while typing. On Enter it opens the only match, or lists them all."""
    text = " ".join(request.GET.get("q", "").replace("\0", " ").split())
    is_too_long = len(text) > search.MAX_LENGTH
    hits = search.find(request.user, text) if text and not is_too_long else []
    context = {"searched": text, "hits": hits, "too_long": is_too_long and search.MAX_LENGTH}
    if job := re.fullmatch(r"([0-9]{1,10})([_+][0-9]+)?", text):
        context["job_id"] = job[1]  # of the whole submission, for a task or a component
    if wants_fragment(request):
        return render(request, "queues/search.html#hits", context)
    meant = [hit for hit in hits if hit.is_exact] or hits
    if len(meant) == 1:
        return redirect(meant[0].url)
    return render(request, "queues/search.html", context)
