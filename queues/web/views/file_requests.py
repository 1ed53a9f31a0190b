"""These helpers let a view ask a worker about files, and wait a moment for the answer."""

import re
from datetime import timedelta

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest
from django.utils import timezone

from queues import tasks
from queues.access import acting, audit
from queues.access.permissions import Access
from queues.enqueue import enqueue
from queues.files import requests
from queues.files.questions import Answer, Question
from queues.files.requests import Reply
from queues.models import AuditEntry, Cluster
from queues.web.views.pages import access_to, person, wants_fragment
from queues.web.views.waiting import PAGE_WAITS_S, wait_until

FOLLOW_EVERY = timedelta(seconds=0.5)
AGAIN_AFTER = timedelta(seconds=30)


def own_access(request: HttpRequest, name: str) -> Access:
    """Refuses support, an admin who views as someone, and whoever has no user to act as."""
    access = access_to(request, name)
    if why := acting.why_denied(request.user, access.cluster):
        raise PermissionDenied(why)
    return access


def file_access(request: HttpRequest, name: str) -> Access:
    access = own_access(request, name)
    if not access.cluster.settings.files:
        raise PermissionDenied(f"Browsing files is switched off for {access.cluster}.")
    return access


def ask(
    request: HttpRequest,
    cluster: Cluster,
    question: Question[Answer],
    fresh_for: timedelta | None = AGAIN_AFTER,
) -> Reply[Answer]:
    """`fresh_for` holds for a page that refreshes itself. Loading a page always asks again."""
    if fresh_for and not wants_fragment(request):
        fresh_for = min(fresh_for, FOLLOW_EVERY)
    reply, needs_worker = requests.ask(person(request), cluster, question, fresh_for)
    if needs_worker:
        enqueue(tasks.answer_file_requests, request.user.pk, cluster.pk, near=cluster.name)
    return reply


def ask_and_wait(
    request: HttpRequest,
    cluster: Cluster,
    question: Question[Answer],
    fresh_for: timedelta | None = AGAIN_AFTER,
    longest_s: float = PAGE_WAITS_S,
) -> Reply[Answer]:
    reply = ask(request, cluster, question, fresh_for)
    if not reply.is_pending:
        return reply
    wait_until(reply.has_arrived, longest_s)
    return reply.reloaded()


def note_reading(request: HttpRequest, cluster: Cluster, action: str, target: str) -> None:
    """Logs the reading in the audit log, once per stored answer, since pages refresh."""
    lately = AuditEntry.objects.filter(at__gt=timezone.now() - requests.KEPT, cluster=cluster.name)
    if not lately.filter(actor=str(request.user), action=action, target=target[:2000]).exists():
        audit.note(request.user, action, target, cluster=cluster, request=request)


def whole_number(request: HttpRequest, name: str, digits: int = 18) -> int | None:
    text = request.GET.get(name, "")
    if text and not re.fullmatch(f"[0-9]{{1,{digits}}}", text):
        raise Http404
    return int(text) if text else None
