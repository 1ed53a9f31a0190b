"""A wall display outlasts its session, by a cookie that opens nothing but the wall."""

from datetime import timedelta
from typing import Any, cast

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare
from django.utils.deprecation import MiddlewareMixin

from portal.models import User

LASTS = timedelta(days=90)
_SALT = "wall"


def _name() -> str:
    return f"{settings.SESSION_COOKIE_NAME}-wall"


def _route(request: HttpRequest) -> str:
    return request.resolver_match.view_name if request.resolver_match else ""


class WallCookie(MiddlewareMixin):
    """Logging out deletes the cookie, and whatever ends all of a person's sessions voids it."""

    def process_view(self, request: HttpRequest, view: Any, args: Any, kwargs: Any) -> None:
        is_wall = _route(request) == "wall" and kwargs["name"] in settings.CLUSTERS
        if not is_wall or request.user.is_authenticated:
            return
        signed = request.get_signed_cookie(_name(), "", _SALT, int(LASTS.total_seconds())) or ""
        pk, _, proof = signed.partition(":")
        user = User.objects.filter(pk=pk, is_active=True).first() if pk else None
        if (
            user
            and user.has_login_method
            and constant_time_compare(proof, user.get_session_auth_hash())
        ):
            request.user, vars(request)["is_by_cookie"] = user, True

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        user, path, route = request.user, settings.SESSION_COOKIE_PATH, _route(request)
        is_own = isinstance(user, User) and not (user.viewed_by or "is_by_cookie" in vars(request))
        if route == "logout" and not user.is_authenticated:
            response.delete_cookie(_name(), path)
        elif route == "wall" and is_own and "HX-Request" not in request.headers:
            response.set_signed_cookie(
                _name(),
                f"{user.pk}:{cast(User, user).get_session_auth_hash()}",
                _SALT,
                max_age=LASTS,
                path=path,
                secure=settings.SESSION_COOKIE_SECURE,
                httponly=True,
                samesite="Lax",
            )
        return response
