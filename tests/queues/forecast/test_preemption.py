"""The expected values are those that Slurm gave on one node with these settings."""

from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from queues.backends.slurm.values import preemption, slurm_conf
from queues.scheduler.records import QosRecord
from tests.support.fake import now


@pytest.fixture
def centre(slurm):
    def building(mode, kind="partition_prio", low=(), **settings):
        usual = {"SLURM_VERSION": "24.11.5", "SelectTypeParameters": "CR_CORE_MEMORY"}
        usual |= {"DefMemPerCPU": "100", "PreemptType": f"preempt/{kind}", "PreemptMode": mode}
        slurm.about = replace(slurm.about, scheduling=slurm_conf.scheduling(usual | settings))
        off = slurm_conf.policy({"PreemptMode": "OFF"})
        slurm.add_partition("main", nodelist="n1", priority_tier=5, policy=off)
        slurm.add_partition("safe", nodelist="n1", policy=off)
        slurm.add_partition("low", nodelist="n1", policy=slurm_conf.policy(dict(low)))
        slurm.add_node("n1", 4, cpus=8, memory_mib=64000, partitions=("main", "safe", "low"))

    return building


def minutes_until(option):
    return round((datetime.fromisoformat(option["starts_by"]) - now()) / timedelta(minutes=1))


def test_only_as_many_jobs_of_a_lower_tier_yield_as_are_needed(centre, hold, fit):
    centre("CANCEL")
    first, second, *_ = (hold("n1", cpus=2, partition="low") for _ in range(3))
    assert fit("-p main -c2")[0]["notes"] == []
    (option,) = fit("-p main -c6")
    assert option["verdict"] == "now"
    assert option["notes"] == [
        f"It would preempt 2 jobs of partition low, probably jobs {first.job_id} and"
        f" {second.job_id}, which would be cancelled."
    ]


def test_a_partition_can_be_exempt_and_an_equal_tier_preempts_nothing(centre, hold, fit):
    centre("REQUEUE")
    hold("n1", 1, cpus=4, partition="safe")
    hold("n1", 2, cpus=4, partition="low")
    assert minutes_until(option := fit("-p main -c6")[0]) == 60
    assert "once Slurm has preempted" in option["explanation"]
    assert minutes_until(fit("-p safe -c6")[0]) == 120


def test_a_suspended_job_keeps_its_memory_and_gpus(centre, hold, fit):
    centre("GANG,SUSPEND")
    hold("n1", 2, range(4), cpus=8, memory_mib=60000, partition="low")
    assert "would be suspended" in fit("-p main -c4")[0]["notes"][0]
    assert minutes_until(fit("-p main --gres=gpu:1")[0]) == 120
    assert minutes_until(fit("-p main --mem=10000")[0]) == 120


def test_the_exempt_time_and_the_grace_time_put_the_start_off(centre, hold, fit):
    centre("CANCEL", low={"GraceTime": "300"}, PreemptExemptTime="00:30:00")
    hold("n1", cpus=8, partition="low", started_at=now() - timedelta(minutes=10))
    assert minutes_until(fit("-p main")[0]) == 25
    assert fit("-p low")[0]["notes"] == [
        "It can be preempted after its first 30 min by jobs of a partition with a higher tier,"
        " and is then cancelled."
    ]


def test_a_job_of_high_priority_can_be_exempt(centre, hold, fit):
    centre("CANCEL", PreemptParameters="min_exempt_priority=1000")
    hold("n1", cpus=4, partition="low", priority=1000)
    hold("n1", cpus=4, partition="low", priority=1001)
    assert [fit(f"-p main -c{n}")[0]["verdict"] for n in (4, 5)] == ["now", "later"]


def test_a_qos_preempts_only_those_on_its_list(centre, slurm, hold, fit):
    centre("REQUEUE", "qos")
    slurm.qos = [
        QosRecord(name="normal", preemption=preemption.parse({"Preempt": "spot"})),
        QosRecord(name="spot", preemption=preemption.parse({"PreemptMode": "cancel"})),
    ]
    slurm.associations[0] = replace(slurm.associations[0], qos=("normal", "spot"))
    hold("n1", cpus=4, qos="spot")
    hold("n1", cpus=4)
    assert "1 job of QOS spot" in fit("-p main -q normal -c4")[0]["notes"][0]
    assert fit("-p main -q normal -c5")[0]["verdict"] == "later"
    (option,) = fit("-p main -q spot")
    assert option["verdict"] == "later"
    assert option["notes"] == ["It can be preempted by jobs of QOS normal, and is then cancelled."]


def test_within_a_qos_a_waiting_job_preempts_those_of_lower_priority(centre, slurm, hold, why):
    centre("WITHIN,CANCEL", "qos")
    victim = hold("n1", cpus=8, priority=50)
    above, below = (slurm.add_job(qos="normal", priority=n, reason="Resources") for n in (51, 50))
    assert f"probably job {victim.job_id}" in str(why(above))
    assert "would preempt" not in str(why(below))


def test_hidden_jobs_are_neither_named_nor_counted_on(centre, slurm, hold, fit):
    centre("CANCEL")
    slurm.about = replace(slurm.about, private_data=("jobs",))
    slurm.forget_job(hold("n1", cpus=8, partition="low").job_id)
    (option,) = fit("-p main")
    assert (option["verdict"], option["waits"]) == ("unknown", None)
    assert "It starts sooner if it can preempt jobs that you cannot see." in option["notes"]
    assert "partition low" not in str(option)
