"""Each reason and start time here is what Slurm gave such a job in a lab."""

from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from queues.forecast import reasons
from queues.scheduler.records import QosRecord, ShapeRecord
from tests.support.fake import now


@pytest.fixture
def waiting(slurm):
    slurm.add_node("n1", partitions=("main", "debug"))
    slurm.add_partition("debug", max_time_s=1800)
    return lambda reason, **more: slurm.add_job(
        **{"reason": reason, "qos": "normal", "priority": 5, **more}
    )


@pytest.fixture
def is_flagged(why, cluster):
    """Whether a job is said to be unable to start. Its page and the lists must agree."""

    def asking(job):
        says_so = why(job)["will_start"] is False
        assert says_so == bool(cluster.jobs.get(job_id=job.job_id).stuck_on)
        return says_so

    return asking


def later(hours):
    return now() + timedelta(hours=hours)


def start_of(answer):
    return answer["starts_by"] and datetime.fromisoformat(answer["starts_by"])


@pytest.mark.parametrize("reason", ["", "Priority", "Resources", "Dependency", "BeginTime"])
def test_a_limit_is_no_proof_until_slurm_names_it(waiting, is_flagged, reason):
    assert not is_flagged(waiting(reason, partition="debug"))
    assert not is_flagged(waiting(reason, shape=ShapeRecord(max_nodes=1, cpus_per_task=99)))


def test_a_limit_that_slurm_has_not_named_is_still_pointed_out(waiting, why, visit):
    job = waiting("Dependency", partition="debug", dependency="afterany:9(unfulfilled)")
    answer = why(job)
    assert (answer["will_start"], answer["starts_by"]) == (None, None)
    assert "allows 30 min per job" in answer["explanation"]
    assert visit(f"/clusters/alpha/jobs/{job.job_id}/").text("#why-title") == "It may never start"


def test_another_limit_in_slurms_reason_confirms_nothing(waiting, is_flagged, limit):
    limit("MaxWallPJ", 60)
    limit("MaxTRESPU", 2, "cpu")
    assert not is_flagged(waiting("QOSMaxJobsPerUserLimit"))
    assert is_flagged(waiting("QOSMaxCpuPerUserLimit"))
    assert is_flagged(waiting("QOSMaxWallDurationPerJobLimit"))


def test_a_start_time_takes_the_flag_off_at_once(waiting, is_flagged, limit, slurm, why, collect):
    limit("MaxTRESPJ", 2, "cpu")
    job = waiting("QOSMaxCpuPerJobLimit")
    assert is_flagged(job)
    slurm.change_job(job.job_id, expected_start_at=later(5))
    assert not is_flagged(job)
    answer = why(job)
    assert (answer["will_start"], answer["starts_by"]) == (None, None)
    assert "allows 2 CPUs per job" in answer["explanation"]


def test_a_limit_that_other_nodes_would_meet_is_no_proof(waiting, is_flagged, limit):
    limit("MaxTRESPJ", 8, "cpu")
    assert not is_flagged(waiting("QOSMaxCpuPerJobLimit"))


@pytest.mark.parametrize("partitions", ["debug,main", "main,debug", "debug,unread"])
def test_one_partition_that_takes_it_is_enough(waiting, is_flagged, why, partitions):
    job = waiting("PartitionTimeLimit", partition=partitions)
    assert not is_flagged(job)


def test_every_partition_or_qos_has_to_bar_it(waiting, is_flagged, slurm, limit):
    limit("MaxTRESPJ", 2, "cpu")
    slurm.qos.append(QosRecord(name="wide"))
    slurm.add_partition("main", max_time_s=3600, allow_qos=("normal", "wide"))
    assert is_flagged(waiting("PartitionTimeLimit", partition="debug,main"))
    assert not is_flagged(waiting("QOSMaxCpuPerJobLimit", qos="normal,wide", time_limit_s=60))


def test_a_hold_for_bad_constraints_counts_in_every_partition(waiting, is_flagged):
    assert is_flagged(waiting("BadConstraints", priority=0, partition="debug,main"))


def test_an_invalid_account_passes_where_accounts_are_not_enforced(waiting, is_flagged, slurm):
    job = waiting("InvalidAccount", partition="debug,main")
    assert is_flagged(job)
    slurm.about = replace(slurm.about, enforces=())
    slurm.change_job(job.job_id, partition="main")
    assert not is_flagged(job)


