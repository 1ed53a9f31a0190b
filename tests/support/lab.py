"""Real Slurm; see tests/lab."""

import contextlib
import fcntl
import os
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from queues.backends.slurm.connect import text_backend
from tests.support.machine import eventually

TOOL = Path(__file__).parents[1] / "lab" / "slurm-lab"
VERSIONS = os.environ.get("NODEGLASS_LABS", "24.11").replace(",", " ").split()

# As tests/lab/guest/load submits them, with the invalid byte replaced.
HOSTILE_NAMES = {
    "pipe|in|name",
    "semi;colon, comma",
    "x JobState=FAILED UserId=root(0)",
    'it\'s "quoted" back\\slash',
    "<script>alert(1)</script> &amp;",
    "größe-测试-🚀",
    "first line\nJobId=999 JobName=second line",
    "bad-\ufffd-byte",
    "tab\tunit\x1fseparator",
}
# A step that keeps one CPU busy and holds 200 MiB, for long enough to be sampled.
MEASURED = """srun python3 -c '
import time
held = b"x" * (200 << 20)
while time.process_time() < 3: pass
'"""


class Lab:
    def __init__(self, name):
        self.name = name
        self.version = name.partition("-")[0]
        self.state = Path(os.environ.get("SLURM_LAB_HOME", "/var/tmp/slurm-lab"), "labs", name)
        self.ssh_config = self.state / "ssh" / "config"

    def tool(self, command, *arguments, stdin="", env=None):
        done = subprocess.run(
            [TOOL, command, self.name, *arguments],
            input=stdin.encode(),
            capture_output=True,
            env={**os.environ, **(env or {})},
            timeout=900,
        )
        assert done.returncode == 0, done.stderr.decode(errors="replace")
        return done.stdout.decode(errors="replace")

    def run(self, *command, user="root", stdin=""):
        return self.tool("run", "--as", user, *command, stdin=stdin)

    def start(self, conf="", big=(), share="", cluster_name="lab", custom=""):
        """`big` is the number of nodes and of jobs; `custom` is a folder for SLURM_LAB_CUSTOM."""
        self.tool("down")
        env = {
            "SLURM_LAB_CONF": conf,
            "SLURM_LAB_SHARE": share,
            "SLURM_LAB_CLUSTER": cluster_name,
            "SLURM_LAB_CUSTOM": custom,
        }
        self.state.parent.mkdir(parents=True, exist_ok=True)
        (listening := self.state / "log" / "munged.log").unlink(missing_ok=True)
        with ThreadPoolExecutor() as pool, (self.state.parents[1] / "tests.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # two at once would choose the same ports
            up = pool.submit(self.tool, "big" if big else "up", *map(str, big), env=env)
            eventually(lambda: up.done() or (custom and listening.exists()), 900)
        up.result()

    @contextlib.contextmanager
    def started(self, *arguments, **options):
        try:
            self.start(*arguments, **options)
            yield self
        finally:
            self.tool("down")
            (self.state / "lab.env").unlink(missing_ok=True)  # This frees its block of ports.

    def load(self):
        """Returns once nothing in the queue will change by itself."""
        self.tool("load")
        self.run("scancel", "--name=ends-timeout")
        eventually(self._has_settled, 90)

    def _has_settled(self):
        lines = self.run("squeue", "-h", "-o", "%T %r").splitlines()
        return not any(line == "PENDING None" or line.startswith("COMPLETING") for line in lines)

    def submit(self, user, *options, body="exec sleep 3600"):
        script = f"#!/bin/bash\n{body}\n"
        return int(self.run("sbatch", "--parsable", *options, user=user, stdin=script))

    def id_of(self, name):
        return int(self.run("squeue", "-h", "-t", "all", "-n", name, "-o", "%A").split()[0])

    def state_of(self, job_id):
        return self.run("squeue", "-h", "-t", "all", "-j", str(job_id), "-o", "%T").split()[0]

    @contextlib.contextmanager
    def running_job(self, user, *options, body="exec sleep 3600"):
        job_id = self.submit(user, *options, body=body)
        try:
            eventually(lambda: self.state_of(job_id) == "RUNNING")
            yield job_id
        finally:
            self.run("scancel", "--quiet", str(job_id))
            eventually(lambda: self.state_of(job_id) not in ("RUNNING", "COMPLETING"))

    @contextlib.contextmanager
    def outage(self, how, daemon="slurmctld"):
        self.tool(how, daemon)
        try:
            yield
        finally:
            self.tool({"pause": "resume", "stop": "start"}[how], daemon)

    def commands_of(self, user):
        """A folder of commands that run in the lab as this user, as on a login node of theirs."""
        folder = self.state / f"bin-{user}"
        folder.mkdir(exist_ok=True)
        for name in (
            "sh",
            "mkdir",
            "sudo",
            *(file.name for file in (self.state / "bin").iterdir()),
        ):
            command = shlex.join([str(TOOL), "run", self.name, "--as", user, name])
            home = shlex.quote(str(self.state.parents[1]))
            (folder / name).write_text(f'#!/bin/bash\nSLURM_LAB_HOME={home} exec {command} "$@"\n')
            (folder / name).chmod(0o755)
        return folder

    def backend(self, user, runtime_dir):
        return text_backend(
            runtime_dir=runtime_dir, ssh=f"{user}@lab", ssh_config=str(self.ssh_config)
        )

    def over_ssh(self, user, name="lab"):
        return f'[clusters.{name}]\nssh = "{user}@lab"\nssh_config = "{self.ssh_config}"\n'

    @property
    def rest_url(self):
        port = re.search(r"^REST_PORT=(\d+)", (self.state / "lab.env").read_text(), re.M)[1]
        return f"http://127.0.0.1:{port}"

    def token(self, user, lasts_s=3600):
        return self.tool("token", user, str(lasts_s)).strip()

    def by_rest(self, user, token_file, name="lab"):
        token_file.touch(0o600)
        token_file.write_text(self.run("scontrol", "token", user=user))
        return f'[clusters.{name}]\nrest = "{self.rest_url}"\ntoken_file = "{token_file}"\n'

    def locally(self, user, name="lab"):
        return f'[clusters.{name}]\nslurm_bin = "{self.commands_of(user)}"\n'
