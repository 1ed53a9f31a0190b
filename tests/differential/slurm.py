"""Starts a centre in a lab, and drives its Slurm."""

import json
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.differential.centre import SPARE_PARTITION
from tests.support.lab import TOOL

# Every script loads a module first and stays there, so that the rest of its body never runs.
_MODULE = """mount -t tmpfs -o mode=755 tmpfs /usr/local/bin && cd /usr/local/bin &&
printf '#!/bin/sh\\nexec sleep 1d\\n' > module && chmod +x module"""
_PATIENCE_S = 180


class Job(NamedTuple):
    id: str  # of the record, which for a waiting array is the array's
    array_id: str
    task: str
    user: str
    state: str
    start: str  # in seconds since 1970; for a waiting job Slurm's estimate, or N/A
    restarts: str
    nodes: str
    reason: str

    @property
    def task_id(self):
        """An array's last task has the array's id, which would mean all of its tasks."""
        return f"{self.array_id}_{self.task}" if self.task.isdecimal() else self.id

    @property
    def is_waiting(self):
        return self.state == "PENDING"


def start(lab, centre):
    with tempfile.TemporaryDirectory() as folder:
        centre.write(Path(folder))
        lab.start(custom=folder)
    lab.run("sh", "-c", _MODULE)


@contextmanager
def started(lab, centre):
    try:
        start(lab, centre)
        with Slurm(lab, centre) as slurm:
            yield slurm
    finally:
        lab.tool("down")
    shutil.rmtree(lab.state)  # after a failure, the logs stay


class Slurm:
    def __init__(self, lab, centre):
        self.lab, self.centre = lab, centre

    def __enter__(self):
        source = Path(__file__).with_name("guest.py").read_text()
        command = [TOOL, "run", self.lab.name, "python3", "-c", source]
        pipe = subprocess.PIPE
        self._guest = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        flags = f"-p{SPARE_PARTITION}", "--time=1", "--mem=1", "--nice=1000000", "--wrap=true"
        self._spare_job = self.run("sbatch", "--parsable", *flags).strip()
        return self

    def __exit__(self, *_):
        self._guest.communicate()

    def call(self, command, user="root", stdin="", variables=None):
        """Returns the exit status, the output and the errors."""
        order = json.dumps([user, list(command), stdin, dict(variables or {})])
        print(order, file=self._guest.stdin, flush=True)
        return json.loads(self._guest.stdout.readline())

    def run(self, *command):
        status, output, errors = self.call(command, variables={"SLURM_TIME_FORMAT": "%s"})
        assert status == 0, (command, errors)
        return output

    def submit(self, user, flags, script):
        """Returns the job's id, or "" if it is refused, and what sbatch said besides."""
        _, output, errors = self.call(["sbatch", "--parsable", *flags], user, script)
        return output.strip().partition(";")[0], errors.strip()

    def jobs(self, *options):
        """Returns the users' jobs that have not ended, the most urgent first."""
        names = "JobID ArrayJobID ArrayTaskID UserName State StartTime RestartCnt NodeList Reason"
        fields = ",".join(f"{name}:|" for name in names.split())
        lines = self.run("squeue", "-ah", "--sort=-p,i", "-O", fields, *options).splitlines()
        jobs = (Job(*line.split("|")[:9]) for line in lines)
        return list({job.id: job for job in jobs if job.user != "root"}.values())

    def cancel(self, ids):
        """Returns once the jobs have left their nodes."""
        ids = set(ids)

        def are_gone():
            left = [job for job in self.jobs() if ids & {job.id, job.array_id}]
            if names := {job.task_id for job in left if job.state != "COMPLETING"}:
                self.call(["scancel", "--quiet", *names])
            return not left

        if ids:
            wait_until(are_gone)

    def wait_for_endings(self):
        wait_until(lambda: not self.jobs("--states=completing"))

    def wait_for_passes(self, is_over=lambda: False):
        """Waits for a whole pass of each scheduler to begin and end, or until `is_over`."""
        main, backfill, is_backfilling = self._passes()
        wanted = backfill + 1 + is_backfilling if self.centre.has_backfill else 0
        touched_at = time.monotonic()

        def have_passed():
            nonlocal touched_at
            if time.monotonic() > touched_at + self.centre.backfill_interval_s + 0.5:
                touched_at = time.monotonic()  # backfill rests until something changes
                self.run("scontrol", "update", f"JobId={self._spare_job}", f"Comment={touched_at}")
            now_main, now_backfill, _ = self._passes()
            return (now_main > main and now_backfill >= wanted) or is_over()

        wait_until(have_passed)

    def _passes(self):
        text = self.run("sdiag")
        main, backfill = map(int, re.findall(r"Total cycles: +(\d+)", text))
        return main, backfill, "middle of backfill" in text


def wait_until(condition):
    deadline, pause_s = time.monotonic() + _PATIENCE_S, 0.1
    while not condition():
        assert time.monotonic() < deadline, "Slurm took too long."
        time.sleep(pause_s)
        pause_s = min(pause_s * 2, 0.5)
