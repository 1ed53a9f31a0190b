"""This view shows a script's form with its preview, and submits the script."""

import json
import secrets
from collections.abc import Mapping
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods
from django_htmx.http import replace_url

from launcher import tasks
from launcher.models import ScriptSubmission
from launcher.scripts import checks, forecast, form, options, reruns, submissions
from launcher.scripts.checks import Problem
from launcher.scripts.form import ScriptForm
from launcher.scripts.plan import MAX_BYTES, Plan, ScriptRequest
from launcher.views import drafts, script_list
from queues.access import audit
from queues.access.permissions import Access
from queues.collector.freshness import freshness
from queues.db.digests import digest
from queues.db.transactions import consistent_read
from queues.enqueue import enqueue
from queues.files import paths
from queues.files.questions import Inspect, Open
from queues.usage import advice
from queues.web.views import file_requests, files
from queues.web.views.pages import access_to, person, wants_fragment

_NOT_TYPED = ("key", "change", "upload", "upload_error")
_MOST_SHOWN = 64 << 10  # of a file's text


def script_access(request: HttpRequest, name: str) -> Access:
    access = access_to(request, name)
    if why := submissions.why_denied(person(request), access.cluster):
        raise PermissionDenied(why)
    return access


def submit(
    request: HttpRequest, access: Access, asked: ScriptRequest, key: str, draft_key: str = ""
) -> tuple[ScriptSubmission, bool]:
    """Returns the submission and whether it is new. Raises `submissions.TooMany`."""
    cluster, me = access.cluster, person(request)
    made, is_new = submissions.create(me, cluster, asked, key, digest_of(access, asked), draft_key)
    if is_new:
        audit.note(me, "ask to submit", made, cluster=cluster, request=request)
        enqueue(tasks.send_scripts, me.pk, cluster.pk, near=cluster.name)
    return made, is_new


def digest_of(access: Access, asked: ScriptRequest) -> int:
    return digest((access.cluster.pk, vars(asked) | {"changes": sorted(asked.changes.items())}))


@require_http_methods(["GET", "POST"])
def script_form(request: HttpRequest, name: str) -> HttpResponse:
    """What is typed is kept as a draft, so that Back, reload and a refusal all show it again."""
    access = script_access(request, name)
    home, release = access.identity.home, submissions.release_of(access.cluster)
    key = drafts.key_of(request.POST or request.GET)
    typed = _posted(request, release) if request.method == "POST" else _linked(request, access, key)
    if typed is None:
        return script_list.choose(request, access)
    script = ScriptForm(typed, home, release)
    if request.method == "POST":
        address = drafts.save(request, key, typed)
        if not wants_fragment(request):
            is_asked = drafts.action_of(request) == "submit" and script.asked and not script.errors
            return _submit(request, access, script, key) if is_asked else redirect(address)
    context = _context(request, access, script) | {"draft_key": key}
    if not wants_fragment(request):
        context["earlier"] = _last_of_draft(request, key)
        return render(request, "launcher/scripts/form.html", context)
    response = render(request, "launcher/scripts/form.html#refreshed", context)
    return replace_url(response, address) if request.method == "POST" else response


def _posted(request: HttpRequest, release: str) -> dict[str, str]:
    typed = {name: text for name, text in request.POST.dict().items() if name not in _NOT_TYPED}
    if upload := request.FILES.get("upload"):
        try:
            data = form.script_bytes(upload.read(MAX_BYTES + 1).decode())
            if not form.survives_a_browser(data) or (upload.size or 0) > MAX_BYTES:
                raise ValueError
            typed |= {"script": data.decode(), "name": upload.name or ""}
        except ValueError:
            typed["upload_error"] = (
                f"{upload.name} must be text in UTF-8, of up to 1 MiB, with no carriage return "
                "within a line. Put it on the cluster instead, and give its path."
            )
    try:
        change = json.loads(request.POST.get("change", "{}"))
        return form.with_changes(typed, {k: v and str(v) for k, v in change.items()}, release)
    except (ValueError, AttributeError):
        return typed


def _linked(request: HttpRequest, access: Access, key: str) -> dict[str, str] | None:
    """Returns what the address asks for, or None if it names no script yet."""
    query, release = request.GET, submissions.release_of(access.cluster)
    if typed := drafts.load(request, key):
        return typed
    if (pk := file_requests.whole_number(request, "again")) is not None:
        own = ScriptSubmission.objects.filter(owner_id=request.user.pk, cluster=access.cluster)
        asked = submissions.request_of(get_object_or_404(own, pk=pk))
        typed = form.typed_for(reruns.without_timing(asked), access.identity.home, release)
    elif query.get("path", "").strip() or "paste" in query:
        path, folder = (
            paths.short(query.get(n, ""), access.identity.home) for n in ("path", "folder")
        )
        typed = {"folder": folder, "arguments": query.get("arguments", "")}
        typed |= {"script": "", "name": ""} if "paste" in query else {"path": path}
    else:
        return None
    return with_flags(typed, query.get("flags", ""), release)


