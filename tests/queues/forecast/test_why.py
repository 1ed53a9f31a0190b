from datetime import timedelta
from pathlib import Path

import pytest

from queues.forecast import reasons
from queues.scheduler.records import ShapeRecord
from tests.support.fake import now


@pytest.fixture
def waiting(slurm):
    slurm.add_node("g1", gpus=8)
    return lambda reason, **more: slurm.add_job(
        **{"reason": reason, "qos": "normal", "priority": 5, **more}
    )


def test_every_reason_code_has_plain_words():
    codes = Path(__file__).with_name("reason_codes.txt").read_text().split()
    assert len(codes) > 200
    assert [code for code in codes if reasons.explain(code) is None] == []
    assert reasons.explain("QOSMaxGRESPerJob").is_fatal
    assert not reasons.explain("MaxCpuRunMinsPerUser").is_fatal


@pytest.mark.parametrize(
    ("sentence", "kind"),
    [
        ("job requeued in special exit state", "HOLD"),
        ("launch failure limit exceeded requeued held", "HOLD"),
        ("License request 'ansys:4' is no longer valid, holding job", "HOLD"),
        ("Job's account not known, so it can't use this partition (a allows b)", "ACCESS"),
        ("Job's QOS not known, so it can't use this partition (a allows b)", "ACCESS"),
        ("Reservation gpu_course was deleted", "RESERVATION"),
        ("Reservation gpu_course is invalid", "RESERVATION"),
    ],
)
def test_a_sentence_in_place_of_a_code_has_plain_words(sentence, kind):
    assert reasons.explain(sentence).kind.name == kind


def test_an_unknown_code_is_shown_as_it_is(why, waiting):
    answer = why(waiting("Gremlins"))
    assert (answer["explanation"], answer["will_start"]) == ("Slurm says: Gremlins", None)


def test_slurms_reason_leads_and_the_others_follow(why, waiting, hold, limit, slurm):
    limit("MaxTRESPU", 8, "gres/gpu")
    mine = hold("g1", 2, gpus=range(6), user="ines")
    slurm.add_reservation("m", "g1", starts_in_h=3, flags=("MAINT",), users=("root",))
    answer = why(waiting("QOSMaxGRESPerUser", gpus=4))
    assert [one["kind"] for one in answer["hindrances"]] == ["limit", "resources", "reservation"]
    assert (
        f"8 GPUs per user, with 6 in use by job {mine.job_id}, and this asks for 4"
        in answer["explanation"]
    )
    assert "A time limit of 1 h would fit at" in answer["hindrances"][2]["text"]
    assert answer["will_start"] is True


def test_a_jobs_page_dates_its_start_only_where_its_wait_has_an_end(waiting, hold, collect, visit):
    hold("g1", 2, gpus=range(8), user="bob")
    jobs = [waiting(reason, gpus=4) for reason in ("Resources", "Gremlins")]
    collect()
    dated, unknown = (visit(f"/clusters/alpha/jobs/{job.job_id}/") for job in jobs)
    room_at = dated.text("#explanation").rpartition(" by ")[2].rstrip(".")
    assert dated.text("#starts-by b") == f"By about {room_at}"
    assert unknown.text("#starts-by").startswith("None, since only part")


def test_a_limit_names_its_gpu_model_as_the_pages_do(why, waiting, limit):
    limit("MaxTRESPU", 2, "gres/gpu:h100")
    job = waiting("QOSMaxGRESPerUser", gpus=3, gpu_types=("h100",), tres="gres/gpu:h100=3")
    assert "allows 2 H100 GPUs per user" in why(job)["explanation"]


def test_a_chain_of_dependencies_is_followed_to_its_dead_end(why, waiting, slurm, visit):
    failed = slurm.add_past_job(state="FAILED")
    dead = waiting("DependencyNeverSatisfied", dependency=f"afterok:{failed.job_id}(failed)")
    last = waiting("Dependency", dependency=f"afterany:{dead.job_id}(unfulfilled)")
    either = waiting(
        "Dependency", dependency=f"afterok:{dead.job_id}(unfulfilled)?afterok:9(unfulfilled)"
    )
    answer = why(last)
    assert answer["will_start"] is False
    assert f"That in turn waits for job {failed.job_id} to succeed" in answer["explanation"]
    assert why(either)["will_start"] is True
    assert visit("/jobs/?state=stuck").column("State") == ["Cannot start"] * 2
    assert len(visit("/admin/stuck/").all("tbody tr")) == 2


@pytest.mark.parametrize(
    ("partition", "job", "because"),
    [
        (
            {"max_time_s": 3600},
            {"reason": "PartitionConfig"},
            "Partition main allows 1 h per job, and this asks for 2 h.",
        ),
        ({"deny_accounts": ("ml",)}, {}, "does not take account ml"),
        ({"allow_qos": ("high",)}, {}, "does not take"),
        ({"state": "DOWN"}, {}, "is down"),
        (
            {},
            {"shape": ShapeRecord(max_nodes=1, gpus=9), "reason": "BadConstraints"},
            "the most is 8 GPUs",
        ),
    ],
)
def test_a_job_that_cannot_start_is_flagged_with_the_cause(
    why, waiting, slurm, visit, partition, job, because
):
    slurm.add_partition("main", **partition)
    job = waiting(**{"reason": "", **job})
    answer = why(job)
    assert (answer["will_start"], because in answer["explanation"]) == (False, True)
    assert visit(f"/clusters/alpha/jobs/{job.job_id}/").text("#job-state") == "Cannot start"
    assert "cannot start" in visit("/clusters/alpha/").text("#my-jobs")


