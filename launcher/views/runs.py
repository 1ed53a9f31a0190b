from django.db.models import Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_GET, require_POST
from django_htmx.http import HttpResponseClientRedirect

from launcher import tasks, visibility
from launcher.core import inputs
from launcher.models import Run, RunOutput
from launcher.results import columns, plots, rows, system
from launcher.results.table import Table
from launcher.running import retries, sweeps, tracking
from launcher.verdicts.verdict import Verdicts
from launcher.views.sweeps import settings_context
from queues import text_files
from queues.access import audit
from queues.access.visibility import accesses, attach_usage, visible_clusters, visible_jobs
from queues.collector.freshness import freshness
from queues.enqueue import enqueue
from queues.web.jobs import efficiency
from queues.web.views.pages import person, render_page, wants_fragment

SHOWN_CHARACTERS = 100_000


def _run(request: HttpRequest, pk: int) -> Run:
    runs = visibility.visible_runs(person(request)).select_related("sweep__owner", "cluster")
    return get_object_or_404(runs, pk=pk)


@require_GET
def run_detail(request: HttpRequest, pk: int) -> HttpResponse:
    run = _run(request, pk)
    sweep, about = run.sweep, settings_context(request, run.sweep)
    if about["is_mine"] and sweep.is_single and run.state == Run.State.REFUSED and run.attempt == 1:
        form = reverse("new_sweep", args=[sweep.template_name], query={"again": sweep.pk})
        return HttpResponseClientRedirect(form) if wants_fragment(request) else redirect(form)
    if about["is_mine"] and run.is_open:
        run.change(watched_at=timezone.now())
    output = RunOutput.objects.filter(run=run).first() or RunOutput()
    cluster = visible_clusters(request.user).filter(pk=run.cluster_id or 0).first()
    job = tracking.job_of(run) if cluster else None
    if job:
        attach_usage(accesses(request.user), [job])
    point = sweep.runs.filter(point=run.point)
    own = [row for row in rows.of([sweep], point) if run in row.valid]
    verdicts = Verdicts(person(request), Table([sweep], own))
    comparison = verdicts.comparison
    log = text_files.without_escapes(output.log)
    context = {
        **about,
        "run": run,
        "output": output,
        "log": log[-SHOWN_CHARACTERS:],
        "log_is_cut": len(log) > SHOWN_CHARACTERS,
        "plots": list(plots.of_curves([("", output)])),
        "settings": _settings(run, with_texts=about["may_read_texts"]),
        "shape": columns.shape(run.values),
        "siblings": list(point.order_by("repeat", "attempt")[:200]),
        "verdict": next(iter(verdicts.by_row.values()), None),
        "repeats": len(own[0].valid) if own else 0,
        "versions": system.versions(run),
        "change": next(iter(comparison.changes.values()), None),
        "why_no_baseline": next(map(comparison.why_not, own), ""),
        "cluster": cluster,
        "job": job if job and visible_jobs(request.user).filter(pk=job.pk).exists() else None,
        "efficiencies": efficiency.of(job) if job and job.visible_usage else [],
        "freshness": freshness(cluster) if cluster else None,
    }
    is_final = not run.is_open and bool(sweep.finished_at or not sweep.is_single)
    return render_page(request, "launcher/run.html", context, is_final=is_final)


def _settings(run: Run, *, with_texts: bool) -> list[tuple[str, str]]:
    spec, values = run.sweep.template.spec, run.parameters
    values = {**run.sweep.fixed_variables, **values} if with_texts else values
    found = run.traits.keys() - {"gpu_model"} if run.sweep.is_import else ()
    shown = columns.named(spec, {*spec.parameters, *found} - {"log_file"})
    written = ((column.label, column.write(values.get(column.key))) for column in shown)
    variables = ((k[1:], v) for k, v in values.items() if k.startswith(inputs.VARIABLE))
    return [(label, text) for label, text in (*written, *variables) if text]


@require_GET
def run_log(request: HttpRequest, pk: int) -> HttpResponse:
    run = _run(request, pk)
    if not visibility.may_read_texts(person(request), run.sweep):
        raise Http404
    log = get_object_or_404(RunOutput, run=run).log
    return HttpResponse(text_files.without_escapes(log), "text/plain; charset=utf-8")


@require_POST
def change_run(request: HttpRequest, pk: int) -> HttpResponse:
    run, action = _run(request, pk), request.POST.get("action")
    if run.sweep.owner_id != request.user.pk or action not in ("cancel", "retry"):
        raise Http404
    if action == "cancel":
        sweeps.cancel_runs(Run.objects.filter(pk=pk))
        enqueue(tasks.advance_run, pk, near=run.cluster.name if run.cluster else None)
    else:
        retries.rerun(run.sweep, Q(pk=pk))
        run = run.sweep.runs.get(point=run.point, repeat=run.repeat, is_latest=True)
    audit.note(request.user, f"ask to {action}", run, cluster=run.cluster, request=request)
    enqueue(tasks.dispatch_sweep, run.sweep_id)
    return redirect(run)
