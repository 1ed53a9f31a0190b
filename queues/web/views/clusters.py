"""These views show the totals of all clusters, and ask for a cluster to be read again."""

from typing import Any

from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from queues import tasks
from queues.access import acting
from queues.access.identities import Viewer, identity
from queues.access.permissions import Access
from queues.access.visibility import jobs_on, visible_clusters
from queues.capacity import totals
from queues.capacity.classes import OF_THE_PAST, Status
from queues.collector.freshness import freshness
from queues.jobs.failures import Failure
from queues.jobs.job_list import JobList
from queues.limits import account_report
from queues.models import Cluster
from queues.scheduler import states
from queues.web.views import my_jobs
from queues.web.views.failure_logs import poll_until_read, with_causes
from queues.web.views.pages import access_to, collected_page, render_page, wants_fragment

_ACCOUNTS = 5


@require_safe
def overview(request: HttpRequest) -> HttpResponse:
    return with_causes(request, _overview)


@collected_page
def _overview(request: HttpRequest, failures: list[Failure]) -> HttpResponse:
    cards = [_card(request.user, cluster) for cluster in visible_clusters(request.user)]
    has_bars = not all(card["nodes_are_private"] for card in cards)
    # A bar draws what is suspended or shared in the colour of others' jobs.
    left_out = {*OF_THE_PAST, Status.SUSPENDED, Status.SHARED}
    legend = [status for status in Status if has_bars and status not in left_out]
    context: dict[str, Any] = {"cards": cards, "legend": legend}
    if mine := [card["access"] for card in cards if card["access"].identity.user]:
        has_failures = any(card["last_day"]["failed"] for card in cards)
        context["tables"], found = my_jobs.tables(request.user, mine, has_failures=has_failures)
        failures += found
        poll_until_read(request, failures)
    return render_page(request, "queues/overview.html", context)


def _card(viewer: Viewer, cluster: Cluster) -> dict[str, Any]:
    me = identity(viewer, cluster)
    access = Access(cluster, me)
    accounts = sorted({one.account for one in access.associations})
    is_real = cluster.version and not cluster.settings.simulated
    about = (
        me.sees_all and cluster.settings.route,
        is_real and f"Slurm {cluster.version}",
        is_real and me.user and f"as {me.user}",
    )
    return {
        "cluster": cluster,
        "access": access,
        "accounts": [name for name in accounts if account_report.may_see(me, name)][:_ACCOUNTS],
        "about": [words for words in about if words],
        "is_open": bool(me.user or me.sees_all),
        "has_files": cluster.settings.files and not acting.why_denied(viewer, cluster),
        "jobs_are_private": "jobs" in me.private,
        "nodes_are_private": "nodes" in me.private,
        "freshness": freshness(cluster),
        "capacity": totals.cluster_capacity(access),
        "queue": JobList([access]).counts,
        "mine": JobList([access], only_own=True).counts,
        "last_day": _last_day(access),
    }


def _last_day(access: Access) -> dict[str, int]:
    """Counts the viewer's own jobs that completed or failed in the last day."""
    since = timezone.now() - my_jobs.LAST_DAY
    ended = jobs_on(access).filter(user=access.identity.user, over_at__gte=since)
    return ended.aggregate(
        completed=Count("pk", filter=Q(state="COMPLETED")),
        failed=Count("pk", filter=Q(state__in=sorted(states.FAILURES))),
    )


@require_POST
def refresh(request: HttpRequest, name: str) -> HttpResponse:
    cluster = access_to(request, name).cluster
    tasks.refresh(cluster)
    return HttpResponse(status=204) if wants_fragment(request) else redirect(cluster)
