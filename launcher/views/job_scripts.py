"""These views show how one of a person's jobs was submitted, and lead to running it again."""

import secrets
from datetime import timedelta
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_safe

from launcher.models import Run, ScriptSubmission
from launcher.scripts import form, reruns, submissions
from launcher.scripts.origins import FindOrigin, Origin
from launcher.scripts.plan import Plan
from launcher.views import drafts, script_form
from queues.access.permissions import Access
from queues.files.requests import Reply
from queues.models import Job
from queues.web.views import file_requests, files
from queues.web.views.job import own_job
from queues.web.views.pages import person, redirect_page, render_page

_MOST_SHOWN = 256 << 10


def _asked(
    request: HttpRequest, access: Access, job: Job
) -> tuple[ScriptSubmission | None, Reply[Origin]]:
    submission = submissions.of_job(job, person(request))
    file_requests.note_reading(request, access.cluster, "read script", job.display_id)
    question = FindOrigin.of(job, submission)
    return submission, file_requests.ask_and_wait(
        request, job.cluster, question, timedelta(hours=1)
    )


def _render(request: HttpRequest, reply: Reply[Origin], context: dict[str, Any]) -> HttpResponse:
    return render_page(
        request,
        "launcher/scripts/job_script.html",
        context | {"reply": reply},
        is_final=not reply.is_pending,
    )


@require_safe
def job_script(request: HttpRequest, name: str, job_id: int) -> HttpResponse:
    access = file_requests.own_access(request, name)
    job = own_job(request, access, job_id)
    submission, reply = _asked(request, access, job)
    context: dict[str, Any] = {"cluster": access.cluster, "job": job, "submission": submission}
    if origin := reply.value:
        may_read = access.cluster.settings.files
        own = bytes(submission.text) if submission else b""
        data = origin.kept.script or own or (origin.current if may_read else b"")
        is_known = origin.kept.script and origin.current
        context |= {
            "origin": origin,
            "text": data[:_MOST_SHOWN].decode(errors="replace"),
            "is_cut": len(data) > _MOST_SHOWN,
            "is_current_file": data and not (origin.kept.script or own),
            "has_changed": is_known and not reruns.is_unchanged(origin, submission),
            "file_url": may_read
            and origin.path
            and files.address("files", access, path=origin.path),
            "why_unknown": not (data or origin.current) and reruns.why_unknown(job, origin),
        }
    return _render(request, reply, context)


@require_safe
def run_again(request: HttpRequest, name: str, job_id: int) -> HttpResponse:
    """Fills in a script's form from the job. It submits nothing."""
    access = script_form.script_access(request, name)
    job = own_job(request, access, job_id)
    runs = Run.objects.filter(cluster=job.cluster, job_id=job.lead_id, sweep__owner=request.user.pk)
    if run := next((one for one in runs if one.job_name == job.name), None):
        return redirect_page(request, run.get_absolute_url())  # its results must find it
    submission, reply = _asked(request, access, job)
    context = {"cluster": access.cluster, "job": job, "is_for_rerun": True}
    if reply.is_pending or reply.value is None:
        return _render(request, reply, context)
    try:
        typed = _typed(request, access, job, reply.value, submission)
    except ValueError as error:
        return _render(request, reply, context | {"why_unknown": str(error)})
    drafts.save(request, key := secrets.token_hex(8), typed)
    return redirect_page(request, f"{reverse('submit_script', args=[name])}?draft-key={key}")


def _typed(
    request: HttpRequest,
    access: Access,
    job: Job,
    origin: Origin,
    submission: ScriptSubmission | None,
) -> dict[str, str]:
    release, query = submissions.release_of(job.cluster), request.GET
    asked, notes = reruns.request(job, access, origin, submission, query.get("script") == "kept")
    if not form.survives_a_browser(asked.text):
        raise ValueError("Its script holds bytes that a browser would change. Submit it as a file.")
    if job.array_job_id:
        which, data = query.get("tasks", "task"), asked.text or origin.current
        asked = reruns.with_tasks(asked, job, which, Plan(asked, data, release).header)
        if which != "all" and (b"SLURM_ARRAY_TASK_COUNT" in data or b"SLURM_ARRAY_TASK_M" in data):
            notes.append("The script reads the array’s size or bounds, which are now different.")
    typed = form.typed_for(asked, access.identity.home, release)
    typed |= {"repeats": job.display_id, "notes": "\n".join(notes)}
    return script_form.with_flags(typed, query.get("flags", ""), release)
