import django_filters
from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse

from queues.freshness import freshness
from queues.models import Job
from queues.slurm.values import states
from queues.views.pages import page, render_page
from queues.visibility import owned_by, visible_clusters, visible_jobs


class JobFilter(django_filters.FilterSet):
    q = django_filters.CharFilter(method="search", max_length=200)
    cluster = django_filters.CharFilter("cluster__name")
    state = django_filters.CharFilter(method="in_state")

    def search(self, jobs: QuerySet[Job], _: str, text: str) -> QuerySet[Job]:
        return jobs.filter(
            Q(name__icontains=text) | Q(user__iexact=text) | Q(display_id__startswith=text)
        )

    def in_state(self, jobs: QuerySet[Job], _: str, state: str) -> QuerySet[Job]:
        named = {
            "running": states.HOLDING,
            "waiting": states.WAITING,
            "ended": states.ENDED | {Job.UNKNOWN},
        }
        return jobs.filter(state__in=named.get(state, [state.upper()]))


@page
def job_list(request: HttpRequest) -> HttpResponse:
    jobs = visible_jobs(request.user).select_related("cluster")
    everyone = request.GET.get("who") == "all"
    filters = JobFilter(request.GET, jobs if everyone else jobs.filter(owned_by(request.user)))
    context = {
        "everyone": everyone,
        "page": Paginator(filters.qs.order_by("-submitted_at", "-job_id"), 50).get_page(
            request.GET.get("page")
        ),
        "sources": [freshness(cluster, ["jobs"]) for cluster in visible_clusters(request.user)],
    }
    return render_page(request, "queues/jobs.html", context)
