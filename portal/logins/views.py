"""These views log people in and out."""

from typing import Any

from axes.handlers.proxy import AxesProxyHandler
from django.conf import settings
from django.contrib import auth
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods, require_POST

from portal.config.site import Login
from portal.logins import link, people
from portal.models import User
from queues.access import audit
from queues.web.views.pages import safe_redirect_url

_NO_MATCH = "That name and password do not match."
_LOCKED_OUT = "Locked out after too many wrong passwords."


def safe_next(wanted: str) -> str:
    return safe_redirect_url(wanted, "overview")


@login_not_required
@sensitive_post_parameters()
@require_http_methods(["GET", "POST"])
def log_in(request: HttpRequest) -> HttpResponse:
    if settings.PERSONAL:
        return _by_link(request)
    if request.method == "POST":
        return _by_password(request)
    if request.user.is_authenticated:
        return redirect(safe_next(request.GET.get("next", "")))
    return _page(request)


def _by_link(request: HttpRequest) -> HttpResponse:
    typed = request.POST.get("token") or request.GET.get("token", "")
    if not link.is_right(typed):
        context = {"refused": bool(typed), "typed": request.POST.get("token", "")}
        return render(request, "portal/login.html", context, status=403 if typed else 200)
    people.log_in(request, link.owner())
    return redirect(safe_next(request.GET.get("next", "")))


def _by_password(request: HttpRequest) -> HttpResponse:
    try:
        username = _typed_username(request.POST.get("way", ""), request.POST.get("name", ""))
        was_locked_out = AxesProxyHandler.is_locked(request, {"username": username})
        user = auth.authenticate(
            request, username=username, password=request.POST.get("password", "")
        )
    except people.Refused as refusal:
        return refuse(request, str(refusal), refusal.who)
    if not isinstance(user, User):
        # A name that nobody has may be a password in the wrong box.
        known = username if User.objects.filter(username=username).exists() else ""
        return refuse(request, _LOCKED_OUT if was_locked_out else _NO_MATCH, known)
    people.log_in(request, user)
    return redirect(safe_next(request.GET.get("next", "")))


def _typed_username(chosen: str, name: str) -> str:
    """Returns LOGIN:NAME. A login in front of the name wins over the one chosen in the form."""
    named, colon, _rest = name.lower().partition(":")
    ways = [one.name for one in _with_password()]
    way = named.strip() if colon and named.strip() in ways else chosen
    return people.typed_username(way if way in ways else "", name)


def _with_password() -> list[Login]:
    return [one for one in settings.SITE.logins.values() if one.type in ("ldap", "local")]


def refuse(request: HttpRequest, why: str, who: str = "") -> HttpResponse:
    audit.note("", "refuse login", who, why, request=request)
    return _page(request, why, 403)


def locked_out(request: HttpRequest, *_: Any) -> HttpResponse:
    return _page(request, "Too many wrong passwords. Try again in 15 minutes.", 429)


def _page(request: HttpRequest, refusal: str = "", status: int = 200) -> HttpResponse:
    logins = settings.SITE.logins.values()
    context = {
        "refusal": refusal,
        "providers": [one for one in logins if one.type == "oidc"],
        "with_password": _with_password(),
        "next": safe_next(request.GET.get("next", "")),
    }
    return render(request, "portal/site_login.html", context, status=status)


@require_POST
def log_out(request: HttpRequest) -> HttpResponse:
    audit.note(request.user, "log out", request=request)
    auth.logout(request)
    return redirect("login")
