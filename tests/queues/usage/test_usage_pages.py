"""Usage on the map, in lists, on a job's page and in reports."""

import csv
import io
from dataclasses import replace

import numpy as np
import pytest

from queues.scheduler.backend import BackendError
from queues.scheduler.usage import GpuSample, Metric, NodeLoadRecord, NodeSample
from queues.web.maps import cluster_map
from tests.support.telemetry import started

MAP, JOB = "/clusters/alpha/", "/clusters/alpha/jobs/1/"


@pytest.fixture(autouse=True)
def _jobs(slurm, telemetry, collect):
    """Job 1 leaves one of three GPUs idle, job 2 is busy, and nothing is known of job 3."""
    slurm.add_node("n2", gpus=4)
    usual = {"gpu_types": ("h100",), **started(60)}
    slurm.add_job(job_id=1, on="n1", gpu_indices=[0, 1, 2], **usual)
    slurm.add_job(job_id=2, on="n1", gpu_indices=[3], user="kofi", **usual)
    slurm.add_job(job_id=3, on="n2", gpu_indices=[0], **usual)
    slurm.add_job(job_id=4, user="mei", gpus=8, gpu_types=("h100",), reason="Resources")
    slurm.add_job(job_id=5, user="omar", gpus=1, gpu_types=("a100",), reason="Resources")
    telemetry.set_gpus("n1", 90, 0, 90, 99)
    telemetry.set_gpus("n1", 4096, 0, 4096, 1, metric=Metric.GPU_MEMORY)
    telemetry.set_job("n1", 1, cpus=1, memory_mib=2048)
    slurm.loads = {"n1": NodeLoadRecord(2, 262_144 - 4096)}
    collect()


def marks(page, node):
    return page.attributes(f"#node-{node} .cells .cell", "class")


@pytest.mark.parametrize("colour", ["", "account", "time", "usage", "speed"])
def test_a_held_but_idle_gpu_is_marked_in_every_colouring(visit, colour):
    page = visit(f"{MAP}?colour={colour}")
    assert ["held-idle" in cell for cell in marks(page, "n1")] == [False, True, False, False]
    assert not any("held-idle" in cell for cell in marks(page, "n2"))
    assert page.text("#held-idle") == "Held but idle 1"
    assert len(visit(f"{MAP}?colour={colour}&mode=cpu").all("#node-n1 .held-idle")) == 1


def test_the_map_is_coloured_by_use_and_unknown_is_apart(visit):
    page = visit(f"{MAP}?colour=usage")
    assert [cell[1] for cell in marks(page, "n1")] == ["used-5", "used-1", "used-5", "used-5"]
    assert [cell[1] for cell in marks(page, "n2")] == ["unmeasured", *["usable"] * 3]
    assert page.all("#measured li")[1:4] == ["Under 10% 1", "Over 85% 3", "Not measured 1"]
    assert visit(f"{MAP}?colour=usage&mode=cpu").text("#node-n1 .room") == "2 of 8"
    assert visit(f"{MAP}?colour=usage&mode=memory").text("#node-n1 .room") == "4 GiB of 16 GiB"
    assert visit(page.link("#held-idle")).all(".node .name") == ["n1"]


def test_a_compact_map_has_both_too(visit, monkeypatch):
    monkeypatch.setattr(cluster_map, "MAX_DETAILED_NODES", 1)
    tiles = visit(f"{MAP}?colour=usage").attributes(".tiles path", "class")
    assert tiles == [["used-4"], ["unmeasured"], ["usable"], ["held-idle"]]


def test_an_old_reading_is_not_drawn_as_idle(visit, telemetry, collect, wait):
    telemetry.failure = BackendError("Prometheus is away.")
    wait(minutes=6)
    collect()
    assert visit(MAP).all(".held-idle") == visit("/jobs/?state=idle").all("#job-table") == []
    assert "is not known" in visit(JOB).text("#outdated")
    assert "Held by a job" not in visit("/admin/idle/").all("#causes-alpha tbody th")[:1]


def test_a_jobs_page_shows_the_one_gpu_that_does_nothing(visit):
    page = visit(JOB)
    assert page.text("#idle").startswith("1 of its 3 GPUs is idle since")
    assert page.all("#usage h3") == ["GPU usage", "Memory of each GPU", "Busy CPUs", "Memory"]
    assert page.column("Mean", "#each-gpu") == ["90%", "0%", "90%"]
    assert [bool(text) for text in page.all("#each-gpu .curve")] == [False, True, False]
    assert page.all("#efficiency strong") == ["60%", "8 GiB", "25%", "25%"]
    assert "nan" not in "".join(page.attributes("#usage path", "d"))


