"""Other people's real output: exporters that a real Prometheus scrapes, tools, and Slurm."""

import json
import time

import numpy as np
import pytest

from queues.backends.prometheus.source import Prometheus
from queues.backends.slurm.text import gpu_probe
from queues.backends.slurm.values import jobstats, used_tres
from queues.scheduler.telemetry import Steps
from queues.scheduler.usage import Metric
from tests.support.machine import eventually
from tests.support.telemetry import prometheus, web_server

pytestmark = pytest.mark.corpus
MIB = 1 << 20


@pytest.fixture
def folder(corpus):
    return corpus / "usage-output"


def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def test_scraped_exporters_read_as_expected(folder, tmp_path):
    files = {file.name: file for file in folder.glob("*/*.prom")}
    nodes = {name: name for name in ("node01", "node02")}
    with web_server(lambda request: (200, files[request.path[1:]].read_text())) as host:
        targets = [(host, f"/{name}", {"file": name}) for name in files]
        with prometheus(tmp_path, targets) as address:

            def percents(name):
                source, now_s = Prometheus(address=address, labels={"file": name}), time.time()
                report = source.read(Steps(int(now_s), 60, 1), now_s, nodes)
                return {
                    f"{series.node}/{series.gpu}": value
                    for exporter in report.exporters
                    for readings in exporter.readings
                    for series, (value,) in zip(readings.series, readings.values, strict=True)
                    if readings.metric == Metric.GPU and not np.isnan(value)
                }

            for name, file in files.items():
                told = expected(file.parent)[name].get("util_percent") or {}
                wanted = {
                    key if "/" in key else f"node01/{key}": value
                    for key, value in told.items()
                    if value is not None and key != "node02/47"  # which is part of a divided card
                }
                eventually(lambda name=name, wanted=wanted: percents(name) == wanted, 40)


def test_the_gpus_own_tools(folder):
    for name, told in expected(folder / "nvidia-smi").items():
        text = (folder / "nvidia-smi" / name).read_text()
        if "noheader" in name:
            text = told["command"].split("=")[1].split()[0] + "\n" + text
        found, percents = gpu_probe.nvidia_smi(text), told["util_percent"]
        assert [one.percent for one in found] == (percents if "noheader" in name else [percents])
        for key, field in (("memory_used_mib", "memory_mib"), ("power_w", "power_w")):
            assert getattr(found[0], field) == told.get(key, getattr(found[0], field))
    told = expected(folder / "amd")["rocm-smi.json"]
    (card,) = gpu_probe.rocm_smi((folder / "amd" / "rocm-smi.json").read_text())
    assert (card.percent, card.power_w) == (told["util_percent"], told["power_w"])
    assert card.memory_mib * MIB == told["memory_used_bytes"]


def test_jobstats_summary(folder):
    told = expected(folder / "jobstats")["admincomment-gpu.txt"]
    found = jobstats.readings((folder / "jobstats" / "admincomment-gpu.txt").read_text())
    values, node = {one.metric: one.value for one in found}, told["decoded"]["nodes"]["node01"]
    assert round(100 * values[Metric.CPUS] / node["cpus"], 1) == told["cpu_efficiency_percent"]
    assert (values[Metric.GPU], values[Metric.MEMORY] * MIB) == (98.6, node["used_memory"])


@pytest.mark.parametrize("name", ["sacct-max.txt", "sacct-ave-noconvert.txt"])
def test_what_a_step_used(folder, name):
    told = expected(folder / "slurm")[name]
    used = used_tres.amounts((folder / "slurm" / name).read_text().splitlines()[1].split("|")[1])
    assert [used[key] for key in ("gres/gpuutil", "gres/gpumem", "mem")] == [
        told[key] for key in ("peak_gpuutil", "peak_gpumem_bytes", "peak_mem_bytes")
    ]
