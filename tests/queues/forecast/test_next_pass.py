"""These tests cover what the schedulers' next pass does with the queue before a new job."""

from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from queues.access.identities import Identity
from queues.access.permissions import Access
from queues.backends.slurm.values import gres, scheduler_parameters, slurm_conf
from queues.forecast import fit as fitting
from queues.forecast.cluster_view import ClusterView
from queues.scheduler import sbatch_options
from queues.scheduler.records import QosRecord, ShapeRecord
from queues.scheduler.settings import (
    BackfillRecord,
    PolicyRecord,
    PreemptionRecord,
    SchedulingRecord,
)
from tests.support.fake import now

LONG, SHORT = "-c32 -t 20:00:00", "-c32 -t 30"


@pytest.fixture(autouse=True)
def three_nodes(slurm):
    policy = PolicyRecord(memory_per_cpu_mib=1024)
    slurm.about = replace(slurm.about, scheduling=SchedulingRecord(policy=policy))
    for name in ("n1", "n2", "n3"):
        slurm.add_node(name)


@pytest.fixture
def configure(slurm):
    def setting(text="", **more):
        backfill = scheduler_parameters.backfill(text, "24.11.5")
        scheduling = replace(slurm.about.scheduling, backfill=backfill, **more)
        slurm.about = replace(slurm.about, scheduling=scheduling)

    return setting


@pytest.fixture
def wait(slurm):
    """Queues a job for whole nodes an hour ago, perhaps with the plan of Slurm's last pass."""

    def queueing(nodes, on="", in_h=0, **fields):
        shape = ShapeRecord(min_nodes=nodes, max_nodes=nodes, cpus_per_task=32, memory_mib=1024)
        then = now() - timedelta(hours=1)
        usual = {"user": "bob", "priority": 9, "reason": "Priority", "qos": "normal"}
        usual |= {"submitted_at": then, "eligible_at": then, "cpus": 32 * nodes}
        if on:
            usual |= {"planned_nodes": on, "expected_start_at": now() + timedelta(hours=in_h)}
        return slurm.add_job(shape=shape, node_count=nodes, **{**usual, **fields})

    return queueing


@pytest.fixture
def free(slurm):
    """Lets a job have ended on a node a few seconds ago."""

    def ending(node):
        times = {"started_at": now() - timedelta(hours=1), "ended_at": now() - timedelta(seconds=3)}
        slurm.add_job(user="bob", state="COMPLETED", nodelist=node, **times)

    return ending


@pytest.fixture
def one_free_node(hold):
    started = now() - timedelta(hours=1)
    hold("n2", 2, cpus=32, started_at=started)
    hold("n3", 9, cpus=32, started_at=started)


@pytest.fixture
def privately(cluster, collect):
    def asking(line):
        collect()
        ines = Identity("ines", private=frozenset({"jobs"}), sees_all=False)
        view = ClusterView(Access(cluster, ines))
        return fitting.ranked([(view, view.viewer)], sbatch_options.read(line))[0].answer

    return asking


def hours_until(option):
    return round((datetime.fromisoformat(option["starts_by"]) - now()) / timedelta(hours=1))


def test_a_node_that_has_just_come_free_goes_to_a_wider_job_ahead(fit, one_free_node, wait, free):
    ahead = wait(2, "n[2-3]", 9)
    free("n1")
    (option,) = fit(LONG)
    assert hours_until(option) == 4
    assert f"for job {ahead.job_id}, which is ahead of it" in option["explanation"]
    assert fit(SHORT)[0]["fits_now"]


def test_a_planned_node_is_given_back_when_its_job_can_start_elsewhere(fit, hold, wait, free):
    hold("n3", 1, cpus=16)
    wait(2, "n[2-3]", 1)
    free("n1")
    assert fit("-c16 -t 20:00:00")[0]["nodes"] == ["n3"]
    assert fit("-c16 -t 20:00:00")[0]["fits_now"]


def test_slurms_plan_stands_while_nothing_has_changed(fit, one_free_node, wait):
    wait(2, "n[2-3]", 9)  # something that it does not tell keeps this job off n1
    wait(1)
    assert fit(LONG)[0]["fits_now"]


@pytest.mark.parametrize(
    "parameters",
    ["bf_window=60", "bf_min_age_reserve=7200", "bf_min_prio_reserve=10"],
)
def test_some_jobs_get_no_nodes_kept(fit, one_free_node, wait, free, configure, parameters):
    wait(2)
    free("n1")
    assert not fit(LONG)[0]["fits_now"]
    configure(parameters)
    assert fit(LONG)[0]["fits_now"]


