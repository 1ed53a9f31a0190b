"""These views show the job list, as a page and as CSV."""

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.views.decorators.http import require_safe

from queues.access import acting
from queues.collector.freshness import freshness
from queues.jobs import listing
from queues.jobs.failures import ArrayFailures, Failure
from queues.jobs.job_list import ENDED_SORTED
from queues.scheduler.actions import JOB_VERBS
from queues.web import spreadsheets
from queues.web.jobs import causes, export
from queues.web.jobs.columns import COLUMNS
from queues.web.jobs.forms import JobFilterForm
from queues.web.views.failure_logs import poll_until_read, with_causes
from queues.web.views.pages import collected_page, drop_parameters, person, render_page


@require_safe
def job_list(request: HttpRequest) -> HttpResponse:
    return with_causes(request, _render)


@collected_page
def _render(request: HttpRequest, failures: list[Failure]) -> HttpResponse:
    form = JobFilterForm(request.GET, request.user)
    if form.shown_columns == form.default_columns:
        drop_parameters(request, "columns")
    jobs, typed = form.job_list(only_own=not form.is_of_everyone), request.GET.get("page", "")
    number = int(typed) if typed.isdecimal() and len(typed) < 10 else 1
    page, array = jobs.page(number, folded=not (jobs.filter.array or jobs.is_about_usage)), None
    rows = listing.rows(jobs, page)
    if jobs.filter.array and len(families := {row.job.family for row in rows}) == 1:
        (array,) = listing.array_summaries(jobs.visible, [*families]).values()
    acting_as = {
        access.cluster.pk: access.identity.user
        for access in jobs.accesses
        if not acting.why_denied(request.user, access.cluster)
    }
    clusters = (one.cluster for one in jobs.accesses if one.cluster.pk in acting_as)
    administered = {one.pk for one in clusters if acting.may_administer(person(request), one)}
    rows, found = causes.added(rows, acting_as)
    is_own_array = array and rows[0].job.user == acting_as.get(rows[0].job.cluster_id)
    by_cause = ArrayFailures.of(rows[0].job, array) if array and is_own_array else None
    failures += [*found, *(by_cause.failures if by_cause else ())]
    poll_until_read(request, failures)
    context = {
        "array_failures": by_cause,
        "options": form,
        "columns": form.shown_columns,
        "all_columns": COLUMNS.values(),
        "sort": form.chosen("sort"),
        "ended_sorted": ENDED_SORTED,
        "page": page,
        "rows": rows,
        "array": array,
        "selectable": {
            row.job.pk
            for row in rows
            if (
                row.job.user == acting_as.get(row.job.cluster_id)
                or row.job.cluster_id in administered
            )
            and (row.tasks.is_queued if row.tasks else not row.job.left_queue_at)
        },
        "verbs": JOB_VERBS,
        "private": [(a.cluster, a.identity) for a in form.accesses if "jobs" in a.identity.private],
        "queue": jobs.counts,
        "cluster": jobs.accesses[0].cluster if form.chosen("cluster") else None,
        "sources": [freshness(access.cluster, ["jobs"]) for access in jobs.accesses],
    }
    return render_page(request, "queues/jobs.html", context)


@require_safe
def job_csv(request: HttpRequest) -> HttpResponseBase:
    form = JobFilterForm(request.GET, request.user)
    if form.errors:
        return spreadsheets.bad_request(form)
    return StreamingHttpResponse(
        export.chunks(form.job_list(only_own=not form.is_of_everyone), form.shown_columns),
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": 'attachment; filename="jobs.csv"'},
    )
