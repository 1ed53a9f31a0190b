"""What is known with nothing installed: node load, sstat, sacct, and Jobstats' summary."""

import base64
import gzip
import json
from dataclasses import replace
from datetime import timedelta

import pytest

from queues.backends.slurm.text import gpu_probe, sstat
from queues.backends.slurm.values import jobstats
from queues.models import Job, JobUsage
from queues.scheduler.backend import BackendError
from queues.scheduler.records import AllocationRecord, StepRecord
from queues.scheduler.usage import NodeLoadRecord, SstatRecord, UsageRecord
from tests.support.fake import now
from tests.support.telemetry import started

GIB = 1 << 30


@pytest.fixture
def sample(slurm, usage, wait, time_machine):
    time_machine.move_to(now(), tick=False)  # On a busy machine, real time would lower the rates.
    slurm.add_node("n1", gpus=4)
    slurm.add_job(job_id=1, on="n1", gpu_indices=[0, 1], **started(10))

    def sampling(minutes=1, steps=(), **fields):
        wait(minutes=minutes)
        slurm.sampled[1] = SstatRecord(job_id=1, cpu_times_s=tuple(dict(steps).items()), **fields)
        return usage()

    return sampling


def test_a_node_that_does_not_answer_has_no_load(slurm, collect, show):
    slurm.add_node("n1")
    slurm.add_node("n2", state="DOWN")
    slurm.loads = dict.fromkeys(("n1", "n2"), NodeLoadRecord(3.5, 1000))
    collect()
    assert [(n["cpu_load"], n["free_memory_mib"]) for n in show("nodes")] == [
        (3.5, 1000),
        (None,) * 2,
    ]


def test_cpu_use_is_the_mean_since_the_start_where_accounting_has_the_ended_steps(sample):
    found = sample(0, {"batch": 200, "0": 1000}, has_ended_steps=True, memory_mib=2048)
    assert (round(found["cpu_percent"]), found["memory_percent"]) == (50, 25)
    assert (found["cpu_source"], found["gpu_percent"]) == ("sstat", None)


def test_the_cpu_time_of_a_step_that_has_gone_is_not_taken_for_idleness(sample):
    assert sample(0, {"batch": 1, "3": 100})["cpu_percent"] is None
    assert sample(1, {"batch": 1, "3": 340})["cpu_percent"] == pytest.approx(100, abs=3)
    assert sample(1, {"batch": 1, "4": 5})["cpu_percent"] == pytest.approx(100, abs=3)


def test_zeros_for_gpus_count_only_once_slurm_has_shown_that_it_reads_them(sample):
    for _ in range(5):
        found = sample(4, gpu_percent=0, gpu_memory_mib=0)
    assert (found["gpu_percent"], found["idle_gpus"]) == (None, None)
    found = sample(gpu_percent=150, gpu_memory_mib=900, has_used_gpus=True)
    assert (found["gpu_percent"], found["idle_gpus"], found["gpu_source"]) == (75, 0, "sstat")
    for _ in range(4):
        found = sample(4, gpu_percent=0, gpu_memory_mib=0)
    assert found["idle_gpus"] == 2


def test_a_low_sum_may_be_one_gpu_at_work(sample):
    for _ in range(5):
        found = sample(4, gpu_percent=1, gpu_memory_mib=900, has_used_gpus=True)
    assert found["idle_gpus"] == 0


def test_a_release_that_counted_only_the_last_gpu_is_not_believed(slurm, sample):
    slurm.about = replace(slurm.about, version="23.11.10")
    assert sample(gpu_percent=90, gpu_memory_mib=900, has_used_gpus=True)["gpu_percent"] is None


def test_only_our_own_jobs_are_sampled_and_a_few_at_a_time(slurm, collect, wait, monkeypatch):
    slurm.add_node("n1", cpus=1000)
    ours = {slurm.add_job(on="n1").job_id for _ in range(50)}
    slurm.add_job(on="n1", user="kofi")
    asked = []
    monkeypatch.setattr(slurm, "sstat", lambda jobs, **_: asked.append(jobs) or [])
    for _ in range(2):
        collect()
        wait(minutes=1)
    assert [len(jobs) for jobs in asked] == [40, 40]
    assert {job.job_id for jobs in asked for job in jobs} == ours


def test_a_failing_sstat_is_only_a_warning(slurm, sample, cluster):
    slurm.failures["sstat"] = BackendError("sstat gave no answer within 10 s.")
    sample()
    assert "no answer" in cluster.sources.get(name="sstat").warning


def test_a_job_of_which_a_node_is_silent_is_left_out():
    jobs = [AllocationRecord(n, str(n), now(), f"n[{n}-9]", 1, "") for n in (1, 5, 7)]
    row = "cpu=1-00:00:01,mem=1048576,gres/gpuutil=7|mem=1048576|"
    output = "".join(f"{step}|{row}\n" for step in ("1.0", "5.0", "7.0", "7.batch", "7.0", "8.0"))
    errors = "error with the request to n2 rc = Timed out\nstep_layout for StepId=5.1: Invalid"
    (found,) = sstat.parse(output, errors, jobs)
    assert (found.job_id, found.memory_mib, found.gpu_percent) == (7, 2, 14)
    assert dict(found.cpu_times_s) == {"0": 86_401, "batch": 86_401}


