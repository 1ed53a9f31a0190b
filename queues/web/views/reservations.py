"""These views list a cluster's reservations and show one reservation."""

from django.http import HttpRequest, HttpResponse

from queues.access.visibility import visible_reservations
from queues.capacity import totals
from queues.capacity.occupancy import Occupancy
from queues.collector.freshness import freshness
from queues.web.views.embedded import job_table
from queues.web.views.pages import access_to, collected_page, find_or_404, render_page


@collected_page
def reservation_list(request: HttpRequest, name: str) -> HttpResponse:
    access = access_to(request, name)
    context = {
        "cluster": access.cluster,
        "freshness": freshness(access.cluster, ["reservations"]),
        "are_private": "reservations" in access.identity.private,
        "rows": [(one, access.may_use(one)) for one in visible_reservations(access)],
    }
    return render_page(request, "queues/reservations.html", context)


@collected_page
def reservation_detail(request: HttpRequest, name: str, reservation_name: str) -> HttpResponse:
    access = access_to(request, name)
    reservation = find_or_404(visible_reservations(access), reservation_name)
    members = Occupancy.of(access).named(reservation.node_names)
    context = {
        "cluster": access.cluster,
        "freshness": freshness(access.cluster, ["reservations", "nodes", "jobs"]),
        "reservation": reservation,
        "may_use": access.may_use(reservation),
        "capacity": totals.capacity(members),
        "kinds": totals.by_hardware(members),
        **job_table(access, reservation=reservation.name),
    }
    return render_page(request, "queues/reservation.html", context)
