"""The secret link. Loopback alone is no protection: on a login node it is open to all its users."""

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.crypto import constant_time_compare, salted_hmac
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from portal.models import User


def link(port: int) -> str:
    return f"http://127.0.0.1:{port}{reverse('login')}?token={settings.LOGIN_TOKEN}"


def owner() -> User:
    """The one user of a personal instance. A new token ends the sessions that the old one began."""
    # Sessions are tied to this field, and the leading ! means that no password matches it.
    password = "!" + salted_hmac("login-token", settings.LOGIN_TOKEN).hexdigest()
    user, _ = User.objects.update_or_create(
        username="owner", defaults={"password": password, "is_superuser": True}
    )
    return user


@login_not_required
@never_cache
@require_http_methods(["GET", "POST"])
def log_in(request: HttpRequest) -> HttpResponse:
    typed = request.POST.get("token") or request.GET.get("token", "")
    # People paste the whole link, and terminals break it across lines.
    token = "".join(typed.split()).rpartition("token=")[2]
    if not constant_time_compare(token, settings.LOGIN_TOKEN):
        context = {"refused": bool(typed), "typed": request.POST.get("token", "")}
        return render(request, "portal/login.html", context, status=403 if typed else 200)
    auth.login(request, owner())
    wanted = request.GET.get("next", "")
    is_ours = wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None)
    return redirect(wanted if is_ours else "overview")
