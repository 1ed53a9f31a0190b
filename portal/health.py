"""This middleware answers the liveness and readiness probes of a load balancer or systemd."""

import logging

from django.db import Error
from django.http import HttpRequest, HttpResponse, JsonResponse

from portal.middleware import View
from queues.models import Cluster

logger = logging.getLogger(__name__)


def probes(get_response: View) -> View:
    """Runs before all other middleware, since a probe has no login, no TLS and often no host."""

    def middleware(request: HttpRequest) -> HttpResponse:
        route = request.path_info.rstrip("/")
        if route not in ("/healthz", "/readyz"):
            return get_response(request)
        is_well = route == "/healthz" or _database_answers()
        return JsonResponse(
            {"status": "ok" if is_well else "the database does not answer"},
            status=200 if is_well else 503,
            headers={"Cache-Control": "no-store"},
        )

    return middleware


def _database_answers() -> bool:
    """Pages need nothing else: without the broker or Slurm they go on, and say so."""
    try:
        Cluster.objects.exists()
    except Error as error:
        logger.error("Not ready: %s", " ".join(str(error).split()))
        return False
    return True
