"""Figures from the logs of jobs that really ran."""

import contextlib
import json
import shutil
from pathlib import Path

import pytest

from launcher.core.names import LOG
from tests.support.instance import Instance
from tests.support.lab import Lab
from tests.support.machine import eventually, need_program
from tests.support.variants import NO_ACCOUNTING, reconfigure

FILES = Path(__file__).parents[1] / "launcher" / "logs" / "files"
LAUNCHERS = r"""
template: custom
partition: cpu
parameters:
  time: 5m
  tasks_per_node: 2
  memory: 500M
  commands: |
    srun --label -n 2 printf '\033[32mitems 1,200.5\033[0m\n'
    mpirun --oversubscribe --bind-to none -n 2 --tag-output --timestamp-output echo items 1e+03
    printf 'loss 0.25'
  figures: |
    Items (sum) = ^items ([\d.]+)$
    Loss = loss (\S+)
"""
HELD_BACK = """
template: custom
parameters:
  time: 5m
  variables: N={1,2,3}
  commands: |
    until test -e ~/go; do sleep 0.2; done
    echo "answer: $N"
    test $N != 2
"""


def submit(instance, file):
    return json.loads(instance.output("submit", file, "--json"))["id"]


def runs(instance, sweep):
    return json.loads(instance.get(f"/results.json?sweep={sweep}"))


def outcomes(instance, sweep):
    under_way = {"planned", "ready", "unconfirmed", "queued", "running", "ending"}
    eventually(lambda: not under_way & {run["state"] for run in runs(instance, sweep)}, 240)
    return [(run["state"], run["figures"]) for run in runs(instance, sweep)]


def test_figures_are_right_or_absent(lab, alices, tmp_path):
    eventually(lambda: "#SBATCH --qos" in alices.get("/benchmarks/custom/"))
    (tmp_path / "launchers.yaml").write_text(LAUNCHERS)
    files = (FILES / "nan.yaml", FILES / "biglog.yaml", tmp_path / "launchers.yaml")
    diverged, big, launched = (submit(alices, file) for file in files)
    assert outcomes(alices, diverged) == [("succeeded", {"final_loss": 0.9}), ("invalid", {})]
    assert outcomes(alices, big) == [("succeeded", {"items": 400_000, "peak": 999})]
    assert outcomes(alices, launched) == [("succeeded", {"items": 4401, "loss": 0.25})]


@pytest.mark.long
def test_runs_that_end_unseen_without_accounting_have_their_results(version, worker_id, tmp_path):
    (file := tmp_path / "sweep.yaml").write_text(HELD_BACK)
    with (
        Lab(f"{version}-forgetful{worker_id}").started() as lab,
        contextlib.closing(Instance(tmp_path)) as laptop,
    ):
        nodes = "NodeName=cpu01 CPUs=8 RealMemory=16000\nPartitionName=main Nodes=ALL Default=YES\n"
        reconfigure(lab, nodes, GresTypes=None, MinJobAge="2", **NO_ACCOUNTING)
        laptop.offer(need_program("redis-server"))
        laptop.configure(lab.over_ssh("alice")).up()
        eventually(lambda: "#SBATCH --partition" in laptop.get("/benchmarks/custom/"), 60)
        sweep = submit(laptop, file)
        eventually(lambda: all(run["job_id"] for run in runs(laptop, sweep)), 60)
        laptop.stop()

        home = lab.state / "home" / "alice"
        (home / "go").touch()
        eventually(lambda: not lab.run("squeue", "-h", "-t", "all"), 180)
        (third,) = (log for log in home.rglob(LOG) if "answer: 3" in log.read_text())
        shutil.rmtree(third.parent)

        assert outcomes(laptop.up(), sweep) == [
            ("succeeded", {"answer": 1}),
            ("unknown", {"answer": 2}),
            ("unknown", {}),
        ]
        assert runs(laptop, sweep)[0]["nodelist"] == "cpu01"
        assert "folder is gone" in laptop.get(f"/runs/{runs(laptop, sweep)[2]['run_id']}/")
