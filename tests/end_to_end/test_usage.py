"""Jobs that really burn or spare CPUs and memory on real Slurm, and GPUs in a real Prometheus."""

import secrets
import time

import pytest

from queues.collector import cycle
from queues.models import Job
from queues.scheduler.backend import BackendError
from queues.usage import script_needs
from queues.usage.script_needs import ReadScript
from tests.support.machine import eventually
from tests.support.telemetry import configure, prometheus, web_server

LIVE = ["settings", "partitions", "jobs", "nodes", "placements", "sstat"]
# Two steps hold 150 MiB each at once, and one of them keeps a CPU busy for a while.
BURNS = """
hold() { srun --overlap -n1 python3 -c "
import time
held = b'x' * (150 << 20)
while time.process_time() < $1: pass
time.sleep(6 * $2)"; }
hold 3 0 & hold 0 100 & wait
"""
NVIDIA_SMI = """#!/bin/sh
echo 'index, name, utilization.gpu [%], memory.used [MiB], memory.total [MiB], power.draw [W]'
for n in 0 1 2 3 4 5 6 7; do echo "$n, H100, ${n}0 %, 1 MiB, 2 MiB, [N/A]"; done
"""


@pytest.fixture
def slurm(lab, tmp_path_factory):
    backend = lab.backend("alice", tmp_path_factory.mktemp("s"))
    yield backend
    backend.disconnect()


def usage_of(cluster, job_id, sources=LIVE):
    cycle.collect(cluster, sources)
    assert not cluster.sources.exclude(error="", warning="").exists()
    return getattr(Job.objects.filter(job_id=job_id).first(), "usage", None)


def test_slurm_alone_tells_what_jobs_use(lab, cluster, show, wait):
    options = "-c2", "--mem=1G", "-t10", "--acctg-freq=1", "-o/dev/null"
    with lab.running_job("alice", *options, body=BURNS) as burns:
        with lab.running_job("alice", *options) as spares:
            ended = lambda: lab.run("sacct", "-nj", str(burns), "-oState").count("COMPLETED")  # noqa: E731
            eventually(ended, 90)
            time.sleep(5)
            busy, idle = usage_of(cluster, burns), Job.objects.get(job_id=spares).usage
        # The step that burnt the CPU has ended by now, so sstat alone would have missed it.
        assert busy.cpu_percent / 100 * 2 * busy.job.elapsed_s == pytest.approx(3.2, abs=0.8)
        assert 150 < busy.peak_memory_mib < 220
        assert (idle.cpu_percent, idle.peak_memory_mib < 20, idle.gpu_percent) == (0, True, None)
    eventually(lambda: "RUNNING" not in lab.run("sacct", "-nj", str(burns), "-oState"))
    wait(seconds=40)
    final = usage_of(cluster, burns, ["jobs", "usage"])
    assert (final.cpu_source, 3 <= final.job.cpu_time_s < 4.5) == ("sacct", True)
    assert 300 < final.node_peak_memory_mib == final.peak_memory_mib < 400
    loads = {node["name"]: node["cpu_load"] for node in show("nodes")}
    assert (loads["cpu01"] >= 0, loads["cpu04"], loads["cloud01"]) == (True, None, None)


def test_look_now_runs_beside_a_job_that_is_using_all_it_has(lab, slurm):
    options = "-pgpu", "-wgpu[01-02]", "-n2", "--gpus-per-task=1", "--mem=100M", "-t5"
    program = "/usr/local/bin/nvidia-smi"
    with lab.running_job("alice", *options, "-o/dev/null", body="srun sleep 600") as job_id:
        eventually(lambda: ".0" in lab.run("sacct", "-nj", str(job_id), "-oJobID"))
        nodes = ["gpu01", "gpu02"]
        assert "neither nvidia-smi" in slurm.sample_gpus(job_id, nodes, 1)[0].problem
        lab.run("sh", "-c", f"cat >{program}; chmod +x {program}", stdin=NVIDIA_SMI)
        try:
            found = slurm.sample_gpus(job_id, nodes, 1)
        finally:
            lab.run("rm", program)
        held = slurm.placements(slurm.queued(job_id))[job_id]
        assert [[gpu.percent for gpu in node.gpus] for node in found] == [
            [10 * index for index in one.gpu_indices] for one in held
        ]
        assert "DerivedExitCode=0:0" in lab.run("scontrol", "-d", "show", "job", str(job_id))
    with pytest.raises(BackendError, match="srun"):
        slurm.sample_gpus(job_id, nodes, 1)


def test_a_scraped_gpu_is_credited_to_the_job_that_slurm_gave_it_to(lab, cluster, tmp_path):
    def metrics(_):
        labels = (f'ordinal="{n}",minor_number="{n}",uuid="GPU-{n}"' for n in range(8))
        return 200, "".join(
            f"nvidia_gpu_duty_cycle{{{one}}} {10 + n}\n" for n, one in enumerate(labels)
        )

    options = "-pgpu", "-wgpu02", "--gres=gpu:1", "--mem=100M", "-t5", "-o/dev/null"
    with (
        web_server(metrics) as host,
        prometheus(tmp_path, [(host, "/", {"instance": "gpu02.lab:9445"})]) as address,
        lab.running_job("alice", *options) as job_id,
    ):
        configure(cluster, options={"address": address}, sstat=False)
        found = eventually(lambda: usage_of(cluster, job_id, [*LIVE, "telemetry"]), 60)
        ((index,),) = found.job.placements.values_list("gpu_indices", flat=True)
        assert (found.gpu_percent, found.idle_now) == (pytest.approx(10 + index), 0)


def test_slurm_puts_off_the_end_of_a_job_that_was_suspended(lab, slurm):
    with lab.running_job("alice", "--mem=100M", "-t5", "-o/dev/null") as job_id:
        lab.run("scontrol", "suspend", str(job_id))
        time.sleep(3)
        lab.run("scontrol", "resume", str(job_id))
        (job,) = slurm.queued(job_id)
        assert (job.ends_by - job.started_at).total_seconds() >= job.time_limit_s + 2


def test_the_advised_memory_and_time_are_set_on_a_waiting_job(lab, cluster, web, workers):
    job_id = lab.submit(
        *("alice", "-H", "-c4", "--mem-per-cpu=16G", "-t300", "--signal=B:USR1@900"),
        f"-J{secrets.token_hex()}",
    )
    try:
        cycle.collect(cluster, LIVE)
        question = ReadScript.of(Job.objects.get(job_id=job_id))
        script = eventually(lambda: question.answer(cluster.settings.backend))
        assert script_needs.signal_lead_s(script) == 960
        setting = {"setting": "MinMemoryNode=12288 TimeLimit=01:00:00"}
        with workers():
            web.post(f"/clusters/alpha/jobs/{job_id}/change/", setting)
        assert lab.run("squeue", "-hj", str(job_id), "-o%m %l").split() == ["12G", "1:00:00"]
        assert cluster.actions.get().state == "done"
    finally:
        lab.run("scancel", str(job_id))
