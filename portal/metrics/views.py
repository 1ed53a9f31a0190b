from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from portal.logins import people, tokens
from portal.metrics import benchmarks, clusters
from portal.metrics.gauges import Gauges
from queues.access.visibility import visible_clusters
from queues.web.views.pages import page, person

_TEXT = "text/plain; charset=utf-8"


@login_not_required
def metrics(request: HttpRequest) -> HttpResponse:
    if tokens.wants_token_auth(request):
        try:
            request.user = tokens.from_request(request).owner
        except people.Refused as refusal:
            return HttpResponse(f"{refusal}\n", _TEXT, 401, headers={"WWW-Authenticate": "Bearer"})
    if not person(request).sees_all:
        return HttpResponse("Only admins and support may read the metrics.\n", _TEXT, 403)
    return _metrics_response(request)


@page
def _metrics_response(request: HttpRequest) -> HttpResponse:
    gauges = Gauges()
    for cluster in visible_clusters(request.user):
        clusters.add_metrics(gauges, cluster)
    benchmarks.add_metrics(gauges)
    return HttpResponse(generate_latest(gauges), CONTENT_TYPE_LATEST)
