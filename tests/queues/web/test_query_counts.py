from dataclasses import replace

from django.db import connection
from django.test.utils import CaptureQueriesContext

from queues.collector import cycle
from queues.models import Job
from tests.scale.cluster import Generated
from tests.support.fake import now

PAGES = (
    *("/", "/jobs/?who=all", "/jobs/?who=all&sort=-gpus&q=train", "/search/?q=train"),
    *("/fit/?gpus=8&partition=h100", "/admin/", "/admin/?period=365d", "/admin/outages/"),
    *(f"/clusters/{{name}}/{path}" for path in ("", "nodes/", "nodes/n00001/", "partitions/")),
    *(f"/clusters/{{name}}/{path}" for path in ("allocations/", "jobs/{running}/")),
)
# Only a page that shows an array, or whose order puts one first, has to look it up.
_OPTIONAL = 3


def test_a_larger_cluster_takes_no_more_queries(add_cluster, web, settings):
    def counts(name, nodes):
        backend = Generated(nodes, now())
        cluster = add_cluster(name, backend)
        settings.CLUSTERS = {name: settings.CLUSTERS[name]}
        backend.about = replace(backend.about, login_user="u0000")
        cycle.collect(cluster)
        running = cluster.jobs.filter(Job.HOLDING, node_count=1).first().job_id
        found = {}
        for page in PAGES:
            path = page.format(name=name, running=running)
            web.get(path)
            with CaptureQueriesContext(connection) as queries:
                assert web.get(path).status_code == 200
            found[page] = len(queries)
        return found

    small, large = counts("small", 20), counts("large", 220)
    assert {
        page: (small[page], n) for page, n in large.items() if n > small[page] + _OPTIONAL
    } == {}
