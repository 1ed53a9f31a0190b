"""All that the drill breaks: a lab, the wire to it, a database on a small disk, Redis and `up`."""

import contextlib
import re
import shutil
import sqlite3
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import psycopg

from tests.support.drill.relay import Relay
from tests.support.instance import Instance
from tests.support.lab import Lab
from tests.support.machine import eventually, need
from tests.support.postgres import Postgres
from tests.support.redis import Redis

# The controller forgets an ended job within seconds, so history has to come from accounting.
_SLURM_CONF = "MinJobAge=5\nMessageTimeout={}"
_SWEEP = {"action": "submit", "cluster": "lab", "partition": "cpu", "account": "ml"}


@dataclass(frozen=True)
class Plan:
    runs: int
    database: str
    clock_ahead_s: int  # Nodeglass's, of the cluster's
    hurried: bool = False


class Rig:
    def __init__(self, plan, version, folder, stack):
        self.plan, self.sweeps = plan, 0
        lab = Lab(f"{version}-drill")
        self.lab = stack.enter_context(lab.started(_SLURM_CONF.format(3 if plan.hurried else 10)))
        self.disk = stack.enter_context(_small_disk())
        self.redis = stack.enter_context(Redis())
        self.postgres = (
            Postgres(self.disk, wal_recycle="off") if plan.database == "postgresql" else None
        )
        self.url = stack.enter_context(self.postgres) if self.postgres else None
        self.clients = self._wrap_clients()
        ssh_config = self._lay_wire(folder, stack)
        self.instance = Instance(folder, home=None if self.postgres else self.disk / "home")
        stack.callback(self.instance.close)
        self.instance.env |= {
            "DJANGO_SETTINGS_MODULE": "tests.support.drill.settings",
            "DRILL_CLOCK_AHEAD_S": str(plan.clock_ahead_s),
            "DRILL_HURRIED": "1" * plan.hurried,
            "NODEGLASS_DATABASE_URL": self.url or "",
            "NODEGLASS_REDIS_URL": self.redis.url,
        }
        self.instance.configure(
            f'[history]\nbackfill = "1h"\n[clusters.lab]\nssh = "alice@lab"\n'
            f'ssh_config = "{ssh_config}"\nslurm_bin = "{self.clients}"\n'
            f'timeout = "{6 if plan.hurried else 60}s"\n'
        )

    def _wrap_clients(self):
        folder = self.lab.state / "home" / "alice" / "clients"
        self.lab.run("mkdir", str(folder), user="alice")
        for name in ("sbatch", "squeue", "scontrol", "sacct"):
            shutil.copy(Path(__file__).with_name("client.sh"), folder / name)
        return folder

    def _lay_wire(self, folder, stack):
        usual = self.lab.ssh_config.read_text()
        port = int(re.search(r"Port (\d+)", usual)[1])
        self.relay = stack.enter_context(Relay(port))
        file = folder / "ssh_config"
        file.write_text(f"Port {self.relay.port}\nHostKeyAlias [127.0.0.1]:{port}\n{usual}")
        return file

    def start(self):
        self.instance.up()
        eventually(lambda: "#SBATCH --qos" in self.instance.get("/benchmarks/custom/"), 90)

    def sweep(self, runs):
        """Each run's answer is its number in the sweep."""
        self.sweeps += 1
        seconds = "N % 3" if self.plan.hurried else "3 + N * 7 % 13"
        typed = {"commands": f"sleep $(({seconds})); echo answer: $N", "token": self.sweeps}
        typed |= {"variables": f"N={{1..{runs}}}", "concurrency": 4 if self.plan.hurried else 10}
        self.instance.post("/benchmarks/custom/", **_SWEEP, **typed, cpus_per_task=2, memory="1G")

    def rows(self, query):
        with contextlib.closing(self.connect()) as database:
            return database.execute(query).fetchall()

    def connect(self):
        if self.postgres:
            return psycopg.connect(self.url)
        return sqlite3.connect(self.instance.home / "nodeglass.sqlite3", timeout=60)


@contextlib.contextmanager
def _small_disk():
    with tempfile.TemporaryDirectory(prefix="drill-disk-") as path:
        mount = ["mount", "-t", "tmpfs", "-o", "size=256m,mode=755", "disk", path]
        need(subprocess.run(mount).returncode == 0, "a tmpfs cannot be mounted here")
        try:
            yield Path(path)
        finally:
            subprocess.run(["umount", "--lazy", path], check=True)
