"""This middleware handles probes, proxies, caching, missing logins and time zones."""

import ipaddress
import logging
import re
import zoneinfo
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from django.conf import settings
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.db import Error
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from django.utils.deprecation import MiddlewareMixin
from django.views.decorators.cache import cache_control

from queues.models import Cluster

View = Callable[[HttpRequest], HttpResponse]

TRUSTED = "nodeglass.trusted_proxy"

logger = logging.getLogger(__name__)


class HealthProbes(MiddlewareMixin):
    """This runs before all other middleware, since a probe has no login, TLS or even host."""

    def process_request(self, request: HttpRequest) -> HttpResponse | None:
        route, headers = request.path_info.rstrip("/"), {"Cache-Control": "no-store"}
        if route not in ("/healthz", "/readyz"):
            return None
        try:
            if route == "/readyz":  # Without the broker or Slurm, pages go on and say so.
                Cluster.objects.exists()
        except Error as error:
            logger.error("Not ready: %s", " ".join(str(error).split()))
            problem = {"status": "the database does not answer"}
            return JsonResponse(problem, status=503, headers=headers)
        return JsonResponse({"status": "ok"}, headers=headers)


def _address(text: str) -> str:
    """Returns the IP address in the text, without a proxy's port, or "" if there is none."""
    bare = re.sub(r"^\[(.*)\](?::[0-9]+)?$|^([0-9.]+):[0-9]+$", r"\1\2", text.strip())
    try:
        return str(ipaddress.ip_address(bare))
    except ValueError:
        return ""


def _is_trusted(text: str) -> bool:
    address, proxies = _address(text), settings.SITE.trusted_proxies
    return bool(address) and any(ipaddress.ip_address(address) in network for network in proxies)


class TrustedProxyHeaders(MiddlewareMixin):
    """This middleware accepts X-Forwarded-For and X-Forwarded-Proto only from trusted proxies."""

    def process_request(self, request: HttpRequest) -> None:
        meta = request.META
        meta[TRUSTED] = _is_trusted(meta.get("REMOTE_ADDR", ""))
        if not meta[TRUSTED]:
            meta.pop("HTTP_X_FORWARDED_PROTO", None)
        # Each proxy appends its client, so whatever is left of an untrusted one may be forged.
        chain = meta.pop("HTTP_X_FORWARDED_FOR", "").split(",")
        while _is_trusted(meta.get("REMOTE_ADDR", "")) and chain and (hop := _address(chain.pop())):
            meta["REMOTE_ADDR"] = hop


# This middleware forbids caching, since every page is one person's view.
no_store = cache_control(private=True, no_store=True)


class LoginRequired(LoginRequiredMiddleware):
    def handle_no_permission(self, request: HttpRequest, view_func: Any) -> Any:
        """Answers htmx with 401, since it would swap a redirect's login page into the page."""
        if "HX-Request" in request.headers:
            return HttpResponse(status=401)
        return super().handle_no_permission(request, view_func)


def viewers_time_zone(get_response: View) -> View:
    """Activates the browser's time zone, which the page's script puts in a cookie."""

    def middleware(request: HttpRequest) -> HttpResponse:
        try:
            zone = zoneinfo.ZoneInfo(unquote(request.COOKIES.get("zone", "UTC")))
        except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
            zone = None
        with timezone.override(zone):
            return get_response(request)

    return middleware
