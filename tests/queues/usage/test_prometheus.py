"""Each exporter's series, in a real Prometheus. A cluster's label keeps the cases apart."""

import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from portal.doctor import clusters
from queues.backends.prometheus.source import Prometheus
from queues.scheduler.telemetry import Steps
from tests.support.telemetry import configure, prometheus

GIB = 1 << 30
NOW = int(time.time())
# The jobs start here. What is before it is another job's, and the tests may begin a while later.
START, FIRST, LAST = NOW - 1200, NOW - 1500, NOW + 3000
PERCENTS = (80, 40, 0, 60)


def after_start(value, before=100):
    return lambda at: value if at > START + 25 else before


def dcgm(case, host='Hostname="n1"', percents=PERCENTS, more=lambda gpu: ""):
    for gpu, percent in enumerate(percents):
        labels = f'{case},{host},gpu="{gpu}",UUID="GPU-{len(host)}-{gpu}"{more(gpu)}'
        yield "DCGM_FI_DEV_GPU_UTIL", labels, percent if callable(percent) else after_start(percent)
        yield "DCGM_FI_DEV_FB_USED", labels, after_start(1024, 80_000)
        yield "DCGM_FI_DEV_POWER_USAGE", labels, 100


def jobstats(case, minors, jobs=("", "", "", "")):
    for gpu, (percent, minor, job) in enumerate(zip(PERCENTS, minors, jobs, strict=True)):
        labels = (
            f'{case},instance="n1:9445",ordinal="{gpu}",minor_number="{minor}",uuid="GPU-{gpu}"'
        )
        yield "nvidia_gpu_duty_cycle", f'{labels},jobid="{job}"', percent
        yield "nvidia_gpu_memory_used_bytes", f'{labels},jobid="{job}"', GIB
        yield "nvidia_gpu_power_usage_milliwatts", f'{labels},jobid="{job}"', 100_000
        if "old" in case:
            yield "nvidia_gpu_jobId", labels, after_start(1, 77) if gpu < 2 else 2


def others():
    for gpu, percent in enumerate(PERCENTS):
        for case, prefix in (('c="amd"', ""), ('c="amd_"', "amd_")):
            labels = f'{case},hostname="0123456789ab",instance="n1:5000",gpu_id="{gpu}"'
            labels += f',job_id="{1 + gpu // 2}",gpu_compute_partition_type="SPX"'
            yield f"{prefix}gpu_gfx_activity", labels, percent
            yield f"{prefix}gpu_used_vram", labels, 1024
            yield f"{prefix}gpu_power_usage", labels, 100
        divided = f'c="cpx",hostname="n1",gpu_id="{gpu}",gpu_compute_partition_type="cpx"'
        yield "gpu_gfx_activity", divided, 90 * (gpu == 0)
        labels = f'c="smi",instance="10.0.0.7:9835",uuid="{gpu}b0c9a11-0000"'
        yield "nvidia_smi_utilization_gpu_ratio", labels, percent / 100
        yield "nvidia_smi_memory_used_bytes", labels, GIB
        yield "nvidia_smi_power_draw_watts", labels, 100
        labels = f'c="job",instance="n1:9798",gpu="{gpu % 2}",slurmjobid="{1 + gpu // 2}"'
        yield "slurm_job_utilization_gpu", labels, percent
        yield "slurm_job_memory_usage_gpu", labels, GIB
        yield "slurm_job_power_gpu", labels, 100_000
        labels = f'c="job",instance="n1:9798",core="{gpu}",slurmjobid="1"'
        yield "slurm_job_core_usage_total", labels, lambda at: (at - FIRST) * 0.75e9
        labels = f'c="mig",Hostname="n1",gpu="0",UUID="GPU-0",GPU_I_ID="{7 + gpu}"'
        yield "DCGM_FI_PROF_GR_ENGINE_ACTIVE", labels, percent / 100
        yield "DCGM_FI_DEV_POWER_USAGE", labels, 400
        yield "our_gpu_busy", f'c="own",box="n1",node="n1",gpu="{gpu}"', percent
    yield "slurm_job_memory_rss", 'c="job",instance="n1:9798",slurmjobid="1"', 2 * GIB
    for scraper in ("first", "second"):
        labels = f'c="twice",instance="n1:9306",job="{scraper}",jobid="1"'
        yield "cgroup_cpu_total_seconds", labels, lambda at: (at - FIRST) * 3
        yield "cgroup_memory_rss_bytes", labels, 2 * GIB
    for step, share in (("", 1), ("batch", 0.5)):
        labels = f'c="cgroup",instance="n1:9306",jobid="1",step="{step}",task=""'
        yield "cgroup_cpu_total_seconds", labels, lambda at, share=share: (at - FIRST) * 3 * share
        yield "cgroup_memory_rss_bytes", labels, 2 * GIB * share


