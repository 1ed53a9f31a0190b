"""What all pages share."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, Concatenate, ParamSpec

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils.cache import patch_cache_control, patch_vary_headers
from django.views.decorators.http import require_safe

from queues.access import Access
from queues.collector import schedule
from queues.snapshots import snapshot
from queues.visibility import identity, visible_clusters

Arguments = ParamSpec("Arguments")
View = Callable[Concatenate[HttpRequest, Arguments], HttpResponse]


def page(view: View[Arguments]) -> View[Arguments]:
    """A view that only reads. It sees one collection, and keeps the collector awake."""

    @functools.wraps(view)
    def reading(
        request: HttpRequest, /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> HttpResponse:
        schedule.mark_watched(visible_clusters(request.user))
        with snapshot():
            return view(request, *args, **kwargs)

    return require_safe(reading)


def access_to(request: HttpRequest, name: str) -> Access:
    cluster = get_object_or_404(visible_clusters(request.user), name=name)
    return Access(cluster, identity(request.user, cluster))


def wants_fragment(request: HttpRequest) -> bool:
    htmx = request.htmx  # type: ignore[attr-defined]
    return bool(htmx) and not htmx.boosted and not htmx.history_restore_request


def render_page(request: HttpRequest, template: str, context: Mapping[str, Any]) -> HttpResponse:
    """The whole page, or for htmx the part of it that refreshes."""
    response = render(request, f"{template}#live" if wants_fragment(request) else template, context)
    patch_vary_headers(response, ["HX-Request"])
    patch_cache_control(response, private=True, no_cache=True)
    return response


def navigation(request: HttpRequest) -> dict[str, Any]:
    user = getattr(request, "user", None)
    return {
        "all_clusters": visible_clusters(user) if user else (),
        "has_demo": any(cluster.simulated for cluster in settings.CLUSTERS.values()),
    }
