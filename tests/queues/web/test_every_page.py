"""What holds for all pages."""

import pytest
from django.urls import resolve

from queues import urls
from queues.scheduler.records import SwitchRecord
from tests.support.fake import now

HOSTILE = "\"'><script>alert(1)</script>"
OF_THE_CLUSTER = ("", "nodes/", "partitions/", "reservations/", "allocations/", "trends/")
LISTS = ["/", "/jobs/", *(f"/clusters/alpha/{path}" for path in OF_THE_CLUSTER)]
DETAILS = [
    f"/clusters/alpha/{path}/"
    for path in ("jobs/1", "jobs/9", "nodes/n1", "partitions/main", "reservations/r")
]
OTHERS = [
    "/search/?q=script",
    "/jobs/actions/?verb=cancel",
    "/clusters/alpha/change/drain/n1/",
    "/admin/",
    "/admin/outages/",
    "/admin/idle/",
    "/admin/stuck/",
    "/fit/?gpus=1",
    "/admin/today/",
    "/admin/capacity/",
    *(
        f"/clusters/alpha/{path}"
        for path in (
            *("?at=now", "?at=1h+ago", "?select=nodes", "accounts/ml/", "jobs/1/nodes/"),
            *("jobs/9/adjust/", "change/resume/?nodes=all", "maintenance/delete/?reservation=r"),
            "maintenance/?nodes=all&start=in+1h&duration=4h",
        )
    ),
]


@pytest.fixture
def _full(slurm, collect):
    slurm.operators.add("ines")
    slurm.add_node(
        "n1", gpus=2, model=HOSTILE, reason=HOSTILE, features=(HOSTILE,), flags=("DRAIN",)
    )
    slurm.all_switches = [SwitchRecord(name=HOSTILE, nodelist="n1")]
    for name in ("r", HOSTILE):
        slurm.add_reservation(name, "n1", flags=("MAINT",), users=(HOSTILE,))
    texts = dict.fromkeys(("name", "account", "qos", "dependency", "directory", "reason"), HOSTILE)
    slurm.add_job(job_id=1, on="n1", gpu_indices=[0], reservation="r", **texts)
    slurm.add_job(on="n1", gpu_indices=[1], user=HOSTILE, **texts)
    slurm.add_job(job_id=9, **texts)
    slurm.files[f"{HOSTILE}/slurm-1.out"] = HOSTILE
    collect()


def test_these_are_all_the_pages():
    routes = [*urls.urlpatterns[:-1], *urls.urlpatterns[-1].url_patterns]
    covered = {resolve(path.partition("?")[0]).url_name for path in (*LISTS, *DETAILS, *OTHERS)}
    tested_elsewhere = {"refresh", "job_csv", "answers", "budget", "change_job"}
    tested_elsewhere |= {"ask_slurm", "will_run", "signal_job", "files", "edit_file"}
    tested_elsewhere |= {"search_file", "first_error", "download", "image", "look_now"}
    tested_elsewhere |= {"wall", "account_csv", "select_nodes"}
    assert {route.name for route in routes} - covered == tested_elsewhere


@pytest.mark.usefixtures("_full")
@pytest.mark.parametrize(
    "path",
    [*LISTS, *DETAILS, *OTHERS, "/clusters/alpha/?group=switch&mode=cpu", "/clusters/alpha/wall/"],
)
def test_text_from_slurm_stays_text(visit, path):
    visit(path)
    assert b"<script>alert" not in visit(path).response.content


@pytest.mark.usefixtures("_full")
@pytest.mark.parametrize("path", [*LISTS, *DETAILS])
def test_an_outage_leaves_the_page_as_it_was_and_says_so(slurm, collect, visit, wait, path):
    headings = visit(path).all("h1, h2")
    slurm.go_down()
    wait(minutes=20)
    collect()
    page = visit(path)
    assert "alpha cannot be read. This is how it was 20 min ago" in page.text()
    assert page.all("h1, h2") == headings


@pytest.mark.parametrize("path", LISTS)
def test_a_cluster_that_was_never_read_does_not_look_empty(cluster, visit, path):
    assert "Reading alpha for the first time" in visit(path).text()


@pytest.mark.parametrize("path", LISTS)
def test_a_cluster_without_nodes_or_jobs_has_its_pages(collect, visit, path):
    collect()
    assert not visit(path).all(".notice")


@pytest.mark.usefixtures("_full")
@pytest.mark.parametrize("path", [*LISTS, *DETAILS])
def test_a_refresh_gets_only_the_live_part_and_asks_slurm_nothing(slurm, web, path):
    slurm.calls.clear()
    response = web.get(path, headers={"HX-Request": "true"})
    assert (response.status_code, b"<html" in response.content, slurm.calls) == (200, False, [])
    assert "HX-Request" in response["Vary"]


@pytest.mark.usefixtures("_full")
@pytest.mark.parametrize(
    "path", [*LISTS, *DETAILS, *OTHERS, "/benchmarks/", "/benchmarks/node-check/"]
)
def test_the_demo_is_labelled(settings, visit, path):
    assert not visit(path).all(".demo")
    vars(settings.CLUSTERS["alpha"])["simulated"] = True
    assert visit(path).text(".demo").startswith("Demo.")


@pytest.mark.parametrize(("zone", "hours"), [("Asia%2FTokyo", 9), ("Not/AZone", 0), ("../x", 0)])
def test_times_are_in_the_viewers_zone(slurm, collect, web, visit, zone, hours):
    slurm.add_job(submitted_at=now().replace(hour=3, minute=7))
    collect()
    web.cookies["zone"] = zone
    assert visit("/jobs/").column("Submitted")[0].endswith(f"{3 + hours:02}:07")


def test_a_cluster_that_left_the_configuration_is_not_shown(collect, settings, visit):
    collect()
    settings.CLUSTERS = {}
    assert "nothing at this address" in visit("/clusters/alpha/", status=404).text()


@pytest.mark.usefixtures("_full")
def test_the_top_bar_marks_one_link_at_most(visit):
    under = {
        "/": "Clusters",
        "/clusters/alpha/nodes/n1/": "Clusters",
        "/clusters/alpha/jobs/1/": "Jobs",
        "/jobs/?cluster=alpha": "Jobs",
        "/results/import/": "Benchmarks",
        "/admin/idle/": "Admin",
        "/profile/": "",
    }
    marked = ".top-bar [aria-current]"
    assert {path: ", ".join(visit(path).all(marked)) for path in under} == under
    assert not visit("/nowhere/", status=404).all(marked)
