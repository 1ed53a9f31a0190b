"""A script's day on the lab: the API, `submit`, and what is told of it."""

import contextlib

import httpx
import pytest

from tests.support.instance import Instance
from tests.support.listeners import mail_server
from tests.support.machine import eventually, need_program

pytestmark = pytest.mark.long

SWEEP = """
template: custom
partition: debug
parameters:
  cpus_per_task: [1, 2]
  memory: 100 MB
  time: 2m
  commands: 'echo "answer: $SLURM_CPUS_PER_TASK"; exit {status}'
"""


@pytest.fixture(scope="module")
def alices(lab, tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    with mail_server() as inbox, contextlib.closing(Instance(folder)) as made:
        mail = f'[notifications]\nsmtp = "smtp://127.0.0.1:{inbox.port}"\nsender = "a@localhost"\n'
        made.offer(need_program("redis-server"))
        made.configure(mail + lab.over_ssh("alice")).up()
        eventually(lambda: "#SBATCH --qos" in made.get("/benchmarks/custom/"))
        bearer = f"Bearer {made.output('token', 'script', '--scope=write').strip()}"
        made.inbox = inbox
        with httpx.Client(
            base_url=f"{made.url}/api/v1", headers={"Authorization": bearer}, trust_env=False
        ) as made.api:
            yield made


def test_it_lists_the_queue_that_slurm_has(lab, alices):
    listed = alices.api.get("jobs?state=running&per_page=1000").json()["items"]
    theirs = lab.run("squeue", "-ah", "-t", "running", "-o", "%A").split()
    running = {job["job_id"] for job in listed if job["state"] == "RUNNING"}
    assert running == set(map(int, theirs)) != set()


def test_it_cancels_my_job_and_not_anothers(lab, alices):
    def cancel(job_id):
        path = f"clusters/lab/jobs/{job_id}"
        eventually(lambda: alices.api.get(path).is_success, 60)
        return alices.api.post(f"{path}/cancel")

    with lab.running_job("alice", "--mem=1") as mine, lab.running_job("bob", "--mem=1") as his:
        assert cancel(his).is_client_error
        assert cancel(mine).is_success
        eventually(lambda: lab.state_of(mine) == "CANCELLED")
        assert lab.state_of(his) == "RUNNING"


def test_a_sweep_is_run_once_for_its_key_and_told_of_once(lab, alices, tmp_path):
    choices = {"topics": "sweep_ended", "channels": "mail", "address": "alice@example.org"}
    alices.post("/profile/notifications/", **choices)
    (file := tmp_path / "sweep.yaml").write_text(SWEEP.format(status=0))
    before = lab.submit("alice", "--hold")
    lab.run("scancel", str(before))
    for _ in range(2):
        table = alices.output("submit", file, "--wait", "--key=pipeline-7")
        assert "cpus per task 2 1 succeeded 2" in " ".join(table.split())
    jobs = lab.run("squeue", "-h", "-t", "all", "-u", "alice", "-o", "%A").split()
    assert sum(int(one) > before for one in jobs) == 2
    (message,) = eventually(lambda: alices.inbox, 90)
    assert "2 succeeded" in message.get_content()


def test_a_failed_run_fails_the_command(alices, tmp_path):
    (file := tmp_path / "sweep.yaml").write_text(SWEEP.format(status=7))
    done = alices.command("submit", file, "--wait")
    assert done.returncode == 3
    assert "did not succeed: 2 of 2" in done.stderr