def step(start_s, ran_s, mib, nodes="n1", tasks=1, **fields):
    at = now().replace(minute=0, second=0) + timedelta(seconds=start_s)
    fields |= {"started_at": at, "ran_s": ran_s, "memory_mib": mib, "nodelist": nodes}
    return StepRecord(step_id="0", name="", state="COMPLETED", tasks=tasks, **fields)


@pytest.mark.parametrize(
    ("steps", "peaks"),
    [
        ([step(0, 100, 10), step(0, 50, 300), step(50, 50, 200)], (310, 310)),
        ([step(0, 100, 300), step(10, 50, 300), step(20, 50, 300)], (900, 900)),
        ([step(0, 100, 1000, "n[1-4]", 4, task_memory_mib=400)], (1000, 400)),
        ([step(0, 100, 1000, "n[1-2]", 4, task_memory_mib=250)], (1000, 750)),
        ([step(0, 100, None)], (None, None)),
    ],
)
def test_the_peak_is_of_all_steps_that_ran_together(steps, peaks):
    found = UsageRecord.of(1, now(), steps)
    assert (found.peak_memory_mib, found.node_peak_memory_mib) == peaks


@pytest.fixture
def ended(slurm, collect):
    def ending(steps=(), energy_j=None, comment="", **fields):
        slurm.add_node("n1", gpus=4)
        job = slurm.add_past_job(gpus=2, **fields)
        slurm.all_jobs[job.job_id], summary = job, jobstats.readings(comment)
        slurm.used.append(UsageRecord.of(job.job_id, job.submitted_at, steps, energy_j, summary))
        collect()
        return JobUsage.objects.filter(job__job_id=job.job_id).first()

    return ending


def test_accountings_gpu_figure_is_a_peak_and_its_zero_is_unknown(ended):
    found = ended([step(0, 600, 10, gpu_percent=200, gpu_memory_mib=7000)])
    assert (found.gpu_percent, found.gpu_peak_percent, found.gpu_peak_memory_mib) == (
        None,
        100,
        7000,
    )
    assert ended([step(0, 600, 10, gpu_percent=0)]).gpu_peak_percent is None


def test_a_nodes_energy_is_a_jobs_only_if_it_had_the_whole_node(ended):
    assert ended(energy_j=5000, cpus=32).node_energy_j == 5000
    assert ended(energy_j=5000, cpus=31) is None


def comment(**node):
    summary = {"nodes": {"n1": node}, "total_time": 600, "gpus": 2}
    # The text is part of a test's id, on which parallel workers must agree, so it holds no time.
    return "JS1:" + base64.b64encode(gzip.compress(json.dumps(summary).encode(), mtime=0)).decode()


def test_jobstats_summary_gives_means(ended, visit):
    gpus = {"gpu_utilization": {"1": 90, "3": 0}, "gpu_used_memory": {"1": GIB, "3": GIB}}
    found = ended(
        [step(0, 600, 10, cpu_time_s=6)],
        None,
        comment(total_time=1200, used_memory=2 * GIB, **gpus),
    )
    assert (found.gpu_percent, found.gpu_source, found.gpu_coverage) == (45, "jobstats", 1)
    assert (found.cpu_percent, found.node_peak_memory_mib, Job.objects.get().cpu_time_s) == (
        50,
        2048,
        1200,
    )
    rows = visit(found.job.get_absolute_url()).all("#each-gpu tbody tr")
    assert rows == ["n1190%1 GiB", "n13Not used0%1 GiB"]
    assert ended(comment=comment(gpu_used_memory={"1": GIB, "2": GIB})).gpu_percent is None


@pytest.mark.parametrize(
    "text",
    [
        "",
        "JS1:Short",
        "JS1:None",
        comment()[:-9],
        comment(used_memory=5).lower(),
        comment(used_memory="x"),
    ],
)
def test_any_other_comment_tells_nothing(text):
    assert jobstats.readings(text) == ()


HEADER = "index, name, utilization.gpu [%], memory.used [MiB], memory.total [MiB], power.draw [W]"


@pytest.mark.parametrize(
    ("lines", "percents", "problem"),
    [
        (
            ["nvidia-smi 0,1", HEADER, "0, A, 5 %, 1 MiB, 2 MiB, 3 W", "1, A, [N/A], 1, 2, 3"],
            [5, None],
            "",
        ),
        (["nvidia-smi 1,2", HEADER, *(f"{n}, A, {n}0 %, 1, 2, 3" for n in range(4))], [10, 20], ""),
        (
            ["nvidia-smi 1,2", HEADER, *(f"{n}, M{n}, 9, 1, 2, 3" for n in range(4))],
            [],
            "is not known",
        ),
        (["nvidia-smi 0,1", HEADER, "0, A, 5, 1, 2, 3"], [5], "only 1 of the job's 2"),
        (["nvidia-smi", "Failed to initialize NVML: Unknown Error"], [], "said: Failed to"),
        (["rocm-smi", "WARNING", '{"card0": {"GPU use (%)": "7"}, "card1": {}}'], [7, None], ""),
        (["none"], [], "neither nvidia-smi nor rocm-smi"),
        ([], [], "no answer"),
    ],
)
def test_a_look_shows_only_gpus_that_are_surely_the_jobs(lines, percents, problem):
    (node,) = gpu_probe.parse("".join(f"node n1 {line}\n" for line in lines), ["n1"], 2)
    assert [gpu.percent for gpu in node.gpus] == percents
    assert problem in node.problem
    assert bool(problem) == bool(node.problem)
