"""An admin can view the site as another person. Like support, they can then change nothing."""

from datetime import timedelta
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone
from django.utils.deprecation import MiddlewareMixin
from django.views.decorators.http import require_POST

from portal.models import User
from queues.access import audit
from queues.models import AuditEntry
from queues.web.views.pages import person

_KEY = "view_as"
_ALWAYS_ALLOWED = ("login", "logout", "stop_viewing", "refresh")
_OWN_SETTINGS = ("password", "tokens", "notifications")


class ViewAs(MiddlewareMixin):
    def process_view(self, request: HttpRequest, *_: Any) -> None:
        admin = request.user
        if not isinstance(admin, User):
            return
        route = request.resolver_match.view_name if request.resolver_match else ""
        if _KEY in request.session and route not in _ALWAYS_ALLOWED:
            target = User.objects.filter(pk=request.session[_KEY]).first()
            if target and admin.may_administer:
                target.viewed_by, request.user = admin, target
                _audit_page(request, admin, target)
            else:
                del request.session[_KEY]
        is_own = route in _OWN_SETTINGS and request.user is admin
        is_change = request.method not in ("GET", "HEAD") and route not in _ALWAYS_ALLOWED
        if is_change and not person(request).may_change and not is_own:
            raise PermissionDenied("You may look, but not change anything.")


def _audit_page(request: HttpRequest, admin: User, target: User) -> None:
    """Writes the page to the audit log, at most once a minute since pages refresh themselves."""
    page = {"actor": str(admin), "target": str(target), "detail": request.get_full_path()[:2000]}
    lately = AuditEntry.objects.filter(at__gt=timezone.now() - timedelta(minutes=1))
    if not lately.filter(action="view as", **page).exists():
        audit.note(admin, "view as", target, page["detail"], request=request)


@require_POST
def start(request: HttpRequest, pk: int) -> HttpResponse:
    if not person(request).may_administer:
        raise PermissionDenied("Only an admin can view as another person.")
    target = get_object_or_404(User, pk=pk)
    request.session[_KEY] = target.pk
    audit.note(request.user, "start viewing as", target, request=request)
    return redirect("overview")


@require_POST
def stop(request: HttpRequest) -> HttpResponse:
    if target := User.objects.filter(pk=request.session.pop(_KEY, None)).first():
        audit.note(request.user, "stop viewing as", target, request=request)
    return redirect("people" if target else "overview")
