"""A full cluster with a long queue, in which a hundredth of the jobs change between readings."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta

from queues.db.digests import digest
from queues.scheduler import hostlist
from queues.scheduler.backend import ReadResult
from queues.scheduler.records import (
    CallRecord,
    GpuRecord,
    JobRecord,
    LimitRecord,
    PlacementRecord,
    QosRecord,
)
from queues.scheduler.settings import SchedulingRecord
from tests.scale import workload
from tests.scale.workload import CPUS, GPUS, MEMORY_MIB, node_name
from tests.support.fake import FakeSlurm, now

FIRST_ID = 10_000_000  # those of finished jobs are lower
_REASONS = {"Priority": 62, "QOSMaxGRESPerUser": 15, "AssocGrpGRES": 8, "Dependency": 10}
_REASONS |= {"JobHeldUser": 2, "Resources": 2.9, "DependencyNeverSatisfied": 0.1}
_WEIGHTS = (("fairshare", 60_000), ("age", 20_000), ("qos", 20_000))


class Generated(FakeSlurm):
    def __init__(self, nodes, began, seed=1):
        super().__init__()
        self.size, self.began, self.work = nodes, began, workload.Workload(nodes, seed)
        self.random, self.reason = self.work.random, self.work.drawing(_REASONS)
        self.digests, self.last_id = {}, FIRST_ID
        scheduling = SchedulingRecord(priority_weights=_WEIGHTS)
        self.about = replace(self.about, login_user="portal", scheduling=scheduling)

    def _call(self, name):
        super()._call(name)
        if not self.all_nodes and name in ("describe", "jobs", "nodes", "partitions", "unix_users"):
            self._build()

    def take_calls(self):
        taken, self.calls = self.calls, []
        return [CallRecord(at=now(), command=name, took_s=0, failed=False) for name in taken]

    def jobs(self, known=()):
        self._call("jobs")
        if known:
            self._advance()
        new = [job for job_id, job in self.all_jobs.items() if self.digests[job_id] not in known]
        same = {d: self.all_jobs[i].priority for i, d in self.digests.items() if d in known}
        return ReadResult(new, {}, [self.digests[job.job_id] for job in new], same)

    def _build(self):
        self._build_nodes()
        self._build_accounts()
        for _ in range(4 * self.size):
            self._start(self._new(self.began - timedelta(hours=3)), self.began, is_midway=True)
        while len(self.all_jobs) < 10 * self.size:
            self._queue(self._new(self.began - timedelta(hours=72 * self.random.random() ** 3)))
        self._count_use()

    def _build_nodes(self):
        self.all_partitions = {}
        for model, numbers in self.work.nodes_of.items():
            names = workload.nodelist(numbers.start, len(numbers))
            self.add_partition(model, nodelist=names, max_time_s=48 * 3600, priority_tier=2)
            for number in numbers:
                is_out, is_down = number % 100 == 7, number % 400 == 7
                self.add_node(
                    node_name(number),
                    GPUS,
                    model,
                    state="DOWN" if is_down else "IDLE",
                    flags=("DRAIN",) * is_out,
                    reason="ECC errors" * is_out,
                    cpus=CPUS,
                    memory_mib=MEMORY_MIB,
                    features=(model, f"rack{number // 500}"),
                    partitions=(model, "spare", *(("lab",) if number % 20 == 0 else ())),
                )
        everything = workload.nodelist(0, self.size)
        self.add_partition("spare", nodelist=everything, max_time_s=24 * 3600, is_default=True)
        lab = hostlist.compress(map(node_name, range(0, self.size, 20)))
        self.add_partition("lab", nodelist=lab, allow_accounts=("dept0",))
        self.add_reservation("upgrade", everything, 60, flags=("MAINT",), users=("root",))

    def _build_accounts(self):
        self.associations, qos = [], ("normal", "high")
        per_user = LimitRecord(name="MaxTRESPU", resource="gres/gpu", value=512)
        self.qos = [QosRecord(name=n, priority=p, limits=(per_user,)) for p, n in enumerate(qos)]
        accounts = {name for user in self.work.users for name in workload.accounts_of(user)}
        for number in range(10):
            self.add_account(f"dept{number}")
        for name in sorted(accounts):
            shared = LimitRecord(name="GrpTRES", resource="gres/gpu", value=2048, used=0)
            self.add_account(name, f"dept{name[6]}", limits=(shared,))
        for user in self.work.users:
            self.add_user(user)
            for at, name in enumerate(workload.accounts_of(user)):
                above, share = ("root", f"dept{name[6]}"), self.random.random()
                self.add_association(
                    name, user=user, ancestors=above, qos=qos, is_default=not at, fair_share=share
                )

    def _count_use(self):
        used = Counter()
        for job_id in self.placed:
            used[self.all_jobs[job_id].account] += self.all_jobs[job_id].gpus
        self.associations = [
            replace(one, limits=tuple(replace(x, used=used[one.account]) for x in one.limits))
            for one in self.associations
        ]

    def _new(self, submitted):
        self.last_id += 1
        submitted = submitted.replace(microsecond=0)
        return JobRecord(
            **self.work.submission(self.last_id),
            job_id=self.last_id,
            display_id=str(self.last_id),
            state="PENDING",
            priority=self.random.randrange(1000, 100_000),
            submitted_at=submitted,
            eligible_at=submitted,
        )

    def _put(self, job):
        self.all_jobs[job.job_id] = job
        self.digests[job.job_id] = digest(replace(job, priority=0))

    def _queue(self, job):
        draw, reason = self.random, self.reason()
        fields = {name: getattr(job, name) for name in job.__slots__}
        more = {"reason": reason, "shape": workload.shape_of(fields)}
        if reason.startswith("Dependency"):
            state = "unfulfilled" if reason == "Dependency" else "failed"
            more["dependency"] = f"afterok:{job.job_id - draw.randrange(1, 20)}({state})"
            more["eligible_at"] = None
        elif reason == "JobHeldUser":
            more |= {"priority": 0, "eligible_at": None}
        elif job.priority > 99_000 and reason in ("Priority", "Resources"):
            pool = self.work.nodes_of[job.partition]
            first = pool.start + draw.randrange(max(1, len(pool) - job.node_count))
            more["planned_nodes"] = workload.nodelist(first, job.node_count)
            more["expected_start_at"] = self.began + timedelta(minutes=draw.randrange(30, 900))
        elif draw.random() < 0.01:
            more |= {"array_job_id": job.job_id, "task_count": 100}
            more["display_id"] = f"{job.job_id}_[0-99]"
        self._put(replace(job, **more))

    def _start(self, job, at, is_midway=False, near=None):
        """Starts the job on the first nodes with room, of the few that it tries."""
        pool, count = self.work.nodes_of[job.partition], job.node_count
        gpus, cpus, memory = job.gpus // count, job.cpus // count, job.memory_mib // count
        for first in near or (self.random.choice(pool) for _ in range(8)):
            numbers = range(first, min(first + count, pool.stop))
            nodes = [self.all_nodes[node_name(number)] for number in numbers]
            idle = [[gpu.index for gpu in node.gpus if gpu.use == "idle"] for node in nodes]
            if len(nodes) == count and all(
                len(free) >= gpus and not node.flags for node, free in zip(nodes, idle, strict=True)
            ):
                break
        else:
            return
        ran = timedelta(seconds=int(job.time_limit_s * 0.8 * self.random.random() * is_midway))
        self._put(
            replace(
                job,
                state="RUNNING",
                reason="",
                shape=None,
                submitted_at=job.submitted_at - ran,
                eligible_at=job.submitted_at - ran,
                started_at=at - ran,
                ends_by=at - ran + timedelta(seconds=job.time_limit_s),
                nodelist=workload.nodelist(first, count),
            )
        )
        self.placed[job.job_id] = [
            PlacementRecord(node=n.name, cpus=cpus, memory_mib=memory, gpu_indices=(*free[:gpus],))
            for n, free in zip(nodes, idle, strict=True)
        ]
        for placement in self.placed[job.job_id]:
            self._hold(placement, 1)

    def _hold(self, placement, sign):
        node, use = self.all_nodes[placement.node], "allocated" if sign > 0 else "idle"
        cpus = node.cpus_allocated + sign * placement.cpus
        self.all_nodes[node.name] = replace(
            node,
            state="MIXED" if cpus else "IDLE",
            cpus_allocated=cpus,
            memory_allocated_mib=node.memory_allocated_mib + sign * placement.memory_mib,
            gpus=tuple(
                GpuRecord(index=g.index, type=g.type, use=use)
                if g.index in placement.gpu_indices
                else g
                for g in node.gpus
            ),
        )

    def _advance(self):
        """Equal numbers of jobs end, leave the queue, start and are submitted."""
        count, at = max(1, self.size // 40), now()
        for job_id in [job_id for job_id, job in self.all_jobs.items() if job.ended_at]:
            del self.all_jobs[job_id], self.digests[job_id]
        waiting = {}
        for job in self.all_jobs.values():
            if job.reason == "Priority" and not (job.array_job_id or job.planned_nodes):
                waiting.setdefault((job.partition, job.gpus), []).append(job)
        for job_id in self.random.sample(sorted(self.placed), count):
            job, held = self.all_jobs[job_id], self.placed.pop(job_id)
            for placement in held:
                self._hold(placement, -1)
            ran_s = int((at - job.started_at).total_seconds())
            self._put(replace(job, state="COMPLETED", ended_at=at, ends_by=None, ran_s=ran_s))
            if alike := waiting.get((job.partition, job.gpus)):
                self._start(alike.pop(), at, near=[int(held[0].node[1:])])
            self._queue(self._new(at))
