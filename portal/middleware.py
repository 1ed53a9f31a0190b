"""This middleware handles proxies, caching, missing logins and time zones for every request."""

import ipaddress
import re
import zoneinfo
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from django.conf import settings
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.cache import patch_cache_control

View = Callable[[HttpRequest], HttpResponse]


TRUSTED = "nodeglass.trusted_proxy"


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


def trusted_proxy_headers(get_response: View) -> View:
    """Believes X-Forwarded-For and X-Forwarded-Proto only if a trusted proxy sent them."""

    def middleware(request: HttpRequest) -> HttpResponse:
        meta = request.META
        meta[TRUSTED] = _is_trusted(meta.get("REMOTE_ADDR", ""))
        if not meta[TRUSTED]:
            meta.pop("HTTP_X_FORWARDED_PROTO", None)
        # Each proxy appends its client, so whatever is left of an untrusted one may be forged.
        chain = meta.pop("HTTP_X_FORWARDED_FOR", "").split(",")
        while _is_trusted(meta.get("REMOTE_ADDR", "")) and chain and (hop := _address(chain.pop())):
            meta["REMOTE_ADDR"] = hop
        return get_response(request)

    return middleware


def no_store(get_response: View) -> View:
    """Forbids caching, since every page is one person's view."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        patch_cache_control(response, private=True, no_store=True)
        return response

    return middleware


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
