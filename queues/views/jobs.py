from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.views.decorators.http import require_safe

from queues.freshness import freshness
from queues.jobs import export, listing
from queues.jobs.columns import COLUMNS
from queues.jobs.options import JobOptions
from queues.models import Coverage, Job
from queues.slurm.records import Verb
from queues.views.pages import forget, page, render_page
from queues.visibility import identity, owned_by, visible_clusters, visible_jobs


def _matching(request: HttpRequest, options: JobOptions) -> QuerySet[Job]:
    jobs = visible_jobs(request.user)
    return options.narrow(jobs if options.is_of_everyone else jobs.filter(owned_by(request.user)))


@page
def job_list(request: HttpRequest) -> HttpResponse:
    clusters = visible_clusters(request.user)
    options = JobOptions(request.GET, clusters)
    if options.shown_columns == options.usual_columns:
        forget(request, "columns")
    jobs, sort, number = (
        _matching(request, options),
        options.chosen("sort"),
        request.GET.get("page"),
    )
    if options.chosen("array"):
        found, rows = listing.unfolded(jobs, sort, number)
    else:
        found, rows = listing.folded(jobs, visible_jobs(request.user), sort, number)
    me = {cluster.pk: identity(request.user, cluster).user for cluster in clusters}
    context = {
        "options": options,
        "columns": options.shown_columns,
        "all_columns": COLUMNS.values(),
        "sort": sort,
        "page": found,
        "rows": rows,
        "selectable": {
            row.job.pk
            for row in rows
            if row.job.user == me[row.job.cluster_id]
            and (row.tasks.is_queued if row.tasks else not row.job.left_queue_at)
        },
        "verbs": list(Verb),
        "extents": [(one, Coverage.objects.filter(cluster=one).first()) for one in clusters],
        "sources": [freshness(cluster, ["jobs"]) for cluster in clusters],
    }
    return render_page(request, "queues/jobs.html", context)


@require_safe
def job_csv(request: HttpRequest) -> HttpResponseBase:
    options = JobOptions(request.GET, visible_clusters(request.user))
    if options.errors:
        return HttpResponseBadRequest(options.errors.as_text(), "text/plain; charset=utf-8")
    jobs = listing.in_order(_matching(request, options), options.chosen("sort"))
    return StreamingHttpResponse(
        export.chunks(jobs.iterator(2000), options.shown_columns),
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": 'attachment; filename="jobs.csv"'},
    )