def every_series():
    yield from dcgm('c="dcgm"')
    yield from dcgm('c="full"', 'hostname="N1.hpc.example.org",instance="proxy:9400"')
    yield from dcgm('c="pod"', 'hostname="dcgm-exporter-abcde",instance="n1.example.org:9400"')
    yield from dcgm('c="nobody"', 'hostname="dcgm-exporter-abcde",instance="10.9.9.9:9400"')
    yield from dcgm('c="proxied"', 'Hostname="gpu17",instance="n1:9400"')
    yield from dcgm('c="labelled"', more=lambda gpu: f',hpc_job="{1 + gpu // 2}"')
    yield from dcgm('c="disputed"', more=lambda gpu: ',hpc_job="1"' if gpu < 2 else "")
    yield from dcgm('c="disputed"', percents=PERCENTS[:2], more=lambda gpu: ',hpc_job="2"')
    yield from dcgm('c="twins"', 'Hostname="n1.alpha.org"')
    yield from dcgm('c="twins"', 'Hostname="n1.beta.org"')
    yield from dcgm('c="surplus"', percents=(*PERCENTS, 0))
    yield from dcgm('c="partial"', percents=PERCENTS[:1])
    spoilt = (9.22e18, 140737488355328, float("nan"), -5)
    yield from dcgm(
        'c="absurd"', percents=[lambda at, x=x: x if at % 300 < 30 else 50 for x in spoilt]
    )
    yield from dcgm('c="sparse"')
    yield from dcgm('c="blank"', percents=[lambda at: 9.22e18] * 4)
    yield from jobstats('c="jobstats"', (0, 1, 2, 3))
    yield from jobstats('c="shuffled"', (2, 3, 0, 1))
    yield from jobstats('c="jobid"', (2, 3, 0, 1), (1, 1, 2, 2))
    yield from jobstats('c="old"', (2, 3, 0, 1))
    yield from others()


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    lines = [
        f"{name}{{{labels}}} {value(at) if callable(value) else value} {at}\n"
        for name, labels, value in sorted(every_series(), key=lambda one: one[0])
        for at in range(FIRST, LAST, 300 if "sparse" in labels else 30)
    ]
    with prometheus(tmp_path_factory.mktemp("prometheus"), history="".join(lines)) as address:
        yield address


@pytest.fixture
def run(slurm, cluster, address):
    """Starts job 1, and perhaps job 2, on these GPUs of a node whose readings are one case's."""

    def running(case, *held, gpu_order="", **options):
        slurm.add_node("n1", gpus=4, host_names=("10.0.0.7",))
        options |= {"address": address, "labels": {"c": case}}
        configure(cluster, options=options, gpu_order=gpu_order)
        at = datetime.fromtimestamp(START, UTC)
        for job_id, indices in enumerate(held, 1):
            times = {"submitted_at": at, "started_at": at, "ends_by": at + timedelta(hours=2)}
            slurm.add_job(job_id=job_id, on="n1", gpu_indices=indices, **times)

    return running


@pytest.fixture
def doctor(cluster):
    def findings():
        found = clusters.check(cluster.settings, personal=True, interactive=False)
        return "\n".join(f"{one.level} {one.text}" for one in found)

    return findings


@pytest.mark.parametrize("case", ["dcgm", "full", "pod", "shuffled", "amd", "amd_", "smi"])
def test_a_job_that_holds_a_whole_node_has_its_readings(run, usage, case):
    run(case, [0, 1, 2, 3])
    found = usage()
    assert (found["gpu_percent"], found["idle_gpus"], found["gpu_peak_memory_mib"]) == (45, 1, 4096)
    assert found["gpu_coverage"] > 0.9
    held_s = found["gpu_energy_coverage"] * 4 * (time.time() - START)
    assert found["gpu_energy_j"] == pytest.approx(100 * held_s, rel=0.02)


@pytest.mark.parametrize("case", ["dcgm", "shuffled", "smi", "mig", "disputed"])
def test_a_reading_that_may_be_another_jobs_stays_the_nodes(run, usage, show, case):
    run(case, [0, 1], [2, 3])
    assert (usage(1)["gpu_percent"], usage(2)["gpu_percent"]) == (None, None)
    (node,) = show("nodes")
    assert (node["gpu_percent"], {gpu["percent"] for gpu in node["gpus"]}) == (45, {None})


@pytest.mark.parametrize(
    ("case", "gpu_order", "percents"),
    [
        *((case, "", (60, 30)) for case in ("labelled", "jobstats", "jobid", "old", "amd", "job")),
        ("dcgm", "pci", (60, 30)),
        ("shuffled", "pci", (60, 30)),
        ("shuffled", "minor", (30, 60)),
        ("dcgm", "minor", (None, None)),  # it does not tell them
        ("mig", "pci", (None, None)),
    ],
)
def test_labels_or_a_known_order_tell_two_jobs_apart(run, usage, case, gpu_order, percents):
    run(case, [0, 1], [2, 3], gpu_order=gpu_order)
    assert (usage(1)["gpu_percent"], usage(2)["gpu_percent"]) == percents


