"""A backend whose cluster a test arranges by hand."""

import shlex
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from django.utils import timezone

from queues.scheduler import job_ids
from queues.scheduler.actions import NODE_VERBS, RESERVATION_VERBS
from queues.scheduler.backend import Backend, ReadResult, Unreachable
from queues.scheduler.events import EventRecord
from queues.scheduler.files import FileChunk, PathRecord
from queues.scheduler.records import (
    AssociationRecord,
    ClusterRecord,
    DiagnosticsRecord,
    GpuRecord,
    IdentityRecord,
    JobRecord,
    NodeRecord,
    PartitionRecord,
    PlacementRecord,
    QosRecord,
    ReservationRecord,
    UnixUserRecord,
)
from queues.scheduler.scripts import JobScriptRecord
from queues.scheduler.submissions import Outcome, SubmitResult, WillRunRecord
from queues.units import read_duration_s


def now():
    return datetime.now(UTC).replace(microsecond=0)


class FakeSlurm(Backend):
    """One partition, `main`, with the account `ml`, seen as ines."""

    def __init__(self):
        self.about = ClusterRecord(
            version="24.11.5",
            login_user="ines",
            login_groups=("ines", "staff"),
            login_home="/home/ines",
            has_accounting=True,
            enforces=("associations", "limits", "qos"),
        )
        self.identity = IdentityRecord(name="alpha", hosts=("head",), port="6817", booted_at="1")
        self.all_nodes, self.all_jobs, self.all_partitions, self.placed = {}, {}, {}, {}
        self.all_reservations, self.associations, self.qos = [], [], [QosRecord(name="normal")]
        self.forgotten = []  # jobs that only accounting remembers
        self.files, self.unreadable, self.failures = {}, {}, {}
        self.calls, self.submissions, self.receipts = [], [], []
        self.all_switches, self.reports, self.windows, self.acted = [], {}, [], []
        self.users, self.used, self.private_in_accounting, self.acted_as = {}, [], (), []
        self.all_licenses, self.last_id = [], 100
        self.sbatch_calls, self.scripts = [], {}
        self.sampled, self.loads = {}, {}  # what sstat says by job id, and scontrol by node
        self.tested, self.will_run_answer = [], WillRunRecord(is_accepted=True)
        self.all_events, self.suspended = [], {}  # a job's id has its suspensions
        self.parents = {}
        self.clock_ahead, self.operators = timedelta(), set()
        self.at_the_last_moment = []  # functions to call just before an action takes effect
        self.add_partition("main", is_default=True)
        self.add_association("ml", is_default=True)

    # Arranging

    def add_partition(self, name, **fields):
        record = PartitionRecord(**{"name": name, "state": "UP", "nodelist": "", **fields})
        self.all_partitions[name] = record

    def add_association(self, account, **fields):
        usual = {"user": "ines", "qos": ("normal",), "ancestors": ("root",)}
        self.associations.append(AssociationRecord(account=account, **{**usual, **fields}))

    def add_account(self, account, *ancestors, **fields):
        self.add_association(account, user="", ancestors=("root", *ancestors), **fields)

    def add_user(self, name, uid=None, groups=()):
        uid = 2000 + len(self.users) if uid is None else uid
        self.users[name] = UnixUserRecord(name=name, uid=uid, groups=groups, home=f"/home/{name}")

    def add_reservation(self, name, nodelist, starts_in_h=-1, lasts_h=8, **fields):
        start = now() + timedelta(hours=starts_in_h)
        end = start + timedelta(hours=lasts_h)
        fields = {"starts_at": start, "ends_at": end, **fields}
        self.all_reservations.append(ReservationRecord(name=name, nodelist=nodelist, **fields))

    def add_node(self, name, gpus=0, model="h100", **fields):
        usual = {"state": "IDLE", "cpus": 32, "memory_mib": 262144, "partitions": ("main",)}
        usual |= {"cpus_allocated": 0, "memory_allocated_mib": 0}
        devices = tuple(GpuRecord(index=index, type=model) for index in range(gpus))
        self.all_nodes[name] = NodeRecord(name=name, gpus=devices, **{**usual, **fields})

    def add_job(self, on=None, gpu_indices=(), **fields):
        """A waiting job, or with `on`, one that runs on that node."""
        self.last_id += 1
        job_id = fields.pop("job_id", self.last_id)
        usual = {"display_id": str(job_id), "name": "train", "user": "ines", "account": "ml"}
        usual |= {"partition": "main", "state": "PENDING", "submitted_at": now(), "cpus": 4}
        usual |= {"memory_mib": 8192, "gpus": len(gpu_indices), "time_limit_s": 7200}
        if on:
            usual |= {"state": "RUNNING", "nodelist": on, "started_at": now()}
            usual |= {"ends_by": now() + timedelta(hours=2)}
        job = self.all_jobs[job_id] = JobRecord(job_id=job_id, **{**usual, **fields})
        if on:
            self._place(job, self.all_nodes[on], gpu_indices)
        return job

    def _place(self, job, node, indices):
        self.placed[job.job_id] = [
            PlacementRecord(
                node=node.name, cpus=job.cpus, memory_mib=job.memory_mib, gpu_indices=tuple(indices)
            )
        ]
        self.all_nodes[node.name] = replace(
            node,
            state="MIXED" if node.state == "IDLE" else node.state,
            cpus_allocated=node.cpus_allocated + job.cpus,
            memory_allocated_mib=node.memory_allocated_mib + job.memory_mib,
            gpus=tuple(replace(g, use="allocated") if g.index in indices else g for g in node.gpus),
        )

    def change_job(self, job_id, **fields):
        self.all_jobs[job_id] = replace(self.all_jobs[job_id], **fields)

    def requeue(self, job_id):
        job = self.all_jobs[job_id]
        again = {
            "restarts": job.restarts + 1,
            "submitted_at": job.submitted_at + timedelta(seconds=1),
        }
        self.change_job(
            job_id,
            state="PENDING",
            started_at=None,
            ended_at=None,
            nodelist="",
            priority=1,
            **again,
        )

    def add_past_job(self, hours_ago=1, **fields):
        """One that only accounting remembers."""
        end = now() - timedelta(hours=hours_ago)
        start = end - timedelta(minutes=10)
        usual = {"state": "COMPLETED", "submitted_at": start, "started_at": start, "ended_at": end}
        usual |= {"ran_s": 600, "nodelist": "n1", "exit_code": 0, "exit_signal": 0}
        job = self.add_job(**{**usual, **fields})
        self.forget_job(job.job_id)
        return job

    def add_task(self, array_id, task, past=False, **fields):
        add = self.add_past_job if past else self.add_job
        return add(array_job_id=array_id, display_id=f"{array_id}_{task}", **fields)

    def forget_job(self, job_id, **fields):
        self.forgotten.append(replace(self.all_jobs.pop(job_id), **fields))

    def add_event(self, nodelist, hours_ago, lasts_h=None, **fields):
        """An outage that accounting remembers, unless `type` says otherwise."""
        start = now() - timedelta(hours=hours_ago)
        end = lasts_h and start + timedelta(hours=lasts_h)
        usual = {"type": "node", "state": "DOWN", "started_at": start, "ended_at": end}
        self.all_events.append(EventRecord(nodelist=nodelist, **{**usual, **fields}))

    def end_job(self, job_id, state="COMPLETED"):
        """It ends now by Django's clock, and frees what it held."""
        self.change_job(job_id, state=state, ended_at=timezone.now().replace(microsecond=0))
        for held in self.placed.pop(job_id, ()):
            node = self.all_nodes[held.node]
            cpus, freed = node.cpus_allocated - held.cpus, held.gpu_indices
            self.all_nodes[node.name] = replace(
                node,
                state="IDLE" if node.state == "MIXED" and not cpus else node.state,
                cpus_allocated=cpus,
                memory_allocated_mib=node.memory_allocated_mib - held.memory_mib,
                gpus=tuple(replace(g, use="idle") if g.index in freed else g for g in node.gpus),
            )

    def change_node(self, name, **fields):
        self.all_nodes[name] = replace(self.all_nodes[name], **fields)

    def go_down(self):
        self.failures["*"] = Unreachable("Slurm's controller does not answer")

    def come_back(self):
        self.failures.clear()

    def _call(self, name):
        self.calls.append(name)
        if error := self.failures.get(name) or self.failures.get("*"):
            raise error

    def _reading(self, name, records):
        self._call(name)
        return ReadResult(list(records), self.unreadable.get(name, {}))

    # The protocol

    def connect(self, *, interactive=False):
        self._call("connect")
        return False

    def as_user(self, user, private_key=""):
        self.acted_as.append((user, private_key))
        return self

    def clock(self):
        return timezone.now() + self.clock_ahead

    def unix_users(self, names):
        self._call("unix_users")
        return [self.users[name] for name in names if name in self.users]

    def group_members(self, groups):
        return {g: [u.name for u in self.users.values() if g in u.groups] for g in groups}

    def licenses(self):
        self._call("licenses")
        return self.all_licenses

    def diagnostics(self):
        self._call("diagnostics")
        return DiagnosticsRecord()

    def accounting_private_data(self):
        self._call("accounting_private_data")
        return self.private_in_accounting

    def is_operator(self, user):
        return user in self.operators

    def usage(self, job_ids):
        self._call("usage")
        return [record for record in self.used if record.job_id in job_ids]

    def sstat(self, jobs, *, in_accounting):
        self._call("sstat")
        return [self.sampled[job.job_id] for job in jobs if job.job_id in self.sampled]

    def identify(self):
        if error := self.failures.get("identify") or self.failures.get("*"):
            raise error
        return self.identity

    def describe(self):
        self._call("describe")
        return self.about

    def nodes(self):
        return replace(self._reading("nodes", self.all_nodes.values()), loads=self.loads)

    def partitions(self):
        return self._reading("partitions", self.all_partitions.values())

    def switches(self):
        return self._reading("switches", self.all_switches)

    def reservations(self):
        return self._reading("reservations", self.all_reservations)

    def jobs(self, known=()):
        return self._reading("jobs", self.all_jobs.values())

    def placements(self, jobs):
        if jobs:
            self._call("placements")
        return {job.job_id: self.placed[job.job_id] for job in jobs if job.job_id in self.placed}

    def allocations(self):
        return self._reading("allocations", self.associations), ReadResult(self.qos)

    def history(self, start, end, user):
        self.windows.append((start, end))
        ended = [job for job in self._ended() if start <= job.ended_at <= end]
        return self._reading("history", [job for job in ended if user in (None, job.user)])

    def events(self, name, start, end):
        if self.all_events is None:
            return None
        return ReadResult(
            [e for e in self.all_events if e.started_at < end and (e.ended_at or end) >= start]
        )

    def account_parents(self, name):
        return self.parents

    def run_times(self, job_ids, start, end):
        def seconds(first, last):
            return max(0, int((min(last, end) - max(first, start)).total_seconds()))

        self._call("run_times")
        return {
            (job.job_id, job.submitted_at): seconds(job.started_at, job.ended_at)
            - sum(seconds(*one) for one in self.suspended[job.job_id])
            for job in self._ended()
            if job.job_id in job_ids and job.job_id in self.suspended
        }

    def recall(self, job_ids):
        return self._reading("recall", [job for job in self._ended() if job.job_id in job_ids])

    def _ended(self):
        return [job for job in (*self.forgotten, *self.all_jobs.values()) if job.ended_at]

    def job_details(self, job_id, submitted_at):
        self._call("job_details")
        return self.reports.get(job_id)

    def submit(self, submission):
        """Queue up `receipts` as (receipt, whether a job is made) to have it answer otherwise."""
        self._call("submit")
        self.submissions.append(submission)
        receipt, makes_job = self.receipts.pop(0) if self.receipts else (None, True)
        job = self.add_job(name=submission.name) if makes_job else None
        return receipt or SubmitResult(outcome=Outcome.ACCEPTED, job_id=job.job_id)

    def will_run(self, script, flags, utc_offset_s):
        self._call("will_run")
        self.tested.append((script, tuple(flags)))
        return self.will_run_answer

    def find(self, name, *, since, in_accounting):
        self._call("find")
        known = [*(self.forgotten if in_accounting else ()), *self.all_jobs.values()]
        for job in reversed(known):
            if job.name == name:
                return job
        return None

    def cancel(self, job_id, name):
        self._call("cancel")
        if self.all_jobs[job_id].name == name:
            self.change_job(job_id, state="CANCELLED", ended_at=now())

    def queued(self, job_id):
        self._call("queued")
        return self._with_id(job_id)

    def _with_id(self, job_id):
        jobs = self.all_jobs.values()
        return [job for job in jobs if job_id in (job.job_id, job.array_job_id, job.het_job_id)]

    def act(self, verb, target, reason="", state=""):
        """Like Slurm, it holds a running job too, and passes over one in another state."""
        self._call("act")
        while self.at_the_last_moment:
            self.at_the_last_moment.pop()()
        self.acted.append(f"{verb} {target} {reason}".strip())
        for job in [] if verb in (*NODE_VERBS, *RESERVATION_VERBS) else self._named(target):
            if verb == "cancel" and not job.ended_at and state in ("", job.state):
                self.change_job(job.job_id, state="CANCELLED", ended_at=now())
            elif verb == "change":
                self._set(job.job_id, reason)
            elif verb == "hold":
                held = "JobHeldAdmin" if reason else "JobHeldUser"
                self.change_job(job.job_id, priority=0, reason=held)
            elif verb == "release":
                self.change_job(job.job_id, priority=1, reason="")
            elif verb == "requeue" and not (state and job.ended_at):
                self.requeue(job.job_id)
        return ""

    def _set(self, job_id, settings):
        """It applies a few settings, and accepts and ignores the others."""
        for name, value in (word.split("=", 1) for word in shlex.split(settings)):
            if name == "TimeLimit":
                self.change_job(job_id, time_limit_s=read_duration_s(value))
            elif name == "StartTime" and value != "now":
                self.change_job(job_id, eligible_at=datetime.fromisoformat(f"{value}Z"))
            elif field := {"JobName": "name", "Partition": "partition", "QOS": "qos"}.get(name):
                self.change_job(job_id, **{field: value})

    def _named(self, target):
        """Waiting tasks that share a record are acted on together."""
        named = job_ids.parse(target)
        jobs = self._with_id(named.job_id)
        if named.tasks is None:
            return jobs
        first_tasks = ((job, job_ids.parse(job.display_id).tasks[0][0]) for job in jobs)
        return [job for job, first in first_tasks if any(first in span for span in named.tasks)]

    def read_file(self, path, max_bytes, start=None):
        self._call("read_file")
        if (text := self.files.get(path)) is None:
            return None
        data = text.encode()
        start = max(0, len(data) - max_bytes) if start is None or start >= len(data) else start
        return FileChunk(data=data[start : start + max_bytes], start=start, size_bytes=len(data))

    def modified_at(self, path):
        return None

    def inspect_paths(self, paths):
        return [PathRecord(type="file" if one in self.files else "missing") for one in paths]

    def submit_script(self, call):
        """It takes `receipts` as `submit` does."""
        self._call("submit_script")
        self.sbatch_calls.append(call)
        receipt, makes_job = self.receipts.pop(0) if self.receipts else (None, True)
        name = call.path.rpartition("/")[2]
        job = self.add_job(name=name, directory=call.folder) if makes_job else None
        return receipt or SubmitResult(outcome=Outcome.ACCEPTED, job_id=job.job_id)

    def job_script(self, job_id, display_id, submitted_at, *, in_accounting):
        self._call("job_script")
        return self.scripts.get(job_id, JobScriptRecord())
