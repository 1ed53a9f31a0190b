"""These pages let staff list people and their tokens, and let admins unlock or revoke them."""

from typing import cast

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_http_methods, require_POST

from portal.admin import local_login
from portal.logins import lockouts, revoking
from portal.logins import tokens as all_tokens
from portal.models import Token, User
from portal.reports.views import PER_PAGE, search_filter, staff_required
from queues.web.views.pages import page, person, render_page


def _require_admin(request: HttpRequest) -> User:
    if not person(request).may_administer:
        raise PermissionDenied("Only an admin can change other people's logins.")
    return cast(User, request.user)


@page
@staff_required
def people_list(request: HttpRequest) -> HttpResponse:
    users = User.objects.filter(search_filter(request, "username", "role", "unix_users__name"))
    users = users.annotate(token_count=Count("tokens", distinct=True)).order_by("username")
    paginator = Paginator(users.prefetch_related("unix_users__cluster"), PER_PAGE)
    shown = paginator.get_page(request.GET.get("page"))
    locked = lockouts.current(*(one.username for one in shown))
    context = {
        "page": shown,
        "rows": [(one, locked.get(one.username)) for one in shown],
        "may_add": person(request).may_administer and local_login() is not None,
    }
    return render_page(request, "portal/reports/people.html", context)


@require_POST
def unlock(request: HttpRequest, pk: int) -> HttpResponse:
    admin, user = _require_admin(request), get_object_or_404(User, pk=pk)
    lockouts.lift(user, admin, request)
    messages.success(request, f"{user} is no longer locked out.")
    return redirect("people")


@require_http_methods(["GET", "HEAD", "POST"])
@staff_required
def tokens(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return _token_list(request)
    admin = _require_admin(request)
    token = all_tokens.find_by_id(Token.objects.all(), request.POST.get("revoke", ""))
    if token and revoking.revoke([token], admin, request):
        messages.success(request, f"“{token}” of {token.owner} is revoked.")
    else:
        messages.success(request, "That token is revoked already.")
    return redirect(request.get_full_path())


@page
def _token_list(request: HttpRequest) -> HttpResponse:
    found = Token.objects.filter(search_filter(request, "owner__username", "name", "scope"))
    found = found.select_related("owner").order_by("owner__username", "-pk")
    context = {"page": Paginator(found, PER_PAGE).get_page(request.GET.get("page"))}
    return render_page(request, "portal/reports/tokens.html", context)
