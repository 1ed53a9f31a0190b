from django.http import HttpRequest, HttpResponse

from queues.collector.freshness import freshness
from queues.web.charts import shares
from queues.web.charts.trends import PERIODS, Trends
from queues.web.views.pages import access_to, collected_page, render_page


@collected_page
def trends(request: HttpRequest, name: str) -> HttpResponse:
    access = access_to(request, name)
    cluster = access.cluster
    chosen = request.GET.get("period", "").strip().lower()
    unknown = chosen if chosen not in PERIODS else ""
    if chosen not in PERIODS:
        # A day of charts is mostly gap until a few hours have been collected.
        chosen = (
            "day" if cluster.samples.filter(span_s=PERIODS["day"].span_s).count() > 6 else "hour"
        )
    found, splits = Trends(cluster, PERIODS[chosen]), shares.offered(access)
    by = request.GET.get("by", "").strip().lower()
    by = by if by in splits and chosen in shares.DAYS else ""
    context = {
        "cluster": cluster,
        "freshness": freshness(cluster),
        "periods": PERIODS,
        "chosen": chosen,
        "unknown": unknown,
        "charts": found.charts(access.identity.private),
        "splits": splits if chosen in shares.DAYS else {},
        "by": by,
        "shares": shares.charts(access, by, chosen) if by else [],
        "trends": found,
        "collected": found.collected,
        "is_private": sorted(access.identity.private & {"jobs", "nodes"}),
    }
    return render_page(request, "queues/trends.html", context)
