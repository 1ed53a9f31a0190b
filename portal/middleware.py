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
    """Blank if it is none. Some proxies add the port."""
    bare = re.sub(r"^\[(.*)\](?::[0-9]+)?$|^([0-9.]+):[0-9]+$", r"\1\2", text.strip())
    try:
        return str(ipaddress.ip_address(bare))
    except ValueError:
        return ""


def _is_trusted(text: str) -> bool:
    address, proxies = _address(text), settings.SITE.trusted_proxies
    return bool(address) and any(ipaddress.ip_address(address) in network for network in proxies)


def behind_the_proxy(get_response: View) -> View:
    """Believes what a request says of its origin only if a trusted proxy brought it."""

    def middleware(request: HttpRequest) -> HttpResponse:
        meta = request.META
        meta[TRUSTED] = _is_trusted(meta.get("REMOTE_ADDR", ""))
        if not meta[TRUSTED]:
            meta.pop("HTTP_X_FORWARDED_PROTO", None)
        # Each proxy appends whom it heard from, so all left of the first stranger is hearsay.
        chain = meta.pop("HTTP_X_FORWARDED_FOR", "").split(",")
        while _is_trusted(meta.get("REMOTE_ADDR", "")) and chain and (hop := _address(chain.pop())):
            meta["REMOTE_ADDR"] = hop
        return get_response(request)

    return middleware


def never_stored(get_response: View) -> View:
    """Every page is one person's view, so no cache may keep it for another."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        patch_cache_control(response, private=True, no_store=True)
        return response

    return middleware


class LoginRequired(LoginRequiredMiddleware):
    def handle_no_permission(self, request: HttpRequest, view_func: Any) -> Any:
        """htmx would follow a redirect, and swap the login page into the one being read."""
        if "HX-Request" in request.headers:
            return HttpResponse(status=401)
        return super().handle_no_permission(request, view_func)


def viewers_time_zone(get_response: View) -> View:
    """The page's script puts the browser's zone in a cookie."""

    def middleware(request: HttpRequest) -> HttpResponse:
        try:
            zone = zoneinfo.ZoneInfo(unquote(request.COOKIES.get("zone", "UTC")))
        except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
            zone = None
        with timezone.override(zone):
            return get_response(request)

    return middleware