def test_the_flag_goes_once_the_job_can_start(waiting, slurm, collect, visit):
    slurm.add_partition("main", max_time_s=3600)
    job = waiting("PartitionTimeLimit")
    collect()
    slurm.change_job(job.job_id, time_limit_s=600, reason="Priority")
    collect()
    assert visit("/jobs/").column("State") == ["Pending"]


def test_an_offered_change_is_sent_to_slurm(waiting, slurm, collect, visit, web, workers):
    slurm.add_partition("main", max_time_s=3600)
    job = waiting("PartitionTimeLimit")
    collect()
    page = visit(f"/clusters/alpha/jobs/{job.job_id}/")
    (action,), (setting,) = (
        page.attributes("#remedies form", "action"),
        page.attributes("#remedies button", "value"),
    )
    with workers():
        assert web.post(action, {"setting": "UserID=root"}).status_code == 404
        web.post(action, {"setting": setting})
    assert slurm.acted == [f"change {job.job_id} TimeLimit=01:00:00"]


def test_rank_counts_the_tasks_that_compete(why, waiting):
    first = waiting("Resources", priority=9, task_count=3)
    waiting("JobHeldUser", priority=0)
    waiting("Dependency", priority=99)
    answer = why(waiting("Priority"))
    assert (answer["rank"], answer["rank_of"]) == (4, 4)
    assert (
        f"3 jobs of higher priority are ahead of it, led by job {first.job_id}"
        in answer["explanation"]
    )


def test_like_jobs_give_a_spread_once_there_are_enough(why, waiting, slurm):
    def waited(minutes, **more):
        start = now() - timedelta(hours=2)
        slurm.add_past_job(
            submitted_at=start - timedelta(minutes=minutes), started_at=start, **more
        )

    for minutes in (10, 20, 30, 40, 50):
        waited(minutes, gpus=4)
    waited(999, gpus=1)
    assert why(waiting("Priority", gpus=4))["recent_waits"] == {
        "count": 5,
        "median_s": 1800,
        "low_s": 840,
        "high_s": 2760,
    }
    assert why(waiting("Priority", gpus=1))["recent_waits"]["median_s"] is None


def test_a_task_finds_its_array_and_a_running_job_is_not_waiting(why, waiting, slurm, hold):
    array = slurm.add_task(7, "[3-9]", reason="JobHeldUser")
    assert (why("7_5")["job_id"], why("7_5")["will_start"]) == (array.job_id, None)
    assert why(hold("g1"))["reason"] is None


def test_every_idle_gpu_has_one_cause_now_and_over_time(
    slurm, hold, waiting, collect, visit, wait, limit
):
    for name, more in {"full": {}, "off": {"state": "DOWN"}}.items():
        slurm.add_node(name, gpus=4, **more)
    strander = hold("full", gpus=[0], cpus=32, user="ines")
    limit("MaxTRESPU", 2, "gres/gpu")
    waiting("QOSMaxGRESPerUser", gpus=2)
    waiting("Resources", gpus=1, user="bob")
    for _ in range(5):
        collect()
        wait(minutes=15)
    page = visit("/admin/idle/?period=week")
    assert page.column("Now", "#causes-alpha") == ["3", "2", "1", "5", "4"]
    assert page.column("GPU-hours", "#causes-alpha") == ["3", "2", "1", "5", "4"]
    assert f"Job {strander.job_id} of ines holds 32 of its 32 CPUs with 1 GPU" in page.text(
        "#stranders-alpha"
    )
    assert "allows 2 GPUs per user, with 1 in use" in page.text("#held-alpha")


def test_a_wide_pipeline_is_explained_in_few_queries(
    why, waiting, collect, django_assert_max_num_queries
):
    layer = [waiting("Priority")]
    for _ in range(7):
        after = ",".join(f"afterok:{job.job_id}(unfulfilled)" for job in layer)
        layer = [waiting("Dependency", dependency=after) for _ in range(4)]
    with django_assert_max_num_queries(500):
        assert why(layer[0])["will_start"] is True


def test_waiting_for_a_running_task_of_a_stuck_array_is_fine(why, waiting, slurm, visit):
    slurm.add_task(50, "[2-9]", job_id=50, reason="PartitionTimeLimit")
    slurm.add_task(50, "1", on="g1")
    one, whole = (
        waiting("Dependency", dependency=f"afterok:50_{task}(unfulfilled)") for task in "1*"
    )
    assert [why(job)["will_start"] for job in (one, whole)] == [True, False]
    assert visit("/jobs/?state=stuck").column("Job")[0] == str(whole.job_id)
    assert str(one.job_id) not in visit("/jobs/?state=stuck").column("Job")


def test_a_long_queue_is_judged_over_several_collections(slurm, cluster, collect, monkeypatch):
    monkeypatch.setattr("queues.forecast.stuck.BUDGET_S", 0)
    slurm.add_node("n1")
    for _ in range(510):
        slurm.add_job(cpus=999, name="too large", reason="PartitionConfig")
    stuck = []
    for _ in range(2):
        collect()
        stuck.append(cluster.jobs.exclude(stuck_on="").count())
    assert stuck == [500, 510]
