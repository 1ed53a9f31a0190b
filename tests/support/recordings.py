"""Real Slurm's answers to our commands, kept so that every version is tested without root.

After changing a command, record again: python -m tests.support.recordings 22.05 24.11 26.05
"""

import json
import re
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from queues.backends.slurm.text.backend import TextBackend
from queues.backends.slurm.text.config import CLOCK_COMMAND, ZONE_COMMAND
from queues.scheduler import states
from queues.scheduler.transports import Reply
from queues.scheduler.transports.local import LocalTransport
from tests.support import oracle
from tests.support.lab import MEASURED, Lab
from tests.support.machine import eventually

FOLDER = Path(__file__).parents[1] / "recordings"
VERSIONS = ("22.05", "24.11", "26.05")
MARK = "~00000000~"
# Each is a waiting job's options, and its name too.
REQUESTS = (
    "-p gpu --gpus=10",
    "-N1 -n60",
    "-N1-2 -c3 --exclusive=user --hint=nomultithread",
    "-p gpu --gres=shard:2 --mincpus=4 --switches=1 --tmp=0",
    "-t 120 --time-min=10 --deadline=2037-01-01",
)

_RANDOM_MARK = re.compile("~[0-9a-f]{8}~")


def key_of(command):
    """The command, less what differs from call to call."""
    line = _RANDOM_MARK.sub(MARK, " ".join(command))
    return re.sub(r"(--(starttime|endtime|jobs))=\S+", r"\1", line)


def mark_in(command, variables):
    found = _RANDOM_MARK.search(" ".join([*command, *(variables or {}).values()]))
    return found[0] if found else MARK


class Replay:
    """A transport. Tests may change `answers` to make Slurm say something else."""

    def __init__(self, version):
        self.folder = FOLDER / version
        index = json.loads((self.folder / "commands.json").read_text())
        self.answers = {
            key: (self.folder / name).read_bytes().decode() for name, key in index.items()
        }
        self.refused = {key for name, key in index.items() if name.endswith("-refused.txt")}
        self.answers[key_of(CLOCK_COMMAND)] = f"{time.time():.0f}\n"
        self.answers[key_of(ZONE_COMMAND)] = "+0000\n"
        self.asked = []

    def connect(self, *, interactive=False):
        return False

    def disconnect(self):
        pass

    def run(self, command, *, timeout_s, stdin="", variables=None):
        self.asked.append(command)
        text = self.answers[key_of(command)].replace(MARK, mark_in(command, variables))
        return (
            Reply(1, b"", text) if key_of(command) in self.refused else Reply(0, text.encode(), "")
        )

    def edit(self, part_of_command, old, new):
        (key,) = (key for key in self.answers if part_of_command in key)
        assert old in self.answers[key]
        self.answers[key] = self.answers[key].replace(old, new, 1)

    def slurms_view(self):
        return json.loads((self.folder / "oracle.json").read_text())


class Recorder(LocalTransport):
    def __init__(self, lab):
        super().__init__(slurm_bin=str(lab.commands_of("carol")))
        self.homes, self.answers = f"{lab.state}/home", {}

    def run(self, command, **options):
        reply = super().run(command, **options)
        text = reply.stderr if reply.status else reply.stdout
        text = text.replace(mark_in(command, options.get("variables")), MARK)
        self.answers[key_of(command)] = text.replace(self.homes, "/home"), reply.status
        return reply


def add_to_the_workload(lab):
    measured = lab.submit("carol", "-J", "measured", "--acctg-freq=1", body=MEASURED)
    lab.submit("carol", "-J", "whole-node", "--exclusive", "--hold", body="true")
    for options in REQUESTS:
        lab.submit("carol", "-J", options, "--hold", *options.split(), body="true")
    with lab.running_job("carol", "-J", "requeued", "--requeue") as job_id:
        time.sleep(1)
        lab.run("scontrol", "requeue", str(job_id))
        eventually(lambda: lab.state_of(job_id) == "PENDING")
    eventually(lambda: lab.state_of(measured) == "COMPLETED", 60)
    time.sleep(10)  # for slurmdbd to catch up


def record(lab):
    add_to_the_workload(lab)
    recorder = Recorder(lab)
    backend = TextBackend(recorder)
    for source in ("describe", "nodes", "partitions", "switches", "reservations", "allocations"):
        getattr(backend, source)()
    backend.diagnostics()
    backend.licenses()
    backend.priorities()
    backend.accounting_private_data()
    jobs = backend.jobs().records
    backend.placements([job for job in jobs if job.state in states.HOLDING])
    now = datetime.now(UTC)
    for user in (None, "carol"):
        backend.history(now - timedelta(hours=1), now, user)
    (measured,) = (job for job in jobs if job.name == "measured")
    backend.job_details(measured.job_id, measured.submitted_at)
    backend.usage([measured.job_id])

    del recorder.answers[key_of(ZONE_COMMAND)]  # not Slurm's answer, but this machine's
    folder, index = FOLDER / lab.version, {}
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.iterdir():
        old.unlink()
    for key, (text, status) in recorder.answers.items():
        words = [word for word in key.split() if word.isalpha() or word == "assoc_mgr"][:3]
        if words == ["sacct"]:
            words.append(
                "report"
                if "StdOut" in key
                else "steps"
                if "--jobs" in key
                else "all"
                if "--allusers" in key
                else "own"
            )
        name = "-".join([*words, *(["refused"] if status else [])]) + ".txt"
        assert name not in index
        index[name] = key
        (folder / name).write_bytes(text.encode())
    (folder / "commands.json").write_text(json.dumps(index, indent=1) + "\n")
    (folder / "oracle.json").write_text(json.dumps(oracle.slurms_view(lab)) + "\n")


if __name__ == "__main__":
    for version in sys.argv[1:]:
        with Lab(f"{version}-record").started() as started:
            started.load()
            record(started)