def test_a_gap_is_drawn_as_one(visit, telemetry, collect, wait):
    for percent in (np.nan, 50):
        telemetry.set_gpus("n1", *[percent] * 4)
        wait(minutes=10)
        collect()
    page = visit(JOB)
    assert page.attributes("#chart-gpu-usage path.used", "d")[0].count("M") == 2
    assert any(
        "Not measured" in tip for tip in page.attributes("#chart-gpu-usage .tip", "aria-label")
    )


def test_lists_sort_by_use_and_filter_by_idleness(visit, web):
    page = visit("/jobs/?who=all&sort=-gpu_use")
    assert page.column("Job")[:2] == ["2", "1"]
    assert page.column("GPU usage") == ["99%", "60%1 idle", "", "", ""]
    assert visit("/jobs/?who=all&state=idle").column("Job") == ["1"]
    text = b"".join(web.get("/jobs.csv?who=all&sort=gpu_use").streaming_content).decode()
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["usage.gpu_percent"] for row in rows] == ["60", "99", "", "", ""]
    assert list(rows[0])[-3:] == ["usage.gpu_percent", "usage.gpu_measured_s", "other_exit_code"]
    (job,) = web.get("/api/v1/jobs?state=idle").json()["items"]
    assert (job["usage"]["gpu_percent"], job["usage"]["idle_gpus"]) == (60, 1)


def test_the_idle_report_names_the_jobs_and_who_waits(visit, web):
    page = visit("/admin/idle/")
    assert page.all("#causes-alpha tbody tr")[0].startswith("Held by a job, but idle1")
    assert page.column("User", "#held-idle-alpha") == ["ines"]
    assert page.text("#waiting-alpha") == "Waiting for such GPUs: mei for 8"
    assert 'nodeglass_held_idle_gpus{cluster="alpha"} 1.0' in web.get("/metrics").text


@pytest.mark.parametrize(("by", "rows"), [("user", 2), ("account", 1), ("model", 1)])
def test_reports_set_gpu_hours_held_against_those_used(visit, by, rows):
    page = visit(f"/admin/?period=1d&by={by}")
    assert page.all("#use-table thead th")[2:5] == [
        "GPU-hours",
        "GPU-hours measured",
        "Of those, used",
    ]
    assert page.all("#use-table tfoot td")[1:4] == ["5", "4", "2.8"]
    assert visit(f"/admin/?by={by}").all("#use-table tfoot td")[1:4] == ["5", "4", "1"]
    assert (
        sum(text != "not measured" for text in page.column("Of those, used", "#use-table")) == rows
    )


def test_an_accounts_page_has_them_by_member_and_model(visit):
    page = visit(f"{MAP}allocations/")
    assert page.column("Of those, used", "#gpu-hours-user") == ["1.8 60%", "1 99%"]
    assert page.all("#gpu-hours-model tbody tr > *")[:3] == ["H100", "5", "4 80%"]


def test_look_now_spends_one_step_and_only_when_asked(slurm, visit, web, workers, wait):
    asked = []

    def sample_gpus(*arguments):
        asked.append(arguments)
        return [NodeSample("n1", (GpuSample(name="0", percent=97),), "<b>One is missing.")]

    slurm.sample_gpus = sample_gpus
    visit(JOB)
    assert asked == []
    for _ in range(2):
        with workers():
            web.post(f"{JOB}look/")
    wait(minutes=1)
    assert visit(JOB).all("#look td") == ["0", "97%", "unknown", "unknown", "<b>One is missing."]
    assert asked == [(1, ["n1"], 3)]
    assert web.post("/clusters/alpha/jobs/2/look/").status_code == 404


def test_a_node_whose_cpus_lag_is_marked(slurm, telemetry, collect, visit, wait):
    slurm.add_node("n3")
    job = slurm.add_job(job_id=6, on="n1", nodelist="n[1-3]", node_count=3, **started(0))
    (one,) = slurm.placed[6]
    sizes = {"n1": (4, 4), "n2": (1, 1), "n3": (4, 1)}
    slurm.placed[6] = [replace(one, node=node, cpus=cpus) for node, (cpus, _) in sizes.items()]
    for node, (_, busy) in sizes.items():
        telemetry.set_job(node, job.job_id, cpus=busy, memory_mib=1)
    wait(minutes=10)
    collect()
    assert visit(f"{MAP}jobs/6/").all("#each-node .curve") == ["", "", "Less busy"]