def test_an_order_that_the_readings_contradict_is_not_believed(run, usage, cluster, doctor):
    run("dcgm", [2], gpu_order="pci")
    assert usage()["gpu_percent"] is None
    assert "note On n1, a job seemed idle while a GPU that Slurm calls free was busy" in doctor()


def test_nor_is_one_that_the_labels_contradict(run, usage):
    run("jobid", [0, 1], [2, 3], gpu_order="minor")
    assert (usage(1)["gpu_percent"], usage(2)["gpu_percent"]) == (None, None)


@pytest.mark.parametrize(("case", "count"), [("dcgm", 4), ("sparse", 0), ("absurd", 0)])
def test_a_long_step_hides_neither_a_gap_nor_an_absurd_sample(address, case, count):
    source = Prometheus(address=address, labels={"c": case})
    report = source.read(Steps(NOW - 7, 300, 3), time.time(), {"n1": "n1"})
    assert np.isfinite(report.exporters[0].readings[0].values).any(axis=1).sum() == count


def test_the_slices_of_a_card_are_read_apart_and_its_power_is_not_multiplied(run, usage):
    run("mig", [0, 1, 2, 3])
    assert [usage()[key] for key in ("gpu_percent", "gpu_energy_j")] == [45, None]


@pytest.mark.parametrize("case", ["twins", "surplus", "nobody", "proxied", "blank", "cpx", "none"])
def test_in_doubt_nothing_is_known(run, usage, cluster, case):
    run(case, [0, 1, 2, 3])
    assert (usage()["gpu_percent"], usage()["idle_gpus"]) == (None, None)
    assert cluster.sources.get(name="telemetry").error == ""


def test_a_missing_gpu_is_not_idle(run, usage):
    run("partial", [0, 1, 2, 3])
    found = usage()
    assert (found["gpu_percent"], found["idle_gpus"], found["gpu_peak_memory_mib"]) == (80, 0, None)
    assert found["gpu_coverage"] == pytest.approx(0.24, abs=0.02)


def test_absurd_samples_are_left_out_of_the_mean(run, usage):
    run("absurd", [0, 1, 2, 3])
    assert usage()["gpu_percent"] == 50


@pytest.mark.parametrize("case", ["cgroup", "job", "twice"])
def test_job_exporters_tell_cpus_and_memory(run, usage, case):
    run(case, [])
    assert [usage()[key] for key in ("cpu_percent", "peak_memory_mib")] == [75, 2048]


@pytest.mark.parametrize("query", ["our_gpu_busy", 'avg by (node, gpu) (our_gpu_busy{c="own"})'])
def test_a_site_can_give_its_own_queries(run, usage, query):
    run("dcgm", [0, 1], [2, 3], gpu_order="pci", queries={"gpu_percent": query})
    assert (usage()["gpu_percent"], usage()["gpu_energy_j"]) == (60, None)


def test_a_wrong_query_fails_with_the_servers_words(run, usage, cluster):
    run("dcgm", [0], queries={"gpu_percent": "avg(("})
    usage()
    assert "parse error" in cluster.sources.get(name="telemetry").error


def test_its_clock_may_differ_from_the_clusters(run, slurm, usage):
    slurm.clock_ahead = timedelta(
        minutes=-4
    )  # by which the job began after the last one's readings
    run("dcgm", [0, 1, 2, 3])
    job = slurm.all_jobs[1]
    slurm.all_jobs[1] = replace(job, started_at=job.started_at + slurm.clock_ahead)
    assert usage()["gpu_percent"] == 45


def test_or_from_ours(run, slurm, usage, cluster, wait):
    wait(minutes=4)
    run("dcgm", [0, 1, 2, 3])
    job = slurm.all_jobs[1]
    slurm.all_jobs[1] = replace(job, started_at=job.started_at + timedelta(minutes=4))
    assert usage()["gpu_percent"] == 45
    assert "behind Nodeglass's" in cluster.sources.get(name="telemetry").warning


@pytest.mark.parametrize(
    ("case", "said"),
    [
        ("dcgm", "ok Prometheus has readings from dcgm-exporter: 1 node (n1)"),
        ("dcgm", "note GPU indices cannot be matched"),
        ("dcgm", "note No GPU reports on 1 node (n2)"),
        ("jobstats", "ok GPUs are credited by their index: 1 node (n1)"),
        ("labelled", "ok GPUs are credited by the job that they are labelled with"),
        ("twins", "more GPUs report than Slurm has there: 1 node (n1)"),
        ("nobody", "FIX Prometheus has readings of hosts that are no node here: dcgm-exporter-"),
        ("none", "FIX Prometheus answers, but has no recent series"),
    ],
)
def test_the_doctor_says_which_nodes_report_and_what_can_be_matched(run, slurm, doctor, case, said):
    run(case)
    slurm.add_node("n2", gpus=4)
    assert said in doctor()
