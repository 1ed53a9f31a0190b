"""A restore in the middle of a sweep, on real Slurm. tests/portal/backup has the quick one."""

import contextlib
import json

import pytest

from tests.support.instance import Instance
from tests.support.machine import eventually, need_program


@pytest.mark.long
def test_each_run_has_its_own_job_once_after_a_restore_mid_sweep(lab, instance, tmp_path):
    def runs(of):
        return json.loads(of.get("/results.json?sweep=1"))

    def let_end(*numbers):
        lab.run("touch", *(f"{home}/gate-{number}" for number in numbers), user="alice")

    home = lab.run("sh", "-c", "mktemp -d -p ~", user="alice").strip()
    commands = f"until [ -e {home}/gate-$N ]; do sleep 0.2; done; echo answer: $SLURM_JOB_ID"
    instance.offer(need_program("redis-server"))
    instance.configure(lab.over_ssh("alice")).up()
    eventually(lambda: "#SBATCH --qos" in instance.get("/benchmarks/custom/"))
    typed = {"commands": commands, "variables": "N={1..3}", "concurrency": 1}
    instance.post("/benchmarks/custom/", action="submit", partition="debug", **typed)
    eventually(lambda: runs(instance)[0]["job_id"])
    instance.output("backup", file := str(tmp_path / "backup.tar.gz"))
    let_end(1)
    second_job = eventually(lambda: runs(instance)[1]["job_id"], 90)
    instance.stop()
    let_end(2, 3)

    with contextlib.closing(Instance(tmp_path / "restored")) as restored:
        restored.offer(need_program("redis-server"))
        assert "are now paused: 1" in restored.output("restore", file)
        restored.up().post("/sweeps/1/", to="/sweeps/1/change/", action="resume")
        eventually(lambda: all(run["figures"] for run in runs(restored)), 120)
        found = runs(restored)
    ids = [run["job_id"] for run in found]
    assert [run["figures"]["answer"] for run in found] == ids
    assert ids[1] == second_job
    listed = lab.run("squeue", "-h", "-t", "all", "-u", "alice", "-o", "%i %j").splitlines()
    ours = [line.split() for line in listed if " custom-" in line]
    assert sorted(int(job_id) for job_id, _ in ours if int(job_id) >= ids[0]) == ids
