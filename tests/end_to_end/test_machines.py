"""One instance in several parts, each with a home of its own, on real PostgreSQL and Redis."""

import contextlib
import itertools
import shutil
import statistics
import uuid
from collections import defaultdict

import psutil
import psycopg
import pytest

from portal.config.home import SECRETS
from tests.support.instance import Instance
from tests.support.machine import eventually
from tests.support.postgres import Postgres
from tests.support.redis import Redis

READS = """SELECT c.name, s.read_at FROM queues_source s
JOIN queues_cluster c ON c.id = s.cluster_id WHERE s.name = 'jobs' AND s.read_at IS NOT NULL"""


@pytest.fixture
def database():
    with Postgres() as url, psycopg.connect(url, autocommit=True) as connection:
        connection.url = url
        yield connection


@pytest.fixture
def hung(tmp_path):
    """The section of a cluster whose first command never returns."""
    (folder := tmp_path / "hung").mkdir()
    (folder / "scontrol").write_text(f"#!/bin/sh\nexec {shutil.which('sleep')} 600\n")
    (folder / "scontrol").chmod(0o755)
    return f'[clusters.stuck]\nslurm_bin = "{folder}"\ntimeout = "10m"\n'


def hanging_commands(instance):
    children = psutil.Process(instance.process.pid).children(True)
    return [process.name() for process in children].count("sleep")


@pytest.fixture
def machine(database, tmp_path):
    """A function that sets up one more, with the secrets of the first."""
    made = []

    def set_up(text):
        new = stack.enter_context(contextlib.closing(Instance(tmp_path / str(len(made)))))
        new.env |= {"NODEGLASS_DATABASE_URL": database.url, "NODEGLASS_REDIS_URL": redis.url}
        made.append(new.configure(f'[history]\nbackfill = "0d"\n{text}'))
        for name in SECRETS:
            (new.home / name).touch(0o600)
            (new.home / name).write_text(name * 5)
        return new

    with Redis() as redis, contextlib.ExitStack() as stack:
        yield set_up


def test_all_of_a_clusters_work_is_done_by_the_workers_near_it(lab, machine, database, hung):
    """The ssh config is in the east's home alone, so any task that strayed would fail.

    The east also has a cluster that hangs, which must not hold up the other.
    """
    text = '[clusters.lab]\nssh = "alice@lab"\nssh_config = "ssh"\nworkers = "east"\n'
    text += f'{hung}workers = "east"'
    web, main, east = machine(text), machine(text), machine(text)
    shutil.copy(lab.ssh_config, east.home / "ssh")
    # All at once, on an empty database.
    east.start("--only", "workers:east")
    main.start("--only", "workers", "--only", "scheduler")
    web.up("--only", "web", "--web-processes", "2")
    eventually(lambda: "#SBATCH --qos" in web.get("/benchmarks/custom/"), 90)

    where = {"cluster": "lab", "partition": "cpu", "account": "ml", "memory": "1G"}
    web.post("/benchmarks/custom/", action="submit", cpus_per_task=2, **where)
    with lab.running_job("alice", body="echo seen from afar; exec sleep 600") as job_id:
        page = f"/clusters/lab/jobs/{job_id}/"
        find = "SELECT id FROM queues_job WHERE job_id = %s"
        (pk,) = eventually(lambda: database.execute(find, [job_id]).fetchone(), 60)
        eventually(lambda: "seen from afar" in web.get(page), 60)
        web.post(f"/jobs/actions/?verb=cancel&job={pk}", verb="cancel", job=pk, batch=uuid.uuid4())
        eventually(lambda: lab.state_of(job_id) == "CANCELLED")
    eventually(lambda: "Succeeded" in web.get("/runs/1/"), 90)
    assert not database.execute("SELECT error FROM queues_report WHERE error <> ''").fetchall()
    assert not database.execute("SELECT name FROM queues_source WHERE last_error <> ''").fetchall()
    eventually(lambda: database.execute("SELECT FROM queues_call WHERE command='sbatch'").rowcount)
    assert (hanging_commands(main), hanging_commands(east)) == (0, 1)

    (gunicorn,) = psutil.Process(web.process.pid).children()
    assert len(gunicorn.children()) == 2
    for part in (web, main, east):
        part.stop()
        assert (part.process.returncode, part.processes()) == (0, [])


@pytest.mark.long
def test_twenty_clusters_are_collected_on_schedule_while_one_hangs(
    lab, machine, database, hung, tmp_path
):
    """Each is the lab, over a connection of its own."""
    (ssh_config := tmp_path / "ssh").write_text(
        lab.ssh_config.read_text().replace("lab\n", "*\n", 1)
    )
    names = [f"c{number}" for number in range(20)]
    instance = machine(
        hung
        + "".join(
            f'[clusters.{n}]\nssh = "alice@{n}"\nssh_config = "{ssh_config}"\n' for n in names
        )
    ).up()
    reads = defaultdict(set)

    def each_was_read(times):
        for name, at in database.execute(READS):
            reads[name].add(at)
        return min(len(reads[name]) for name in names) >= times

    eventually(lambda: each_was_read(2), 180)  # the first collection reads every source
    reads.clear()
    eventually(lambda: each_was_read(3), 120)
    gaps = [
        (later - earlier).total_seconds()
        for name in names
        for earlier, later in itertools.pairwise(sorted(reads[name]))
    ]
    print(f"{len(gaps)} gaps: median {statistics.median(gaps):.1f} s, at most {max(gaps):.1f} s")
    assert max(gaps) < 60  # when a page would call it stale
    assert not reads["stuck"]
    assert hanging_commands(instance) == 1
