"""Fit and why answer every viewer on random clusters, whatever PrivateData hides."""

import random
from dataclasses import replace
from datetime import datetime, timedelta
from urllib.parse import urlencode

import pytest

from queues.scheduler import sbatch_options
from queues.scheduler.records import PRIVATE_KINDS, LicenseRecord, LimitRecord, QosRecord
from queues.scheduler.settings import PolicyRecord, PreemptionRecord, SchedulingRecord
from tests.support.api import Api
from tests.support.fake import now

VIEWERS = ("alice", "bob", "sam", "nobody")  # a coordinator, a member, support, and no Unix user
PRIVACIES = [(), *((kind,) for kind in sorted(PRIVATE_KINDS - {"events"})), (*PRIVATE_KINDS,)]
ACCOUNTS = {"alice": "ml", "bob": "ml", "carol": "physics"}
OPTIONS = [
    ("-N1", "-N2", "-N1-3", "-N9"),
    ("-n2", "-n40", "--ntasks-per-node=4"),
    ("-c3", "-c64"),
    ("--gres=gpu:2", "--gpus=h100:10", "--gpus-per-node=a100:1", "--gres=shard:2", "-G1"),
    ("--mem=0", "--mem=300G", "--mem-per-cpu=8G"),
    ("-t10", "-t3-0", "-t0", "-t2:00:00 --time-min=10"),
    ("--exclusive", "--exclusive=user", "-s", "-O"),
    ("-Lansys:5", "-Lansys:11", "-Cib", "-C[ib|x]", "-wn1", "-xn[1-3]", "--switches=1"),
    ("-pmain", "-pother", "-pmain,other", "-pnosuch", "-qlow", "-Aml", "--reservation=course"),
    ("-a1-5", "-H", "--begin=now+1hour", "--deadline=now+3hours", "-dafterok:101", "--nice=9"),
]
LIMITS = [
    *(("GrpTRES", "cpu"), ("GrpTRES", "node"), ("GrpTRESMins", "gres/gpu"), ("GrpJobs", "")),
    *(("GrpTRESRunMins", "cpu"), ("GrpSubmitJobs", ""), ("GrpWall", ""), ("MaxWallPJ", "")),
    *(("MaxTRESPJ", "billing"), ("MaxTRESPN", "gres/gpu"), ("GrpTRES", "license/ansys")),
]
REASONS = (
    *("", "Priority", "Resources", "Licenses", "Dependency", "BeginTime", "JobHeldUser", "Odd"),
    *("PartitionTimeLimit", "QOSMaxCpuPerJobLimit", "AssocGrpCpuLimit", "AssocGrpGRESMinutes"),
    *("ReqNodeNotAvail, UnavailableNodes:n1", "Reservation", "BadConstraints", "InvalidAccount"),
)


def draw_line(dice):
    while True:
        line = " ".join(map(dice.choice, dice.sample(OPTIONS, dice.randint(1, 4))))
        try:
            return line, sbatch_options.read(line)
        except ValueError:
            continue


def draw_limits(dice):
    return tuple(
        LimitRecord(name=name, resource=resource, value=dice.choice([0, 4, 60, 9000]), used=used)
        for name, resource in dice.sample(LIMITS, dice.randint(0, 2))
        for used in [dice.choice([0, 8]) if name.startswith("Grp") else None]
    )


