"""Templates, sweeps, runs and their results."""

from functools import partial

from django.http import Http404, HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Query, Router

from launcher import catalog, schema, visibility
from launcher.models import Run, Sweep, Transcript
from launcher.results import rows
from launcher.results.comparison import Comparison
from launcher.results.table import Table
from portal.api.asking import Id, Paging, answers, paged, reading
from portal.api.shapes import benchmarks as shapes
from portal.api.shapes.common import Page
from queues.schema import Json
from queues.web.views.pages import person

router = Router(tags=["Benchmarks"])


def describe_sweep(request: HttpRequest, sweep: Sweep) -> Json:
    about = schema.sweep(sweep, with_texts=visibility.may_read_texts(person(request), sweep))
    return about | {"url": request.build_absolute_uri(sweep.get_absolute_url())}


def describe_run(request: HttpRequest, run: Run) -> Json:
    return schema.run(run, with_texts=visibility.may_read_texts(person(request), run.sweep))


def find_sweep(request: HttpRequest, sweep_id: int) -> Sweep:
    return get_object_or_404(visibility.visible_sweeps(person(request)), pk=sweep_id)


def find_run(request: HttpRequest, run_id: int) -> Run:
    return get_object_or_404(visibility.visible_runs(person(request)), pk=run_id)


@router.get("/templates", response=answers(Page[shapes.Template]))
@reading()
def list_templates(request: HttpRequest, paging: Query[Paging]) -> Json:
    return paged(request, paging, list(catalog.templates().values()), schema.template)


@router.get("/templates/{name}", response=answers(shapes.Template))
@reading()
def get_template(request: HttpRequest, name: str) -> Json:
    if template := catalog.templates().get(name):
        return schema.template(template)
    raise Http404


@router.get("/sweeps", response=answers(Page[shapes.Sweep]))
@reading("mine", "template")
def list_sweeps(
    request: HttpRequest, paging: Query[Paging], mine: bool = False, template: str = ""
) -> Json:
    """The newest first."""
    sweeps = (visibility.own_sweeps if mine else visibility.visible_sweeps)(person(request))
    if template:
        sweeps = sweeps.filter(template_name__iexact=template.replace("\0", " "))
    return paged(request, paging, sweeps.select_related("owner"), partial(describe_sweep, request))


@router.get("/sweeps/{int:sweep_id}", response=answers(shapes.Sweep))
@reading()
def get_sweep(request: HttpRequest, sweep_id: Id) -> Json:
    return describe_sweep(request, find_sweep(request, sweep_id))


@router.get("/sweeps/{int:sweep_id}/results", response=answers(Page[shapes.Result]))
@reading()
def list_results(request: HttpRequest, sweep_id: Id, paging: Query[Paging]) -> Json:
    """One for each point, over its repeats on one kind of hardware."""
    sweep = find_sweep(request, sweep_id)
    points = rows.of([sweep], sweep.runs.all())
    table, comparison = Table([sweep], points), Comparison(person(request), points)
    return paged(
        request, paging, points, lambda row: schema.result(row, table.label(row), comparison)
    )


@router.get("/runs", response=answers(Page[shapes.Run]))
@reading("sweep", "state")
def list_runs(
    request: HttpRequest,
    paging: Query[Paging],
    sweep: Id | None = None,
    state: Run.State | None = None,
) -> Json:
    """Every attempt, the oldest first."""
    runs = visibility.visible_runs(person(request)).prefetch_related("sweep", "cluster")
    runs = runs if sweep is None else runs.filter(sweep=sweep)
    runs = runs if state is None else runs.filter(state=state)
    return paged(request, paging, runs, partial(describe_run, request))


@router.get("/runs/{int:run_id}", response=answers(shapes.Run))
@reading()
def get_run(request: HttpRequest, run_id: Id) -> Json:
    return describe_run(request, find_run(request, run_id))


@router.get("/runs/{int:run_id}/log", response=answers(shapes.Log))
@reading()
def get_log(request: HttpRequest, run_id: Id) -> Json:
    """What has been kept of it. It is whole once the run has ended, up to 1 MiB."""
    run = find_run(request, run_id)
    if not visibility.may_read_texts(person(request), run.sweep):
        raise Http404
    return {"text": (Transcript.objects.filter(run=run).first() or Transcript()).log}
