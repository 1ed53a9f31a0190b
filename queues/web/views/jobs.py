from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.views.decorators.http import require_safe

from queues.access import acting
from queues.access.identities import identity
from queues.access.visibility import owned_by, visible_clusters, visible_jobs
from queues.capacity import summaries
from queues.collector.freshness import freshness
from queues.jobs import listing, paging
from queues.jobs.columns import COLUMNS
from queues.jobs.forms import JobOptions
from queues.models import HistoryCoverage
from queues.scheduler.records import JOB_VERBS
from queues.web.jobs import export
from queues.web.views.pages import collected_page, forget, render_page


def _matching(request: HttpRequest, options: JobOptions) -> paging.Selection:
    jobs = visible_jobs(request.user)
    return options.select(jobs if options.is_of_everyone else jobs.filter(owned_by(request.user)))


@collected_page
def job_list(request: HttpRequest) -> HttpResponse:
    clusters = visible_clusters(request.user)
    options = JobOptions(request.GET, request.user)
    if options.shown_columns == options.usual_columns:
        forget(request, "columns")
    jobs, number = _matching(request, options), request.GET.get("page")
    among, array = visible_jobs(request.user), None
    if options.chosen("array"):
        found, rows = listing.unfolded(jobs, options.order, number)
        if len(families := {row.job.family for row in rows}) == 1:
            (array,) = listing.array_summaries(among, [*families]).values()
    else:
        found, rows = listing.folded(jobs, among, options.order, number)
    me = {
        cluster.pk: identity(request.user, cluster).user
        for cluster in clusters
        if not acting.why_denied(request.user, cluster)
    }
    only = next((one for one in clusters if one.name == options.chosen("cluster")), None)
    context = {
        "options": options,
        "columns": options.shown_columns,
        "all_columns": COLUMNS.values(),
        "sort": options.order.sort,
        "ended_sorted": paging.ENDED_SORTED,
        "page": found,
        "rows": rows,
        "array": array,
        "selectable": {
            row.job.pk
            for row in rows
            if row.job.user == me.get(row.job.cluster_id)
            and (row.tasks.is_queued if row.tasks else not row.job.left_queue_at)
        },
        "verbs": JOB_VERBS,
        "private": [
            (one, who) for one in clusters if "jobs" in (who := identity(request.user, one)).private
        ],
        "extents": [(one, HistoryCoverage.objects.filter(cluster=one).first()) for one in clusters],
        "queue": summaries.queue(jobs.queue),
        "cluster": only,
        "sources": [freshness(cluster, ["jobs"]) for cluster in ([only] if only else clusters)],
    }
    return render_page(request, "queues/jobs.html", context)


@require_safe
def job_csv(request: HttpRequest) -> HttpResponseBase:
    options = JobOptions(request.GET, request.user)
    if options.errors:
        return HttpResponseBadRequest(options.errors.as_text(), "text/plain; charset=utf-8")
    jobs = paging.every(_matching(request, options), options.order)
    return StreamingHttpResponse(
        export.chunks(jobs, options.shown_columns),
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": 'attachment; filename="jobs.csv"'},
    )
