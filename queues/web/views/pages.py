"""This module holds the decorators and helpers that the views of all pages use."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from django.conf import settings
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template import RequestContext
from django.template.loader import get_template
from django.urls import reverse
from django.utils.cache import patch_vary_headers
from django.utils.encoding import escape_uri_path
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_safe
from django_htmx.http import HTMX_STOP_POLLING, replace_url, trigger_client_event

from queues.access.identities import identity
from queues.access.permissions import Access
from queues.access.visibility import visible_clusters
from queues.collector import schedule
from queues.db.transactions import consistent_read
from queues.models import Person
from queues.web.views import polls

Row = TypeVar("Row", bound=Model)
Params = ParamSpec("Params")
View = Callable[Concatenate[HttpRequest, Params], HttpResponse]

_BENCHMARKS = ("sweeps", "runs", "results", "suites", "suite-runs")
_AREAS = {"": "clusters", **dict.fromkeys(_BENCHMARKS, "benchmarks")}


def page(view: View[Params]) -> View[Params]:
    """Decorates a view that only reads, so that all its queries see the same collection."""

    @functools.wraps(view)
    def wrapper(request: HttpRequest, /, *args: Params.args, **kwargs: Params.kwargs) -> Any:
        viewer = person(request)
        drop_parameters(request, *(name for name, values in request.GET.lists() if not any(values)))
        if settings.PERSONAL:
            schedule.mark_watched(visible_clusters(viewer))
        with consistent_read():
            viewer.clusters = visible_clusters(viewer)
            try:
                return view(request, *args, **kwargs)
            finally:
                viewer.clusters = None

    return require_safe(wrapper)


def collected_page(view: View[Params]) -> View[Params]:
    """Works like `page`, for a view that shows only collected data. Its polls can get a 204."""

    @functools.wraps(view)
    def wrapper(request: HttpRequest, /, *args: Params.args, **kwargs: Params.kwargs) -> Any:
        etag = vars(request)["etag"] = polls.etag(request, visible_clusters(request.user))
        response = view(request, *args, **kwargs)
        response[polls.HEADER] = etag
        return response

    return page(wrapper)


def drop_parameters(request: HttpRequest, *names: str) -> None:
    """Keeps parameters that say nothing out of the page's links and out of the address bar."""
    query = request.GET.copy()
    for name in names:
        query.pop(name, None)
    vars(request)["GET"] = query


def set_parameter(request: HttpRequest, name: str, value: str) -> None:
    """Respells a parameter, for the page's links and for the address bar."""
    query = request.GET.copy()
    query[name] = value
    vars(request)["GET"] = query


def person(request: HttpRequest) -> Person:
    """Returns the user, since middleware has turned away anyone who is not logged in."""
    return cast(Person, request.user)


def access_to(request: HttpRequest, name: str) -> Access:
    cluster = find_or_404(visible_clusters(request.user), name)
    return Access(cluster, identity(request.user, cluster))


def find_or_404(rows: Iterable[Row], name: str) -> Row:
    for row in rows:
        if str(row) == name:
            return row
    raise Http404


def get_by_name_or_404(rows: QuerySet[Row], name: str) -> Row:
    if "\0" in name:  # which PostgreSQL refuses to compare
        raise Http404
    return get_object_or_404(rows, name=name)


def safe_redirect_url(wanted: str, fallback_route: str) -> str:
    """Returns a URL that came with the request if it is safe to redirect to, or the fallback."""
    is_ours = wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None)
    return wanted if is_ours else reverse(fallback_route)


def wants_fragment(request: HttpRequest) -> bool:
    htmx = request.htmx  # type: ignore[attr-defined]
    return bool(htmx) and not htmx.boosted and not htmx.history_restore_request


def render_page(
    request: HttpRequest, template: str, context: Mapping[str, Any], *, is_final: bool = False
) -> HttpResponse:
    """Renders the whole page, or for htmx the part that refreshes until it `is_final`."""
    found: Any = get_template(f"{template}#live" if wants_fragment(request) else template)
    # Django's `render` leaves the context in a reference cycle, which would keep its arrays and
    # their snapshot in memory until the garbage collector next runs.
    outer = RequestContext(request)
    with outer.push(context):
        response = HttpResponse(found.template.render(outer))
    if is_final and wants_fragment(request):
        response.status_code = HTMX_STOP_POLLING
    if request.headers.get("HX-Trigger") == "filters":
        replace_url(
            response, f"{escape_uri_path(request.path)}?{request.GET.urlencode()}".rstrip("?")
        )
    patch_vary_headers(response, ["HX-Request"])
    return response


def redirect_page(request: HttpRequest, url: str) -> HttpResponse:
    """Redirects the whole page, even if htmx asked for only a part of it."""
    if not wants_fragment(request):
        return redirect(url)
    return trigger_client_event(HttpResponse(status=204), "moveOn", {"url": url})


def navigation(request: HttpRequest) -> dict[str, Any]:
    user = getattr(request, "user", None)
    clusters = visible_clusters(user) if user else ()
    return {
        "all_clusters": clusters,
        # The owner of a personal instance sees all, but is often an ordinary user of the cluster.
        "offers_admin": lambda: (
            getattr(user, "sees_all", False)
            and (not settings.PERSONAL or any(one.is_read_by_operator for one in clusters))
        ),
        "area": _area(request.path_info),
        "offers_scripts": getattr(user, "may_change", False)
        and any(one.own_scripts and not one.read_only for one in settings.CLUSTERS.values()),
        "is_site": not settings.PERSONAL,
        "has_demo": any(cluster.simulated for cluster in settings.CLUSTERS.values()),
    }


def _area(path: str) -> str:
    """Returns which link of the top bar a page comes under."""
    first, *rest = path.removeprefix("/").split("/")
    if first == "clusters" and rest[1:2] in (["jobs"], ["submit"]):
        return rest[1]
    return _AREAS.get(first, first)
