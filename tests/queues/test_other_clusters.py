"""Clusters that lack GPUs, count less than is usual, keep things private or lie far away."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from portal.config import time_zone
from portal.doctor import clusters as doctor
from queues.backends.slurm.text import config
from queues.backends.slurm.text.backend import TextBackend
from queues.backends.slurm.values import gpus
from queues.collector import cycle
from queues.scheduler.backend import Denied
from queues.scheduler.sbatch import times
from queues.scheduler.settings import SchedulingRecord
from queues.scheduler.transports import Reply
from tests.support.api import Api
from tests.support.slurmrestd import Replies, backend_on

TABS = ("", "nodes/", "partitions/", "partitions/main/", "allocations/", "trends/", "jobs/1/")
PAGES = [
    *("/", "/jobs/?who=all", "/fit/", "/fit/?cpus=2", "/admin/", "/admin/?period=1d"),
    *("/admin/outages/", *(f"/clusters/alpha/{tab}" for tab in TABS)),
]
NODE, FORM = "/clusters/alpha/nodes/n1/", "/benchmarks/node-check/"


def findings(cluster, personal=True):
    found = doctor.check(cluster.settings, personal=personal, interactive=False)
    return "\n".join(f"{one.level} {one.text}" for one in found)


def hide(slurm, *kinds):
    slurm.about = replace(slurm.about, private_data=kinds)
    denied = {"nodes": ["nodes"], "partitions": ["nodes", "partitions", "switches"]}
    for read in (one for kind in kinds for one in denied.get(kind, ())):
        slurm.failures[read] = Denied("Access/permission denied")


def only_counts(slurm, busy):
    slurm.all_nodes["n1"] = replace(
        slurm.all_nodes["n1"], gpus=gpus.devices("gpu:4", f"gpu:{busy}")
    )


def test_without_gpus_nothing_speaks_of_them(slurm, collect, visit, command):
    slurm.add_node("n1")
    slurm.add_node("n2", state="DOWN", reason="fan")
    slurm.add_job(job_id=1, on="n1")
    slurm.add_event("n1", 48, 47, type="cluster", state="", tres="cpu=16")
    collect()
    assert [path for path in (*PAGES, NODE, FORM) if "GPU" in shown(visit(path))] == []
    assert "GPU" not in command("show", "nodes") + command("show", "jobs")
    assert visit(f"{FORM}?gpus_per_node=2").attributes("[name=gpus_per_node]", "value") == ["2"]


def shown(page):
    """Less the menu of all the columns that a list could have."""
    for menu in page.html.select("#filters details"):
        menu.decompose()
    return page.text()


def test_memory_that_slurm_does_not_count_is_not_shown_as_free(
    slurm, collect, visit, command, owner
):
    slurm.about = replace(slurm.about, scheduling=SchedulingRecord(counts_memory=False))
    slurm.add_node("n1", gpus=2)
    slurm.add_job(job_id=1, on="n1", gpu_indices=[0], memory_mib=0)
    slurm.change_job(1, memory_mib=None)
    collect()
    for path in (*PAGES, NODE, "/clusters/alpha/?mode=memory"):
        text = visit(path).text()
        assert not [one for one in (" 0 MiB", "of 256 GiB", "GiB free", "GiB held") if one in text]
    assert "GiB" not in visit("/clusters/alpha/").text("#node-n1")
    for tab in ("trends", "allocations"):
        assert "Memory" not in visit(f"/clusters/alpha/{tab}/").text()
    assert "MEMORY USED" not in command("show", "nodes")
    assert "nodeglass_memory_bytes{" not in Api(owner, "metrics").client.get("/metrics").text


@pytest.mark.parametrize(
    ("busy", "expected"),
    [(2, [None, None, 1, 1]), (3, [0, None, 1, 1]), (1, [None, None, 1, None])],
)
def test_where_a_node_only_counts_its_gpus_jobs_say_which_they_hold(
    slurm, collect, show, busy, expected
):
    """Here 0 stands for a holder that is not known."""
    slurm.add_node("n1", gpus=4, model=None)
    slurm.add_job(job_id=1, on="n1", gpu_indices=[2, 3])
    only_counts(slurm, busy)
    collect()
    cells = show("nodes")[0]["gpus"]
    assert [
        one["job_id"] or 0 if one["status"] == "allocated" else None for one in cells
    ] == expected


def test_gpus_that_are_only_counted_free_when_their_job_ends(slurm, collect, command):
    slurm.add_node("n1", gpus=4, model=None)
    slurm.add_job(job_id=1, on="n1", gpu_indices=[2, 3])
    only_counts(slurm, 2)
    collect()
    assert "when job 1 ends" in command("fit", "--gpus", "4", "--time", "1h")


def test_untracked_gpus_that_come_with_a_whole_node_count_as_held(slurm, collect, visit):
    slurm.about = replace(slurm.about, accounts_for_gpus=False)
    slurm.add_node("n1", gpus=2)
    slurm.add_job(job_id=1, on="n1", gpu_indices=[0, 1], gpus=0)
    for state in ("RUNNING", "RUNNING", "COMPLETED"):
        slurm.change_job(1, state=state)
        collect()
        assert visit("/jobs/").column("GPUs") == ["2 GPUs"]


def test_untracked_gpus_of_past_jobs_are_unknown_unless_there_are_none(
    slurm, cluster, collect, visit
):
    slurm.about = replace(slurm.about, accounts_for_gpus=False)
    slurm.add_node("n1", gpus=2)
    slurm.add_node("c1", partitions=("cpu",))
    for partition in ("main", "cpu"):
        slurm.add_past_job(partition=partition, gpus=None)
    collect()
    assert dict(cluster.jobs.values_list("partition", "gpus")) == {"main": None, "cpu": 0}
    assert "records no GPUs" in visit("/admin/?period=1d").text()
    assert "AccountingStorageTRES lacks gres/gpu" in findings(cluster)


def test_a_denial_is_told_from_other_failures():
    class Denies:
        def run(self, command, **options):
            return Reply(1, b"", "slurm_load_node error: Access/permission denied")

    with pytest.raises(Denied):
        TextBackend(Denies()).nodes()


def test_private_nodes_are_no_error_and_no_zeros(slurm, cluster, visit, command, owner):
    hide(slurm, "nodes")
    slurm.add_job(job_id=1)
    assert "alpha: 1 job, read" in command("collect")
    for path in PAGES:
        page = visit(path)
        assert not page.all(".notice.bad")
        assert not [one for one in ("0 of 0", "0 nodes", "0 idle") if one in page.text()]
    for said in (visit("/admin/outages/").text(), visit("/").text(), command("show", "nodes")):
        assert "alpha keeps its nodes private" in said
    assert "FIX" not in findings(cluster)
    assert "nodeglass_nodes{" not in Api(owner, "metrics").client.get("/metrics").text


def test_slurmrestd_denying_nodes_costs_nothing_else(add_cluster):
    replies = Replies.of("24.11")
    error = {"error_number": 2002, "error": "Access/permission denied"}
    replies.say("slurm/nodes", (500, json.dumps({"errors": [error]}).encode()))
    cluster = add_cluster("beta", backend_on(replies))
    cycle.collect(cluster, ("settings", "partitions", "jobs", "nodes"))
    assert not cluster.sources.exclude(error="").exists()
    assert (cluster.version, cluster.withheld) == ("24.11.5", {"nodes"})


def test_private_partitions_are_not_taken_for_closed_ones(slurm, cluster, visit, command):
    hide(slurm, "partitions")
    command("collect")
    assert "FIX" not in findings(cluster)
    pages = ("/fit/?cpus=1", "/benchmarks/node-check/", "/clusters/alpha/partitions/")
    for said in (*(visit(path).text() for path in pages), command("fit", "--cpus", "1")):
        assert "partitions private" in said


def test_what_was_denied_is_asked_for_again_only_after_a_while(slurm, cluster, collect, wait):
    hide(slurm, "nodes")
    slurm.add_node("n1")
    collect()
    slurm.come_back()
    collect()
    assert (slurm.calls.count("nodes"), cluster.nodes.count()) == (1, 0)
    wait(minutes=11)
    collect()
    assert (cluster.nodes.count(), cluster.withheld) == (1, frozenset())


def test_for_a_site_a_denial_is_a_failure(slurm, cluster, collect, settings):
    settings.PERSONAL = False
    hide(slurm, "nodes")
    collect()
    assert "denied" in cluster.sources.get(name="nodes").error
    assert "FIX Its nodes cannot be read" in findings(cluster, personal=False)


@pytest.mark.parametrize("is_operator", [False, True])
def test_totals_say_when_slurm_hides_others_jobs(slurm, collect, visit, is_operator):
    hide(slurm, "jobs", "reservations")
    slurm.operators = {"ines"} if is_operator else set()
    collect()
    for path, words in (
        ("/", "Jobs I can see"),
        ("/admin/", "others’ jobs are missing"),
        ("/clusters/alpha/partitions/", "jobs that you can see"),
        ("/clusters/alpha/reservations/", "there may be more"),
    ):
        assert (words in visit(path).text()) != is_operator


@pytest.mark.parametrize(
    ("text", "seconds"), [("+0530\n", 19800), ("-0330\n", -12600), ("+0000\n", 0), ("%z\n", None)]
)
def test_the_clusters_offset_is_read(text, seconds):
    assert config.utc_offset_s(text) == seconds


def test_weekdays_are_those_of_the_cluster(slurm, cluster, collect):
    slurm.about = replace(slurm.about, utc_offset_s=13 * 3600)
    friday = datetime(2027, 1, 7, 20, tzinfo=UTC)  # at nine in the morning there
    ends = friday + timedelta(hours=1)
    slurm.add_reservation("r", "n1", starts_at=friday, ends_at=ends, flags=("WEEKDAY",))
    collect()
    turns = cluster.reservations.get().occurrences(friday + timedelta(days=4))
    assert [(start - friday).days for start, _ in turns] == [0, 3, 4]


@pytest.mark.parametrize(
    ("link", "hours"),
    [
        ("/usr/share/zoneinfo/Europe/Oslo\n", [8, 7, 7]),
        ("../usr/share/zoneinfo/posix/Europe/Oslo\n", [8, 7, 7]),
        ("/usr/share/zoneinfo/Mars/Olympus\n", [8, 8, 8]),
        ("/usr/share/zoneinfo/Europe\n", [8, 8, 8]),
        ("", [8, 8, 8]),
    ],
)
def test_a_daily_reservation_keeps_its_local_time_in_summer(slurm, cluster, collect, link, hours):
    said = f"+0100\n{link}"
    zone = {"utc_offset_s": config.utc_offset_s(said), "time_zone": config.time_zone(said)}
    slurm.about = replace(slurm.about, **zone)
    eve = datetime(2027, 3, 27, 8, tzinfo=UTC)
    ends = eve + timedelta(hours=1)
    slurm.add_reservation("r", "n1", starts_at=eve, ends_at=ends, flags=("DAILY",))
    collect()
    found = cluster.reservations.get().occurrences(eve + timedelta(days=2))
    assert [(start.hour, end.hour) for start, end in found] == [(one, one + 1) for one in hours]


@pytest.mark.parametrize("name", ["Europe/Oslo", ":Europe/Oslo"])
def test_this_machines_zone_keeps_its_seasons(name):
    found = time_zone.local({"TZ": name})
    assert [datetime(2027, month, 1, tzinfo=found).strftime("%z") for month in (1, 7)] == [
        "+0100",
        "+0200",
    ]


def test_commands_print_times_in_this_machines_zone(slurm, collect, command, settings):
    settings.LOCAL_TIME_ZONE = ZoneInfo("Asia/Tokyo")
    slurm.add_node("n1")
    job = slurm.add_job(on="n1", cpus=32)
    slurm.add_reservation("r", "n2", starts_at=datetime(2020, 1, 1, 3, tzinfo=UTC))
    collect()
    assert "2020-01-01 12:00 JST" in command("show", "reservations")
    ends_by = job.ends_by.astimezone(settings.LOCAL_TIME_ZONE)
    assert f"{ends_by:%H:%M}" in command("fit", "--cpus", "1")


@pytest.mark.parametrize(("text", "hours"), [("now+24hours", 24), ("2027-03-28T12:00", 23)])
def test_a_begin_time_is_read_across_a_change_of_the_clocks(text, hours):
    now = datetime(2027, 3, 27, 12, tzinfo=ZoneInfo("Europe/Oslo"))
    assert times.moment(text, now).timestamp() - now.timestamp() == hours * 3600