def draw_centre(slurm, dice):
    def policy():
        return PolicyRecord(
            memory_per_cpu_mib=dice.choice([None, 2000]),
            whole_nodes=dice.random() < 0.1,
            exclusive_user=dice.random() < 0.2,
            preemption=PreemptionRecord(modes=("requeue",)),
        )

    preempt_type = dice.choice(["", "qos", "partition_prio"])
    scheduling = SchedulingRecord(
        policy=policy(),
        backfills=dice.random() < 0.8,
        preempts=bool(preempt_type),
        preempt_type=preempt_type,
        priority_weights=(("fairshare", 100), ("jobsize", 10), ("assoc", 1), ("gres/gpu", 5)),
    )
    slurm.about = replace(slurm.about, scheduling=scheduling)
    slurm.associations[:] = [
        replace(one, qos=("normal", "low"), limits=draw_limits(dice)) for one in slurm.associations
    ]
    preempting = PreemptionRecord(qos=("low",))
    slurm.qos[:] = [QosRecord(name="normal", preemption=preempting)]
    slurm.qos.append(QosRecord(name="low", limits=draw_limits(dice)))
    slurm.add_partition("main", is_default=True, nodelist="n[1-4]", policy=policy())
    slurm.add_partition("other", nodelist="n[3-4]", max_time_s=3600, priority_tier=2)
    for number in range(1, 5):
        slurm.add_node(
            f"n{number}",
            gpus=dice.choice([0, 8]),
            model=dice.choice(["h100", "a100"]),
            flags=dice.choice([(), (), (), ("DRAIN",), ("PLANNED",), ("POWERED_DOWN",)]),
            features=dice.choice([(), ("ib",)]),
            partitions=("main", "other")[: 1 + (number > 2)],
        )
    slurm.add_reservation("course", "n4", starts_in_h=dice.choice([-1, 1]), users=("bob",))
    slurm.all_licenses = [LicenseRecord(name="ansys", total=10, free=2)]


def draw_jobs(slurm, dice):
    """Returns those that wait."""

    def owner():
        user = dice.choice(list(ACCOUNTS))
        return {"user": user, "account": ACCOUNTS[user], "qos": dice.choice(["normal", "low"])}

    for at, node in enumerate(dice.sample(list(slurm.all_nodes.values()), 3)):
        held = {"cpus": dice.choice([4, 32]), "licenses": "" if at else "ansys:8"}
        held |= dice.choice([{}, {}, {"time_limit_s": float("inf")}])
        slurm.add_job(on=node.name, gpu_indices=range(len(node.gpus) // 2), **owner(), **held)
    for _ in range(5):
        _, request = draw_line(dice)
        start = now() + timedelta(hours=dice.choice([-1, 1, 9]))
        yield slurm.add_job(
            **owner(),
            **dice.choice([{}, {}, {"expected_start_at": start, "planned_nodes": "n3"}]),
            **{name: getattr(request, name) for name in ("licenses", "reservation")},
            partition=request.partition or "main",
            shape=dice.choice([request.shape, request.shape, None]),
            time_limit_s=request.time_s or 3600,
            reason=dice.choice(REASONS),
            priority=dice.choice([0, 5, 50, 500]),
            dependency=dice.choice(["", "", "", "singleton", "afterok:104(unfulfilled)?after:9"]),
        )


@pytest.mark.parametrize("seed", range(len(PRIVACIES)))
def test_every_viewer_gets_an_answer_that_agrees_with_itself(slurm, make_private, as_, seed):
    dice = random.Random(seed)
    draw_centre(slurm, dice)
    waiting = list(draw_jobs(slurm, dice))
    make_private(*PRIVACIES[seed % len(PRIVACIES)])
    for name in VIEWERS:
        browser = as_(name)
        api = Api(browser.user, "read")
        for line, _ in (draw_line(dice) for _ in range(2)):
            browser.visit(f"/fit/?{urlencode({'sbatch': line})}")
            options = api.items("/fit", sbatch=line)
            assert all(one["fits_now"] or one["explanation"] for one in options), line
        seen = {one["job_id"] for one in api.items("/jobs")}
        for job in (one for one in waiting if one.job_id in seen):
            browser.visit(f"/clusters/alpha/jobs/{job.job_id}/")
            why = api.get(f"/clusters/alpha/jobs/{job.job_id}/why")
            check(why, seen)


def check(why, seen):
    assert why["will_start"] is not False or not why["expected_start_at"]
    assert all(seen >= {*one["job_ids"], *one["holder_ids"]} for one in why["hindrances"])
    if why["starts_by"]:
        ends = (datetime.fromisoformat(one["ends_by"]) for one in why["hindrances"])
        assert max(ends) <= datetime.fromisoformat(why["starts_by"]) + timedelta(minutes=1)