@pytest.mark.parametrize(
    ("node", "is_stuck"),
    [
        ({"flags": ("DRAIN",), "reason": "bad fan"}, True),
        ({"state": "DOWN", "flags": ("NOT_RESPONDING",), "reason": "bad fan"}, True),
        ({"state": "DOWN", "flags": ("NOT_RESPONDING",), "reason": "Not responding"}, False),
        ({"flags": ("DRAIN", "REBOOT_REQUESTED"), "reason": "Reboot ASAP"}, False),
        ({"flags": ("DRAIN", "POWER_DOWN"), "reason": "POWER_DOWN_ASAP"}, False),
    ],
)
def test_a_node_that_may_come_back_is_no_proof(waiting, is_flagged, slurm, node, is_stuck):
    slurm.add_node("n1", **node)
    assert is_flagged(waiting("ReqNodeNotAvail, UnavailableNodes:n1")) == is_stuck


def test_a_node_that_is_set_to_resume_dates_the_start(waiting, is_flagged, why, slurm):
    slurm.add_node("n1", flags=("DRAIN",), reason="firmware", resumes_at=(back := later(3)))
    job = waiting("ReqNodeNotAvail, UnavailableNodes:n1")
    assert not is_flagged(job)
    assert start_of(why(job)) == back


def test_busy_nodes_do_not_date_a_job_that_lacks_unavailable_ones(waiting, hold, why):
    hold("n1", cpus=32)
    answer = why(waiting("ReqNodeNotAvail, UnavailableNodes:n2"))
    assert (answer["starts_by"], "out of service" in answer["explanation"]) == (None, True)


def test_the_matching_task_of_a_stuck_array_may_have_run(waiting, is_flagged, slurm):
    slurm.add_task(50, "[2-9]", job_id=50, reason="PartitionTimeLimit")
    assert not is_flagged(waiting("Dependency", dependency="aftercorr:50_*(unfulfilled)"))


def test_the_last_of_many_alternatives_is_enough(waiting, is_flagged):
    failed = [f"afterok:{job_id}(failed)" for job_id in range(1, 25)]
    text = "?".join([*failed, "afterok:30(unfulfilled)"])
    assert not is_flagged(waiting("Dependency", dependency=text))


def test_behind_other_jobs_it_has_the_estimate_that_its_sentences_give(waiting, hold, why):
    running = hold("n1", 2, cpus=32)
    answer = why(waiting("Priority"))
    assert (start_of(answer), answer["estimate_source"]) == (running.ends_by, "nodeglass")
    assert {one["ends_by"] for one in answer["hindrances"]} == {answer["starts_by"]}
    assert answer["hindrances"][-1]["holder_ids"] == [running.job_id]


@pytest.mark.parametrize("hours", [1, 2, 6])
def test_slurms_plan_is_the_estimate_and_no_sentence_is_later(waiting, hold, why, hours):
    hold("n1", 2, cpus=32)
    job = waiting("Resources", expected_start_at=later(hours), planned_nodes="n1")
    answer = why(job)
    assert (start_of(answer), answer["estimate_source"]) == (job.expected_start_at, "slurm")
    ends = [datetime.fromisoformat(one["ends_by"]) for one in answer["hindrances"]]
    assert abs(max(ends) - job.expected_start_at) < timedelta(minutes=1)


def test_slurms_start_leaves_out_limits_so_ours_goes_first(waiting, hold, why, limit):
    limit("MaxJobsPU", 1)
    mine = hold("n1", 6, user="ines")
    answer = why(waiting("QOSMaxJobsPerUserLimit", expected_start_at=later(1)))
    assert (start_of(answer), answer["estimate_source"]) == (mine.ends_by, "nodeglass")
    assert answer["hindrances"][0]["limit"]["name"] == "MaxJobsPU"


def test_an_outdated_start_from_slurm_leaves_our_explanation(waiting, hold, why):
    running = hold("n1", 2, cpus=32)
    answer = why(waiting("Resources", expected_start_at=now(), planned_nodes="n1"))
    assert (start_of(answer), answer["estimate_source"]) == (running.ends_by, "nodeglass")


def test_an_arrays_last_task_names_those_that_fill_its_throttle(waiting, slurm, why):
    running = [slurm.add_task(7, task, on="n1").job_id for task in "23"]
    last = slurm.add_task(7, "4", reason="JobArrayTaskLimit", priority=5, qos="normal")
    assert why(last)["hindrances"][0]["holder_ids"] == running


def test_there_is_no_start_after_the_deadline(waiting, hold, why, visit, slurm):
    hold("n1", 5, cpus=32)
    job = waiting("Priority", deadline_at=later(3), expected_start_at=later(5), planned_nodes="n1")
    answer = why(job)
    assert (answer["will_start"], answer["starts_by"], answer["remedies"]) == (None, None, [])
    assert "or Slurm cancels it" in answer["explanation"]
    page = visit(f"/clusters/alpha/jobs/{job.job_id}/")
    assert page.text("#starts-by") == "None before its deadline."
    slurm.change_job(job.job_id, deadline_at=later(8))
    assert start_of(why(job)) == job.expected_start_at


