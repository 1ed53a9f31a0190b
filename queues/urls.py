from django.urls import path

from queues.views import allocations, clusters, jobs, maps, partitions

urlpatterns = [
    path("", clusters.overview, name="overview"),
    path("jobs/", jobs.job_list, name="jobs"),
    path("clusters/<name>/", maps.occupancy_map, name="map"),
    path("clusters/<name>/refresh/", clusters.refresh, name="refresh"),
    path("clusters/<name>/partitions/", partitions.partition_list, name="partitions"),
    path("clusters/<name>/allocations/", allocations.allocations, name="allocations"),
]
