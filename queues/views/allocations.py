from django.http import HttpRequest, HttpResponse

from queues import limits
from queues.freshness import freshness
from queues.views.pages import access_to, page, render_page


@page
def allocations(request: HttpRequest, name: str) -> HttpResponse:
    access = access_to(request, name)
    cluster = access.cluster
    accounts = sorted(
        cluster.associations.filter(user=""), key=lambda one: (*one.ancestors, one.account)
    )
    context = {
        "cluster": cluster,
        "freshness": freshness(cluster, ["allocations"]),
        "me": access.identity.user,
        "mine": limits.mine(access),
        "accounts": [(account, limits.of_association(account)) for account in accounts],
        "all_qos": [(qos, list(limits.of_qos(qos))) for qos in cluster.qos.all()],
    }
    return render_page(request, "queues/allocations.html", context)