def test_a_job_that_ends_at_its_deadline_holds_up_no_other(waiting, is_flagged):
    stuck = waiting("PartitionTimeLimit", partition="debug", deadline_at=later(3))
    assert is_flagged(stuck)
    assert not is_flagged(waiting("Dependency", dependency=f"afterany:{stuck.job_id}(unfulfilled)"))


def test_a_time_min_lets_a_job_past_its_partitions_limit(waiting, is_flagged, why):
    job = waiting("PartitionTimeLimit", partition="debug", min_time_s=600)
    assert not is_flagged(job)
    assert why(job)["will_start"] is True


def test_a_job_that_an_admin_has_let_past_a_limit_has_slurms_estimate(waiting, hold, why):
    hold("n1", 2, cpus=32)
    job = waiting("Resources", partition="debug", expected_start_at=later(2), planned_nodes="n1")
    answer = why(job)
    assert start_of(answer) == job.expected_start_at
    assert "limit" not in {one["kind"] for one in answer["hindrances"]}


def test_the_jobs_ahead_are_not_led_by_one_that_never_runs(waiting, why):
    waiting("PartitionConfig", priority=99, planned_nodes="n1", expected_start_at=later(9))
    first = waiting("Resources", priority=9)
    answer = why(waiting("Priority"))
    assert f"1 job of higher priority is ahead of it, led by job {first.job_id}" in str(answer)
    assert (answer["rank"], answer["rank_of"]) == (2, 2)


@pytest.mark.parametrize(
    ("code", "limit", "is_fatal"),
    [
        ("QOSMaxGRESPerNode", "MaxTRESPN", True),
        ("AssocMaxGRESMinutesPerJob", "MaxTRESMinsPJ", True),
        ("QOSMaxWallDurationPerJobLimit", "MaxWallPJ", True),
        ("QOSMinGRES", "MinTRESPJ", True),
        ("MaxGRESPerAccount", "MaxTRESPA", False),
        ("MaxCpuRunMinsPerUser", "MaxTRESRunMinsPU", False),
        ("AssocMaxJobsLimit", "MaxJobs", False),
        ("QOSMaxSubmitJobPerUserLimit", "MaxSubmitJobsPU", False),
        ("AssocGrpCPURunMinutesLimit", "GrpTRESRunMins", False),
        ("QOSGrpBillingMinutes", "GrpTRESMins", False),
        ("AssocGrpWallLimit", "GrpWall", False),
    ],
)
def test_a_reason_names_its_limit(code, limit, is_fatal):
    reason = reasons.explain(code)
    assert (reason.limit, reason.is_fatal) == (limit, is_fatal)


@pytest.mark.parametrize(
    "sentence",
    [
        "Requested topology configuration is not available",
        "Required nodes lack available resources",
        "No suitable topology unit found for segment",
        "Weight-based selection could not satisfy request within topology unit",
        "No available nodes in topology",
    ],
)
def test_a_sentence_about_topology_means_busy_nodes(sentence):
    assert reasons.explain(sentence).kind.name == "RESOURCES"


def test_a_job_that_slurm_queued_though_no_node_will_take_it_may_never_start(waiting, why):
    shape = ShapeRecord(max_nodes=1, exclusive=True, memory_mib=20_000, memory_per="cpu")
    answer = why(waiting("Resources", shape=shape))
    assert answer["will_start"] is None
    assert answer["explanation"].startswith("Partition main has no nodes for it.")


def test_a_job_at_max_time_may_have_given_no_time_limit(waiting, why, limit):
    limit("GrpTRESRunMins", 100_000, "cpu", used=0)
    answer = why(waiting("QOSGrpCPURunMinutesLimit", partition="debug", time_limit_s=1800))
    assert answer["will_start"] is None
    assert "If the job gave no --time" in answer["explanation"]


def test_no_start_is_promised_to_a_job_that_whole_cores_take_over_a_limit(
    waiting, why, slurm, limit
):
    slurm.add_node("n1", threads_per_core=2)
    slurm.add_node("n2", threads_per_core=2)
    limit("MaxTRESPU", 35, "cpu")
    shape = ShapeRecord(tasks=35, memory_mib=1024)
    assert why(waiting("QOSMaxCpuPerUserLimit", shape=shape))["will_start"] is not True


def test_nodes_that_are_called_unavailable_may_be_merely_busy(waiting, hold, why):
    hold("n1", cpus=32)
    answer = why(waiting("ReqNodeNotAvail, UnavailableNodes:n1"))
    assert answer["explanation"].startswith("It needs 4 CPUs on one node")