def test_only_so_many_jobs_of_a_partition_get_nodes_kept(
    fit, slurm, one_free_node, wait, free, configure
):
    first = wait(1, "n2", 2, priority=10)
    slurm.change_job(first.job_id, shape=replace(first.shape, nodelist="n2"))
    wait(2)
    free("n1")
    assert not fit(LONG)[0]["fits_now"]
    configure("bf_job_part_count_reserve=1")
    assert fit(LONG)[0]["fits_now"]


def test_a_booking_begins_at_a_multiple_of_the_resolution(
    fit, time_machine, hold, wait, free, configure
):
    time_machine.move_to("2026-06-01 10:05:00+00:00", tick=False)
    hold("n2", 1.5, cpus=32)
    hold("n3", 9, cpus=32)
    wait(2)
    free("n1")
    assert fit("-c32 -t 80")[0]["fits_now"]
    configure("bf_resolution=3600")
    assert not fit("-c32 -t 80")[0]["fits_now"]


@pytest.mark.parametrize(
    ("parameters", "user", "verdict"),
    [
        ("bf_max_job_test=2", "bob", "later"),
        ("bf_max_job_test=3", "bob", "now"),
        ("bf_max_job_part=2", "bob", "later"),
        ("bf_max_job_user=2", "bob", "now"),
        ("bf_max_job_user=2", "ines", "later"),
        ("bf_max_job_assoc=2", "ines", "later"),
        ("bf_max_job_user_part=2", "ines", "later"),
        ("bf_max_job_user=1,bf_max_job_test=2", "bob", "now"),
    ],
)
def test_a_job_that_backfill_does_not_come_to_finds_no_gap(
    fit, one_free_node, wait, configure, parameters, user, verdict
):
    configure(parameters)
    wait(2, "n[1-2]", 2, user=user)
    wait(2, "n[1-2]", 4, user=user)
    (option,) = fit(SHORT)
    assert option["verdict"] == verdict
    assert ("looks for gaps only" in option["explanation"]) == (verdict == "later")


def test_without_backfill_jobs_start_in_turn(fit, wait, configure):
    configure(backfills=False)
    wait(1)
    assert fit(SHORT)[0]["fits_now"]
    wait(3, reason="Resources")
    last = wait(2)
    (option,) = fit(SHORT)
    assert hours_until(option) == 4
    assert f"strict order, and job {last.job_id} goes first" in option["explanation"]


def test_without_backfill_a_job_that_names_its_nodes_holds_up_only_those(
    fit, slurm, one_free_node, wait, configure
):
    configure(backfills=False)
    first = wait(1, reason="Resources")
    slurm.change_job(first.job_id, shape=replace(first.shape, nodelist="n2"))
    assert fit(LONG)[0]["fits_now"]


def test_a_job_behind_that_is_about_to_start_makes_it_a_race(fit, one_free_node, wait, slurm):
    slurm.add_partition("main", priority_tier=2)
    slurm.add_partition("spare")
    slurm.add_node("n1", partitions=("main", "spare"))
    behind = wait(1, partition="spare", eligible_at=now())
    (option,) = fit(f"-p main {SHORT}")
    assert option["verdict"] == "unknown"
    assert f"next pass can start job {behind.job_id} there" in option["explanation"]


def test_an_array_ahead_starts_no_more_tasks_than_its_throttle(fit, slurm):
    slurm.add_task(7, "[1-9%2]", user="bob", cpus=32, priority=9, task_count=9, reason="Priority")
    assert [fit(f"-N{n} {SHORT}")[0]["fits_now"] for n in (1, 2)] == [True, False]


def test_jobs_ahead_start_only_as_far_as_their_limits_allow(fit, slurm, wait, limit):
    slurm.add_association("ml", user="bob")
    limit("MaxJobsPU", 1)
    for _ in range(3):
        wait(1, eligible_at=now())
    assert [fit(f"-N{n} {SHORT}")[0]["fits_now"] for n in (2, 3)] == [True, False]


def test_a_job_that_a_limit_held_takes_the_room_of_its_owners_last(
    fit, slurm, hold, wait, free, limit
):
    slurm.add_association("ml", user="bob")
    limit("MaxJobsPU", 1)
    wait(3, reason="QOSMaxJobsPerUserLimit")
    assert fit(SHORT)[0]["fits_now"]
    free("n[1-3]")
    assert hours_until(fit(SHORT)[0]) == 2


def test_a_node_that_is_clearing_up_is_taken_only_as_a_last_resort(fit, slurm):
    slurm.add_node("n1", flags=("COMPLETING",))
    assert fit(f"-N2 {SHORT}")[0]["nodes"] == ["n2", "n3"]
    (option,) = fit(f"-N3 {SHORT}")
    assert option["verdict"] == "unknown"
    assert "n1 is still clearing up" in option["explanation"]


