"""This middleware ends a session whose login method is gone, and logs people in by header."""

from django.conf import settings
from django.contrib import auth
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare

from portal.config.site import Login
from portal.logins import people, views
from portal.middleware import TRUSTED, View
from portal.models import User
from queues.access import keys

SECRET_HEADER = "X-Nodeglass-Secret"


def check_session(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        logins = settings.SITE.logins
        user = request.user if isinstance(request.user, User) else None
        if user and not user.has_login_method:
            auth.logout(request)
            user = None
        by_header = next((one for one in logins.values() if one.type == "header"), None)
        try:
            if by_header:
                _log_in_by_header(request, by_header, user)
        except people.Refused as refusal:
            auth.logout(request)
            return views.refuse(request, str(refusal), refusal.who)
        if user and request.method == "POST":
            keys.allow_retry(user)
        return get_response(request)

    return middleware


def _header(request: HttpRequest, login: Login, option: str) -> str:
    knows_secret = constant_time_compare(request.headers.get(SECRET_HEADER, ""), login.secret)
    is_trusted = request.META.get(TRUSTED) and (knows_secret or not login.secret)
    return request.headers.get(login.options[option], "").strip() if is_trusted else ""


def _log_in_by_header(request: HttpRequest, login: Login, user: User | None) -> None:
    name = _header(request, login, "header")
    if not name or name == "(null)":  # Apache sends that when nobody is logged in.
        if user and user.login == login.name:
            auth.logout(request)
        return
    groups = _header(request, login, "groups_header")
    is_same = user and user.username == people.username(login.name, name)
    if not is_same or request.session.get("groups") != groups:
        listed = [group.strip() for group in groups.replace(";", ",").split(",")]
        people.log_in(request, people.admit(login, name, groups=listed))
        request.session["groups"] = groups
