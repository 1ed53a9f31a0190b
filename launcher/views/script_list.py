"""These views let a person choose a script to submit, and show what came of a submission."""

import posixpath
import shlex
from datetime import timedelta
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from launcher.models import ScriptSubmission
from launcher.scripts import submissions
from queues import tasks
from queues.access.permissions import Access
from queues.access.visibility import visible_clusters
from queues.files import paths
from queues.scheduler import sbatch_flags
from queues.web.views import file_requests, waiting
from queues.web.views.pages import person, redirect_page, render_page, safe_redirect_url

_RECENT, _LOOKED_AT = 12, 300
_WAITS_S = 4
_COLLECTED_WITHIN, _CLOCKS_DIFFER_BY = timedelta(seconds=20), timedelta(minutes=5)


@require_safe
def start(request: HttpRequest) -> HttpResponse:
    """Leads to the cluster that the person last submitted to, or else to the first they can."""
    me, clusters = person(request), list(visible_clusters(request.user))
    usable = [one for one in clusters if not submissions.why_denied(me, one)]
    if not usable:
        reasons = dict.fromkeys(submissions.why_denied(me, one) for one in clusters)
        return render(request, "launcher/scripts/unavailable.html", {"reasons": list(reasons)})
    last = ScriptSubmission.objects.filter(owner_id=me.pk, cluster__in=usable).last()
    first = min(usable, key=lambda one: one.settings.simulated)
    return redirect("submit_script", (last.cluster if last else first).name)


def choose(request: HttpRequest, access: Access) -> HttpResponse:
    me, cluster = person(request), access.cluster
    own = ScriptSubmission.objects.filter(owner_id=me.pk, cluster=cluster).defer("text")
    own = own.filter(unix_user=access.identity.user).select_related("cluster").order_by("-pk")
    latest: dict[tuple[str, ...], ScriptSubmission] = {}
    for one in own.filter(state=ScriptSubmission.State.SUBMITTED)[:_LOOKED_AT]:
        latest.setdefault((one.path, one.name, one.folder), one)
    recent = [one for one in latest.values() if not one.is_pinned][:_RECENT]
    context = {
        "cluster": cluster,
        "clusters": [one for one in visible_clusters(me) if not submissions.why_denied(me, one)],
        "flags": request.GET.get("flags", ""),
        "pinned": [_row(one, access) for one in own.filter(is_pinned=True)],
        "recent": [_row(one, access) for one in recent],
        "doubtful": submissions.in_doubt().filter(pk__in=own.values("pk")),
    }
    return render(request, "launcher/scripts/choose.html", context)


def _row(submission: ScriptSubmission, access: Access) -> dict[str, Any]:
    given = {name: text for name, text in submission.changes.items() if text is not None}
    return {
        "submission": submission,
        "name": posixpath.basename(submission.path) or submission.name,
        "folder": paths.short(submission.folder, access.identity.home),
        "words": shlex.join([*sbatch_flags.words(given), *submission.arguments]),
    }


def _own(request: HttpRequest, pk: int) -> ScriptSubmission:
    own = ScriptSubmission.objects.filter(cluster__in=visible_clusters(request.user))
    found = get_object_or_404(own.defer("text"), pk=pk, owner_id=request.user.pk)
    file_requests.own_access(request, found.cluster.name)
    return found


@require_POST
def pin(request: HttpRequest, pk: int) -> HttpResponse:
    submission = _own(request, pk)
    submission.is_pinned = request.POST.get("pinned") == "yes"
    submission.save(update_fields=["is_pinned"])
    usual = reverse("submit_script", args=[submission.cluster.name])
    return redirect(safe_redirect_url(request.POST.get("back") or usual, "submit"))


def _is_settled(submission: ScriptSubmission) -> bool:
    """A new job has a page only once the queue has been read again."""
    submission.refresh_from_db(fields=["state", "job_id", "message", "answered_at", "sent_at"])
    if not (submission.job_id and submission.answered_at and submission.sent_at):
        return submission.state not in ScriptSubmission.OPEN
    jobs = submission.cluster.jobs.filter(submitted_at__gt=submission.sent_at - _CLOCKS_DIFFER_BY)
    if jobs.filter(job_id=submission.job_id).exists():
        return True
    tasks.refresh(submission.cluster)
    return timezone.now() - submission.answered_at > _COLLECTED_WITHIN


@require_safe
def submission_detail(request: HttpRequest, pk: int) -> HttpResponse:
    """Leads on to the job as soon as there is one, and back to the form if there will be none."""
    submission = _own(request, pk)
    waiting.wait_until(lambda: _is_settled(submission), _WAITS_S)
    if _is_settled(submission) and submission.job_id:
        return redirect_page(request, submission.job_url)
    form_url = reverse("submit_script", args=[submission.cluster.name])
    form_url += f"?draft-key={submission.draft_key}&again={pk}"
    if submission.state in ScriptSubmission.WITHOUT_JOB and submission.draft_key:
        return redirect_page(request, form_url)
    context = {"submission": submission, "cluster": submission.cluster, "form_url": form_url}
    context["is_looked_for"] = submissions.in_doubt().filter(pk=pk).exists()
    return render_page(request, "launcher/scripts/submission.html", context)