def test_old_data_promises_nothing_while_other_jobs_wait(
    one_free_node, wait, collect, command, time_machine
):
    wait(2, "n[1-2]", 2)
    collect()
    time_machine.move_to(now() + timedelta(minutes=10))
    assert "ago, but other jobs wait too." in command("fit", f"--sbatch={SHORT}")


def test_work_that_slurm_has_not_planned_puts_off_a_start_beyond_its_window(fit, hold, wait):
    for node in ("n1", "n2", "n3"):
        hold(node, 30, cpus=32)
    for _ in range(4):
        wait(3, time_limit_s=36_000)
    (option,) = fit(SHORT)
    assert hours_until(option) == 70
    assert "Slurm has yet to plan 4 jobs ahead of it" in option["explanation"]


def test_among_hidden_jobs_it_avoids_planned_nodes_and_those_just_freed(privately, slurm, free):
    slurm.add_node("n1", flags=("PLANNED",))
    free("n2")
    assert (privately(LONG).verdict, privately(LONG).nodes) == ("now", ("n3",))
    both = privately(f"-N2 -x n1 {LONG}")
    assert both.verdict == "unknown"
    assert both.explanation.startswith("n2 has just come free.")


def test_a_job_may_surely_wait_though_not_for_how_long(privately, fit, slurm, one_free_node):
    slurm.add_node("n1", flags=("PLANNED",))
    assert [(one.headline, one.waits) for one in map(privately, (SHORT, f"-N2 {SHORT}"))] == [
        ("Not known when", None),
        ("Waits, not known how long", True),
    ]
    assert [fit(line)[0]["waits"] for line in (SHORT, f"-N2 {SHORT}")] == [False, True]


def test_hidden_waiting_jobs_do_not_show_in_the_answer(privately, one_free_node, wait, free):
    free("n1")
    before = privately(LONG)
    wait(2, "n[2-3]", 9)
    assert privately(LONG) == before


def test_parameters_are_read_as_slurm_reads_them():
    text = "bf_window=4320,bf_resolution=0,bf_max_job_user=5,BF_MAX_JOB_ASSOC=7,bf_busy_nodes"
    assert scheduler_parameters.backfill(text, "22.05.8") == BackfillRecord(
        window_s=259_200, max_job_assoc=7, busy_nodes=True, searches_from_start=False
    )
    settings = {"SLURM_VERSION": "24.11.5", "SchedulerParameters": "bf_interval=-1"}
    read = slurm_conf.scheduling({**settings, "ResvOverRun": "5 min"})
    assert (read.backfills, read.reservation_overrun_s) == (False, 300)


@pytest.mark.parametrize(("setting", "hours"), [("0 min", 2), ("60 min", 3), ("UNLIMITED", None)])
def test_running_jobs_may_take_their_over_time(fit, hold, configure, setting, hours):
    configure(policy=slurm_conf.policy({"OverTimeLimit": setting}))
    hold("n1", 2, cpus=32)
    (option,) = fit(f"-N3 {SHORT}")
    assert (option["starts_by"] and hours_until(option)) == hours


def test_a_job_goes_before_those_that_it_may_preempt(fit, slurm, one_free_node, wait, configure):
    slurm.qos[:] = [
        QosRecord(name="normal", preemption=PreemptionRecord(qos=("low",))),
        QosRecord(name="low"),
    ]
    wait(2, "n[1-2]", 2, qos="low")
    assert not fit(f"-q normal {LONG}")[0]["fits_now"]
    configure(preempts=True, preempt_type="qos")
    assert fit(f"-q normal {LONG}")[0]["fits_now"]


def test_the_main_scheduler_ignores_plans_until_a_job_ahead_stops_it(fit, one_free_node, wait):
    wait(2, "n[1-2]", 2, reason="QOSMaxGRESPerUser")
    assert fit(LONG)[0]["fits_now"]
    wait(3, reason="Resources")
    assert not fit(LONG)[0]["fits_now"]


def test_a_job_over_a_limit_gets_no_nodes_kept_whatever_its_reason(
    fit, slurm, one_free_node, wait, free, limit
):
    slurm.add_association("ml", user="bob")
    wait(2, reason="Resources")
    free("n1")
    assert not fit(LONG)[0]["fits_now"]
    limit("MaxTRESPU", 100, "cpu")
    assert fit(LONG)[0]["fits_now"]


