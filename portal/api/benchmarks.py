"""These operations read templates, sweeps, runs and their results."""

from functools import partial

from django.conf import settings
from django.http import Http404, HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Query, Router
from typing_extensions import TypedDict

from launcher import catalog, schema, visibility
from launcher.models import Run, RunOutput, Sweep
from launcher.results import rows
from launcher.results.table import Table
from launcher.running import tracking
from launcher.verdicts.verdict import Verdicts
from portal.api.validation import Id, Page, Paging, paginate, read_only, responses
from queues.access.visibility import accesses, attach_usage
from queues.schema.fields import Json
from queues.web.views.pages import person

router = Router(tags=["Benchmarks"])


class Log(TypedDict):
    text: str


def describe_sweep(request: HttpRequest, sweep: Sweep) -> Json:
    url = request.build_absolute_uri(sweep.get_absolute_url())
    return schema.sweep(sweep, url, with_texts=visibility.may_read_texts(person(request), sweep))


def describe_run(request: HttpRequest, run: Run) -> Json:
    me = person(request)
    is_known = run.started_at and run.cluster and run.cluster.name in settings.CLUSTERS
    if job := tracking.job_of(run) if is_known else None:
        attach_usage(accesses(me), [job])
    with_texts = visibility.may_read_texts(me, run.sweep)
    return schema.run(run, job.visible_usage if job else None, with_texts=with_texts)


def find_sweep(request: HttpRequest, sweep_id: int) -> Sweep:
    return get_object_or_404(visibility.visible_sweeps(person(request)), pk=sweep_id)


def find_run(request: HttpRequest, run_id: int) -> Run:
    return get_object_or_404(visibility.visible_runs(person(request)), pk=run_id)


@router.get("/templates", response=responses(Page[schema.Template]))
@read_only()
def list_templates(request: HttpRequest, paging: Query[Paging]) -> Json:
    return paginate(request, paging, list(catalog.templates().values()), schema.template)


@router.get("/templates/{name}", response=responses(schema.Template))
@read_only()
def get_template(request: HttpRequest, name: str) -> Json:
    if template := catalog.templates().get(name):
        return schema.template(template)
    raise Http404


@router.get("/sweeps", response=responses(Page[schema.Sweep]))
@read_only("mine", "template")
def list_sweeps(
    request: HttpRequest, paging: Query[Paging], mine: bool = False, template: str = ""
) -> Json:
    """The newest sweep comes first."""
    sweeps = (visibility.own_sweeps if mine else visibility.visible_sweeps)(person(request))
    if template:
        sweeps = sweeps.filter(template_name__iexact=template.replace("\0", " "))
    return paginate(
        request, paging, sweeps.select_related("owner"), partial(describe_sweep, request)
    )


@router.get("/sweeps/{int:sweep_id}", response=responses(schema.Sweep))
@read_only()
def get_sweep(request: HttpRequest, sweep_id: Id) -> Json:
    return describe_sweep(request, find_sweep(request, sweep_id))


@router.get("/sweeps/{int:sweep_id}/results", response=responses(Page[schema.Result]))
@read_only()
def list_results(request: HttpRequest, sweep_id: Id, paging: Query[Paging]) -> Json:
    """Each point has one result for each kind of hardware, which covers its repeats."""
    sweep = find_sweep(request, sweep_id)
    points = rows.of([sweep], sweep.runs.all())
    table = Table([sweep], points)
    verdicts = Verdicts(person(request), table)
    return paginate(
        request, paging, points, lambda row: schema.result(row, table.label(row), verdicts)
    )


@router.get("/runs", response=responses(Page[schema.Run]))
@read_only("sweep", "state")
def list_runs(
    request: HttpRequest,
    paging: Query[Paging],
    sweep: Id | None = None,
    state: Run.State | None = None,
) -> Json:
    """Every attempt is listed, and the oldest comes first."""
    runs = visibility.visible_runs(person(request)).prefetch_related("sweep", "cluster")
    runs = runs if sweep is None else runs.filter(sweep=sweep)
    runs = runs if state is None else runs.filter(state=state)
    return paginate(request, paging, runs, partial(describe_run, request))


@router.get("/runs/{int:run_id}", response=responses(schema.Run))
@read_only()
def get_run(request: HttpRequest, run_id: Id) -> Json:
    return describe_run(request, find_run(request, run_id))


@router.get("/runs/{int:run_id}/log", response=responses(Log))
@read_only()
def get_log(request: HttpRequest, run_id: Id) -> Json:
    """Returns as much of the log as is stored. Once the run has ended that is all, up to 1 MiB."""
    run = find_run(request, run_id)
    if not visibility.may_read_texts(person(request), run.sweep):
        raise Http404
    return {"text": (RunOutput.objects.filter(run=run).first() or RunOutput()).log}
