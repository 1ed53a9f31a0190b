from django.urls import include, path

from queues.web.views import (
    actions,
    allocations,
    clusters,
    downloads,
    editing,
    files,
    fit,
    job,
    job_changes,
    jobs,
    maps,
    nodes,
    partitions,
    reservations,
    search,
    trends,
    will_run,
)

_of_a_cluster = [
    path("", maps.occupancy_map, name="map"),
    path("refresh/", clusters.refresh, name="refresh"),
    path("jobs/<int:job_id>/", job.job_detail, name="job"),
    path("jobs/<int:job_id>/change/", job_changes.change_job, name="change_job"),
    path("jobs/<int:job_id>/signal/", job_changes.signal_job, name="signal_job"),
    path("test-only/", will_run.ask_about_header, name="ask_slurm"),
    path("files/", files.browse, name="files"),
    path("files/search/", files.search, name="search_file"),
    path("files/first-error/", files.first_error, name="first_error"),
    path("files/download/", downloads.download, name="download"),
    path("files/image/", downloads.download, {"as_image": True}, name="image"),
    path("files/edit/", editing.edit, name="edit_file"),
    path("nodes/", nodes.node_list, name="nodes"),
    path("nodes/<path:node_name>/", nodes.node_detail, name="node"),
    path("partitions/", partitions.partition_list, name="partitions"),
    path("partitions/<path:partition_name>/", partitions.partition_detail, name="partition"),
    path("reservations/", reservations.reservation_list, name="reservations"),
    path(
        "reservations/<path:reservation_name>/", reservations.reservation_detail, name="reservation"
    ),
    path("allocations/", allocations.allocations, name="allocations"),
    path("budgets/<path:key>/", allocations.budget_detail, name="budget"),
    path("change/<verb>/<path:node_name>/", actions.change_node, name="change_node"),
    path("trends/", trends.trends, name="trends"),
]
urlpatterns = [
    path("", clusters.overview, name="overview"),
    path("search/", search.results, name="search"),
    path("fit/", fit.where_it_fits, name="fit"),
    path("test-only/<int:pk>/", will_run.answer, name="will_run"),
    path("jobs/", jobs.job_list, name="jobs"),
    path("jobs.csv", jobs.job_csv, name="job_csv"),
    path("jobs/actions/", actions.confirm, name="confirm"),
    path("jobs/actions/<uuid:batch>/", actions.action_results, name="answers"),
    path("clusters/<name>/", include(_of_a_cluster)),
]