@pytest.mark.parametrize(
    ("reason", "verdict"), [("QOSMaxCpuPerUserLimit", "later"), ("QOSMaxJobsPerUserLimit", "now")]
)
def test_a_job_that_waits_for_a_limit_on_resources_uses_up_a_turn(
    fit, one_free_node, wait, configure, reason, verdict
):
    configure("bf_max_job_user=1")
    wait(2, "n[1-2]", 2)
    wait(3, user="ines", reason=reason)
    assert fit(SHORT)[0]["verdict"] == verdict


def test_the_room_under_a_limit_may_go_to_a_job_that_waited_for_it(fit, wait, free, limit):
    limit("MaxTRESPU", 40, "cpu")
    free("n1")
    waiting = wait(1, user="ines", reason="QOSMaxCpuPerUserLimit")
    (option,) = fit("-c9 -t 30")
    assert option["verdict"] == "unknown"
    assert f"can give what is left to job {waiting.job_id}." in option["explanation"]
    assert fit("-c8 -t 30")[0]["fits_now"]


@pytest.mark.parametrize(("version", "verdict"), [("22.05.8", "unknown"), ("24.11.5", "now")])
def test_an_older_slurm_does_not_flag_a_busy_node_that_it_keeps(
    privately, slurm, hold, version, verdict
):
    slurm.about = replace(slurm.about, version=version)
    hold("n2", cpus=4)
    assert privately("-w n2").verdict == verdict
    assert privately("-w n3").verdict == "now"


def test_a_plan_that_counts_on_preempting_stands(fit, slurm, hold, wait, free, configure):
    slurm.qos[:] = [
        QosRecord(name="normal", preemption=PreemptionRecord(qos=("low",))),
        QosRecord(name="low"),
    ]
    policy = PolicyRecord(memory_per_cpu_mib=1024, preemption=PreemptionRecord(modes=("cancel",)))
    configure(preempt_type="qos", preempts=True, policy=policy)
    for node, hours, qos in (("n1", 5, "low"), ("n2", 2, "normal"), ("n3", 9, "normal")):
        hold(node, hours, cpus=32, qos=qos, started_at=now() - timedelta(hours=1))
    free("n2")
    wait(2, "n[1-2]", 2, reason="Resources")
    assert fit("-q normal -t 1:00:00")[0]["fits_now"]
    assert not fit("-q normal -t 3:00:00")[0]["fits_now"]


def test_a_place_that_may_start_it_at_once_goes_before_a_sure_wait(privately, slurm, hold):
    slurm.add_partition("other", nodelist="n4")
    slurm.add_node("n4", flags=("PLANNED",), partitions=("other",))
    for name in ("n1", "n2", "n3"):
        hold(name, cpus=32, user="ines")
    assert privately(SHORT).explanation.startswith("There is room on n4")


def test_a_node_of_a_plan_that_may_move_is_not_promised(fit, hold, wait, free):
    started = now() - timedelta(hours=1)
    hold("n1", 1, cpus=32, started_at=started)
    hold("n3", 2, cpus=16, started_at=started)
    hold("n2", 1, cpus=32, started_at=started)
    free("n1")
    ahead = wait(2, "n[2-3]", 2)
    (option,) = fit("-c16 -t 20:00:00")
    assert option["verdict"] == "unknown"
    assert f"last pass kept n3 for job {ahead.job_id}" in option["explanation"]


def test_a_job_that_has_room_is_not_put_behind_the_queue_by_a_late_begin(fit, one_free_node, wait):
    wait(3)
    (option,) = fit("-c1 -t 10 --begin=now+30hours")
    assert hours_until(option) == 30


@pytest.mark.parametrize(("version", "verdict"), [("22.05.8", "unknown"), ("24.11.5", "now")])
def test_an_older_slurm_does_not_count_the_shards_of_hidden_jobs(
    privately, slurm, hold, version, verdict
):
    slurm.about = replace(slurm.about, version=version)
    slurm.add_node("n1", gpus=1, other_gres=gres.others("gpu:h100:1,shard:h100:4", ""))
    assert privately("--gres=shard:4").verdict == "now"
    hold("n1", cpus=2)
    assert privately("--gres=shard:4").verdict == verdict


def test_without_backfill_a_job_whose_nodes_are_spoken_for_stops_no_other(
    fit, slurm, one_free_node, wait, configure
):
    configure(backfills=False)
    job = wait(1, reason="Resources")
    slurm.change_job(job.job_id, shape=replace(job.shape, exclude="n1"))
    assert "strict order" in fit(SHORT)[0]["explanation"]
    slurm.change_job(job.job_id, reason="ReqNodeNotAvail, May be reserved for other job")
    assert fit(SHORT)[0]["fits_now"]
