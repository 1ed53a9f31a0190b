import subprocess
from dataclasses import replace
from datetime import timedelta

import pytest
from django.test import Client
from prometheus_client.parser import text_string_to_metric_families

from portal.metrics.gauges import HELP_TEXTS
from queues.scheduler.records import LimitRecord
from tests.support.api import Api
from tests.support.fake import now
from tests.support.machine import need_program
from tests.support.telemetry import FakeTelemetry, configure


@pytest.fixture
def scrape(owner, cluster):
    client = Api(owner, "metrics").client

    def scraping(name=None, *by):
        text = client.get("/metrics").text
        samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
        found = (one for one in samples if one.name == f"nodeglass_{name}" and one.value)
        return (
            {" ".join(one.labels[key] for key in by): one.value for one in found} if name else text
        )

    return scraping


@pytest.fixture
def busy(slurm, collect):
    slurm.add_node("n1", gpus=4)
    slurm.add_node("n2", gpus=2, model='odd"\\', state="DOWN")
    slurm.add_node("n3", gpus=2)
    slurm.add_job(on="n1", gpu_indices=[0], user="omar")
    slurm.add_job(on="n3", gpu_indices=[0], cpus=32)
    slurm.add_task(7, "[1-9]", task_count=9, priority=5, eligible_at=now() - timedelta(hours=1))
    slurm.add_job(reason="DependencyNeverSatisfied", dependency="afterok:3(failed)")
    budget = LimitRecord(name="GrpTRESMins", resource="cpu", value=600, used=90)
    slurm.add_account("ml", limits=(budget,))
    slurm.add_association("ml", user="omar", limits=(budget,))
    collect()


def test_every_gpu_is_in_one_class(scrape, busy):
    assert scrape("gpus", "model", "class") == {
        "h100 allocated": 2,
        "h100 usable": 3,
        "h100 stranded": 1,
        'odd"\\ down': 2,
    }
    assert scrape("nodes", "state") == {"in_service": 2, "down": 1}
    assert scrape("cpus", "state") == {"allocated": 36, "idle": 28, "out_of_service": 32}


def test_jobs_waits_and_budgets(scrape, busy):
    assert scrape("jobs", "state") == {"running": 2, "waiting": 10}
    assert scrape("stuck_jobs", "partition") == {"main": 1}
    assert scrape("longest_wait_seconds", "partition") == {"main": pytest.approx(3600, abs=60)}
    assert scrape("budget_used_seconds", "budget") == {"account/ml/cpu": 5400}


def test_users_are_named_only_where_the_site_says_so(scrape, busy, settings):
    assert "omar" not in scrape()
    assert "ines" not in scrape()
    settings.NAMES_USERS_IN_METRICS = True
    assert scrape("user_gpus", "user", "state") == {"omar running": 1, "ines running": 1}
    assert len(scrape("budget_used_seconds", "budget")) == 2


def test_an_unread_cluster_is_stale_and_not_empty(scrape, slurm, collect):
    slurm.go_down()
    collect()
    assert scrape("cluster_stale", "cluster") == {"alpha": 1}
    assert scrape("source_failures", "source")["jobs"] == 1
    assert "nodeglass_nodes" not in scrape()


def test_a_benchmarks_latest_median(scrape, measure):
    measure(lambda run: 10)
    measure(lambda run: run.repeat**2, repeats=3)
    assert scrape("benchmark_figure", "template", "figure") == {"custom answer": 4}


def test_each_value_of_a_sweep_has_its_own_series(scrape, measure):
    measure(lambda run: run.values["memory"], memory="1G, 2G")
    found = scrape("benchmark_figure", "parameters")
    assert {key.partition("memory=")[2][:5]: found[key] for key in found} == {
        "1 GiB": 1024,
        "2 GiB": 2048,
    }


def test_promtool_finds_nothing(scrape, busy, measure, settings, slurm, collect, wait, cluster):
    settings.NAMES_USERS_IN_METRICS = True
    measure(lambda run: 10)
    wait(days=1)
    spent = LimitRecord(name="GrpTRESMins", resource="cpu", value=600, used=300)
    slurm.associations[1] = replace(slurm.associations[1], limits=(spent,))
    slurm.add_node("measured", gpus=1)
    slurm.add_job(on="measured", gpu_indices=[0])
    configure(cluster, FakeTelemetry()).set_gpus("measured", 50)
    collect()
    cluster.calls.create(at=now() + timedelta(days=1), command="squeue", took_s=1, failed=False)
    text = scrape()
    assert [name for name in HELP_TEXTS if f"nodeglass_{name}{{" not in text] == []
    check = [need_program("promtool"), "check", "metrics"]
    done = subprocess.run(check, input=text, text=True, capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_they_need_a_token(cluster):
    assert Client().get("/metrics").status_code == 401
