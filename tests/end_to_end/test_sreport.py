"""Reports against sreport. Real jobs run for seconds, which accounting is then told were hours."""

import csv
import io
import time
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from queues.collector import cycle
from queues.limits import periods
from queues.models import Job, Split
from tests.support.lab import Lab
from tests.support.machine import eventually

LASTS = timedelta(days=4)
TIMES = {
    "job": ("time_submit", "time_eligible", "time_start", "time_end"),
    "step": ("time_start", "time_end"),
    "suspend": ("time_start", "time_end"),
    "event": ("time_start", "time_end"),
}
TRES = {"cpu": "cpu_s", "gres/gpu": "gpu_s", "billing": "billing_s", "node": "node_s"}
GPU = ("-p", "gpu", "-t", "30", "--mem=1G")


def work(lab):
    def start(user, *options):
        job_id = lab.submit(user, *GPU, *options)
        eventually(lambda: lab.state_of(job_id) == "RUNNING")
        return str(job_id)

    def then(*command):
        time.sleep(1)
        lab.run(*command)

    start("alice", "-N2", "-w", "gpu[01-02]", "--gres=gpu:h100:2", "-c6")
    twice = start("bob", "-w", "gpu01", "--gres=gpu:h100:3", "-c4")
    start("carol", "-A", "old", "-w", "gpu04", "--gres=gpu:v100:1,gpu:a100:2")
    requeued = start("bob", "-w", "gpu02", "--gres=gpu:1", "-c10", "--requeue")
    cancelled = start("carol", "-w", "gpu04", "-c8")
    then("scontrol", "suspend", twice)
    then("scontrol", "requeue", requeued)
    then("scontrol", "resume", twice)
    eventually(lambda: lab.state_of(requeued) == "PENDING")
    lab.run("scontrol", "update", f"JobId={requeued}", "StartTime=now")
    eventually(lambda: lab.state_of(requeued) == "RUNNING")
    then("scontrol", "suspend", f"{twice},{cancelled}")
    then("scontrol", "update", "NodeName=gpu06", "State=DOWN", "Reason=power")
    then("scancel", cancelled)
    then("scontrol", "resume", twice)
    then("scancel", "--partition=gpu")


@pytest.fixture(scope="module")
def stretched(version):
    """The lab, and the midnight before its first job."""
    with Lab(f"{version}-testsreport").started("MinJobAge=2") as lab:
        lab.run("sacctmgr", "-i", "add", "account", "old", "parent=physics")
        lab.run("sacctmgr", "-i", "add", "user", "carol", "account=old")
        began = int(time.time())
        work(lab)
        first = periods.midnight(datetime.now(UTC).date() - timedelta(days=6))
        factor = int(LASTS.total_seconds() / (time.time() - began)) | 1
        eventually(lambda: not lab.run("squeue", "-h", "-t", "all"), 120)
        eventually(lambda: "Unknown" not in lab.run("sacct", "-aXDn", "-o", "End"))
        lab.run("sacctmgr", "-i", "delete", "user", "carol", "account=old")
        lab.run("sacctmgr", "-i", "delete", "account", "old")
        origin, sql = int(first.timestamp()) + 12_345, []
        for table, columns in TIMES.items():
            for one in columns:
                moved = f"{origin} + greatest(-1, cast({one} as signed) - {began}) * {factor}"
                sql.append(f"update lab_{table}_table set {one} = {moved} where {one} > 0;")
        sql.append(f"update lab_job_table set time_suspended = time_suspended * {factor};")
        lab.run("mariadb", "slurm_acct_db", stdin="\n".join(sql))
        lab.run("sacctmgr", "-i", "rollup", stamp(first), stamp(first + timedelta(days=6)))
        yield lab, first


def stamp(moment):
    return f"{moment:%Y-%m-%dT%H:%M:%S}"


@pytest.fixture
def slurm(stretched, tmp_path_factory, settings):
    settings.HISTORY = replace(settings.HISTORY, everyone=True, backfill=timedelta(days=9))
    backend = stretched[0].backend("dana", tmp_path_factory.mktemp("s"))
    yield backend
    backend.disconnect()


def sreport(lab, report, start, end, columns, tres):
    command = "sreport", "-nP", "-t", "Seconds", "-T", tres, "cluster", report
    text = lab.run(*command, f"start={stamp(start)}", f"end={stamp(end)}", f"format={columns}")
    return [line.split("|") for line in text.splitlines()]


def by_user(lab, start, end, tres):
    rows = sreport(lab, "AccountUtilizationByUser", start, end, "Account,Login,TresName,Used", tres)
    return +Counter({(name, a.strip(), user): int(s) for a, user, name, s in rows if user})


def test_reports_agree_with_sreport(stretched, cluster, collect, web):
    (lab, first), hour = stretched, timedelta(hours=1)
    for _ in range(20):
        collect()
        if not Job.objects.filter(is_suspension_in_doubt=True).exists():
            break
    cycle.collect(cluster, ["ledger", "rollups"])
    assert Job.objects.filter(is_booked=True).count() == Job.objects.count() == 6
    assert Job.objects.exclude(run_marks=None).count() == 1
    days = [(24 * day, 24 * day + 24) for day in range(5)]
    for hours in (*days, (0, 144), (24, 72), *((at, at + 17) for at in range(5, 100, 13))):
        start, end = (first + hour * one for one in hours)
        ours = Counter()
        for (_, user, account), usage in periods.between(start, end, [cluster]).items():
            ours |= {(name, account, user): getattr(usage, TRES[name]) for name in TRES}
        assert ours == by_user(lab, start, end, ",".join(TRES)), hours

    start, end = first + 24 * hour, first + 96 * hour
    slurms = by_user(lab, start, end, "gres/gpu")
    query = f"first={start.date()}&last={(end - hour).date()}"
    text = web.get(f"/clusters/alpha/accounts/root/use.csv?{query}").content.decode("utf-8-sig")
    members = [row for row in csv.DictReader(io.StringIO(text)) if row["by"] == "member"]
    assert {row["name"]: float(row["gpu_hours"]) for row in members} == {
        user: round(seconds / 3600, 3) for (_, _, user), seconds in slurms.items()
    }
    for by in (Split.PARTITION, Split.MODEL):
        used = periods.between(start, end, [cluster], by=by).values()
        assert sum(one.gpu_s for one in used) == pytest.approx(slurms.total(), abs=10)

    for hours in days:
        start, end = (first + hour * one for one in hours)
        ((_, held),) = sreport(lab, "Utilization", start, end, "TresName,Allocated", "gres/gpu")
        rows = cluster.capacity_days.filter(day=start.date())
        assert sum(one.held_s for one in rows) == pytest.approx(int(held), abs=10), hours
        sample = cluster.samples.get(span_s=86400, starts_at=start)
        assert sample.gpus_allocated * 86400 == pytest.approx(int(held), abs=10), hours
