import gc
from dataclasses import replace
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from queues.collector.freshness import freshness
from queues.db import bulk, leases
from queues.models import Job, Lease, Node
from queues.scheduler.backend import BackendError, Unreachable
from queues.scheduler.records import UNLIMITED


def test_an_outage_keeps_the_last_known_state_and_says_so(cluster, slurm, collect):
    slurm.add_node("n1")
    slurm.add_job(on="n1")
    collect()
    slurm.go_down()
    collect()
    assert (cluster.nodes.count(), cluster.jobs.get().state) == (1, "RUNNING")
    assert "does not answer" in freshness(cluster).error
    slurm.come_back()
    collect()
    assert not freshness(cluster).is_stale


def test_a_silent_controller_is_asked_once_not_once_per_source(slurm, collect):
    slurm.failures["describe"] = Unreachable("It went down after it had said which it is.")
    collect()
    assert slurm.calls == ["describe"]
    slurm.go_down()
    collect()
    assert slurm.calls == ["describe"]


@pytest.mark.parametrize("error", [BackendError("no slurmdbd"), ZeroDivisionError()])
def test_one_failing_source_costs_no_other(cluster, slurm, collect, error):
    slurm.add_node("n1")
    slurm.failures["allocations"] = error
    collect()
    assert cluster.nodes.count() == 1
    assert not freshness(cluster).is_stale
    assert "allocations could not be read" in freshness(cluster).warnings[0]


def test_a_cluster_without_accounting_is_not_asked_for_it(cluster, slurm, collect):
    slurm.about = replace(slurm.about, has_accounting=False)
    collect()
    assert "allocations" not in slurm.calls
    assert not freshness(cluster).warnings


def test_an_unreadable_record_keeps_its_last_good_row(cluster, slurm, collect):
    job = slurm.add_job()
    collect()
    slurm.all_jobs.clear()
    slurm.unreadable["jobs"] = {str(job.job_id): "State is missing"}
    collect()
    assert cluster.jobs.get().state == "PENDING"
    assert "State is missing" in freshness(cluster).warnings[0]


def test_a_collection_is_stored_whole_or_not_at_all(cluster, slurm, collect):
    slurm.add_job()
    slurm.add_node("n1", cpus=None)  # which the database refuses
    with pytest.raises(Exception, match=r"(?i)null"):
        collect()
    assert not cluster.jobs.exists()


def test_a_job_that_leaves_the_queue_unseen_has_an_unknown_outcome(cluster, slurm, collect):
    slurm.add_job(job_id=1, state="RUNNING")
    slurm.add_job(job_id=2, state="FAILED")
    collect()
    slurm.all_jobs.clear()
    collect()
    assert dict(cluster.jobs.values_list("job_id", "state")) == {1: Job.UNKNOWN, 2: "FAILED"}


def test_a_job_that_comes_back_is_in_the_queue_again(cluster, slurm, collect):
    job = slurm.add_job()
    collect()
    slurm.all_jobs.clear()
    collect()
    slurm.all_jobs[job.job_id] = job
    collect()
    assert cluster.jobs.values_list("state", "left_queue_at").get() == ("PENDING", None)


def test_a_reused_id_is_another_job(cluster, slurm, collect):
    job = slurm.add_job(state="COMPLETED")
    collect()
    slurm.change_job(
        job.job_id, state="PENDING", submitted_at=job.submitted_at + timedelta(hours=1)
    )
    collect()
    assert sorted(cluster.jobs.values_list("state", flat=True)) == ["COMPLETED", "PENDING"]


def test_a_removed_node_is_removed(cluster, slurm, collect):
    slurm.add_node("n1")
    slurm.add_node("n2")
    collect()
    del slurm.all_nodes["n1"]
    collect()
    assert cluster.nodes.get().name == "n2"


def test_what_has_not_changed_is_neither_written_nor_placed_again(slurm, collect):
    slurm.add_node("n1", gpus=2)
    slurm.add_job(on="n1", gpu_indices=[0])
    collect()
    with CaptureQueriesContext(connection) as queries:
        collect()
    writes = [query["sql"] for query in queries if query["sql"].startswith(("INSERT", "UPDATE"))]
    assert not [
        sql for sql in writes if any(t in sql[:40] for t in ("_job", "_node", "_placement"))
    ]
    assert slurm.calls.count("placements") == 1


def test_a_resized_job_is_placed_again(cluster, slurm, collect):
    slurm.add_node("n1")
    job = slurm.add_job(on="n1")
    collect()
    slurm.change_job(job.job_id, nodelist="n2")
    slurm.placed[job.job_id] = [replace(slurm.placed[job.job_id][0], node="n2")]
    collect()
    assert cluster.jobs.get().placements.get().node == "n2"


def test_unknown_unlimited_and_zero_stay_three_values(cluster, slurm, collect):
    for limit in (None, UNLIMITED, 0):
        slurm.add_job(time_limit_s=limit)
    collect()
    assert [job.time_limit_s for job in cluster.jobs.order_by("job_id")] == [None, UNLIMITED, 0]


def test_more_rows_than_a_batch_come_and_go(cluster, slurm, collect):
    for number in range(bulk._BATCH + 1):
        slurm.add_node(f"n{number}")
    collect()
    assert cluster.nodes.count() == bulk._BATCH + 1
    slurm.all_nodes.clear()
    collect()
    assert not cluster.nodes.exists()


def test_a_cluster_is_collected_by_one_worker_at_a_time(slurm, collect):
    with leases.hold("collect alpha"):
        assert not collect()
    assert not slurm.calls
    assert collect()


def test_a_dead_workers_turn_runs_out(collect, wait):
    with leases.hold("collect alpha"):
        wait(seconds=31)
        assert collect()


def test_a_worker_that_lost_its_turn_writes_nothing(cluster, slurm, collect):
    slurm.add_node("n1")
    read_nodes = slurm.nodes
    slurm.nodes = lambda: Lease.objects.all().delete() and read_nodes()
    assert not collect()
    assert not cluster.nodes.exists()


@pytest.mark.parametrize("kind", ["nodes", "jobs", "partitions"])
def test_a_list_that_ends_early_but_looks_whole_loses_nothing(cluster, slurm, collect, show, kind):
    for name in ("one", "two"):
        slurm.add_node(name)
        slurm.add_job(on=name)
        slurm.add_partition(name)
    collect()
    before, whole = show(kind), getattr(slurm, kind)

    lengths = iter([1, None])

    def cut_once(*known):
        return replace(reading := whole(*known), records=reading.records[: next(lengths)])

    setattr(slurm, kind, cut_once)
    collect()
    assert show(kind) == before
    assert not freshness(cluster, [kind]).is_stale


def test_a_collection_leaves_no_node_or_job_to_the_garbage_collector(slurm, collect):
    def held():
        return sum(type(one) in (Node, Job) for one in gc.get_objects())

    slurm.add_node("n1")
    slurm.add_job(on="n1")
    for wish in ({}, {"cpus": 999}, {"reason": "ReqNodeNotAvail"}, {"reason": "QOSGrpCpuLimit"}):
        slurm.add_job(**wish)
    gc.collect()
    gc.disable()
    try:
        collect()
        before = held()
        gc.collect()
        assert held() == before
    finally:
        gc.enable()