def with_flags(typed: Mapping[str, str], flags: str, release: str) -> dict[str, str]:
    """Puts flags into their fields. Those that cannot be read stay as they are, with the reason."""
    try:
        return form.with_changes(typed, options.of_flags(flags, release), release)
    except ValueError:
        return {**typed, "flags": flags}


def _submit(request: HttpRequest, access: Access, script: ScriptForm, key: str) -> HttpResponse:
    """The worker checks the script once more, and a refusal leads back to the form."""
    once = (
        f"form {request.POST.get('key') or secrets.token_hex(8)} {digest_of(access, script.asked)}"
    )
    try:
        made, _ = submit(request, access, script.asked, once.replace("\0", "")[:200], key)
    except submissions.TooMany as error:
        context = _context(request, access, script) | {"draft_key": key, "too_many": str(error)}
        return render(request, "launcher/scripts/form.html", context, status=429)
    return redirect(made)


def _last_of_draft(request: HttpRequest, key: str) -> ScriptSubmission | None:
    return ScriptSubmission.objects.filter(owner_id=request.user.pk, draft_key=key).last()


def _context(request: HttpRequest, access: Access, script: ScriptForm) -> dict[str, Any]:
    asked, cluster = script.asked, access.cluster
    plan, problems, is_pending = _plan(request, access, script)
    fields = list(script.fields(plan))
    context = {
        "cluster": cluster,
        "form": script,
        "typed": script.typed,
        "fields": fields,
        "errors": script.labelled_errors(),
        "unix_user": access.identity.user,
        "has_new_fields": not script.shows(fields),
        "key": secrets.token_hex(8),
        "plan": plan,
        "is_pending": is_pending,
        "problems": [(one, bool(one.fix and one.fix in asked.fixes)) for one in problems],
        "is_stopped": script.errors or any(not plan or one.stops(plan) for one in problems),
        "folder": paths.short(asked.folder, access.identity.home),
        "choices": {
            "partition": [one.name for one in access.open_partitions],
            "account": list(dict.fromkeys(one.account for one in access.associations)),
            "qos": sorted({name for one in access.associations for name in one.qos}),
        },
        "freshness": freshness(cluster),
    }
    if plan and asked.path and cluster.settings.files and b"\0" not in plan.data:
        context["text"] = plan.data[:_MOST_SHOWN].decode(errors="replace")
        context["edit_url"] = files.address("edit_file", access, path=asked.path)
    return context | (_forecast(access, plan) if plan and not script.errors else {})


def _plan(
    request: HttpRequest, access: Access, script: ScriptForm
) -> tuple[Plan | None, list[Problem], bool]:
    """Also returns the problems, and whether a worker has yet to answer."""
    asked, cluster = script.asked, access.cluster
    data, is_whole, is_pending = asked.text, True, False
    if not (asked.path or data.strip()):
        return None, [], False
    if asked.path:
        file_requests.note_reading(request, cluster, "open", asked.path)
        reply = file_requests.ask_and_wait(request, cluster, Open(asked.path, size_bytes=MAX_BYTES))
        opened, is_pending = reply.value, reply.is_pending
        if not (opened and opened.chunk):
            why = checks.why_no_script(opened, asked.path) if opened else reply.error
            return None, [] if is_pending else [Problem(why)], is_pending
        data, is_whole = opened.chunk.data, opened.chunk.end == opened.chunk.size_bytes
    plan = Plan(asked, data, script.release, is_whole)
    problems = list(checks.of_script(plan, submissions.slurm_name(cluster)))
    named = checks.paths_of(plan, access.identity.user)
    found = file_requests.ask_and_wait(request, cluster, Inspect([path for _, path in named]))
    problems += checks.of_paths(plan, named, found.value) if found.value else ()
    return plan, problems, is_pending or found.is_pending


def _forecast(access: Access, plan: Plan) -> dict[str, Any]:
    try:
        asked = plan.request
    except ValueError as error:
        return {"why_unjudged": str(error)}
    with consistent_read():
        access.cluster.refresh_from_db()
        found = forecast.of(
            Access(access.cluster, access.identity), asked, plan.options, plan.release
        )
        script = f"{' '.join(plan.flags)}\n{plan.data.decode(errors='replace')}"
        less = found.option and advice.for_candidate(
            found.option.candidate, found.option.answer, plan.job_name, plan.directory, script
        )
    leads = {
        "It fits now with": found.fits_now_with,
        "It would start later with": found.starts_with,
    }
    offers = [
        (lead, [(one.text, json.dumps(one.options)) for one in changes])
        for lead, changes in leads.items()
        if changes
    ]
    context = {"option": found.option, "offers": offers, "is_judged": True}
    return context | ({"advice": less, "advised": json.dumps(less.options)} if less else {})
