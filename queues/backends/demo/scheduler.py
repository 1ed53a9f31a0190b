"""This module runs one backfill pass: it starts what can start, and says why the rest cannot."""

from collections import Counter
from random import Random

from msgspec.structs import replace

from queues.backends.demo import accounts, dependencies, programs, site, workload
from queues.backends.demo.nodes import NodePool
from queues.backends.demo.world import Job, World


def schedule(world: World, rng: Random, now: int) -> None:
    _Pass(world, rng, now).run()


class _Pass:
    def __init__(self, world: World, rng: Random, now: int) -> None:
        self.world, self.rng, self.now = world, rng, now
        self.pool, self.usage = NodePool(world), accounts.Usage(world)
        self.running_tasks = Counter(job.array_id for job in world.in_state("RUNNING"))
        self.planned: dict[str, int] = {}  # nodes kept for a waiting job, and from when
        self.lines: set[tuple[str, str]] = set()  # partitions and GPU types that a job waits for

    def run(self) -> None:
        waiting = sorted(self.world.in_state("PENDING"), key=self._rank)
        for job in waiting:
            if job.het_id in (None, job.id):
                parts = [part for part in waiting if part.het_id == job.id] if job.het_id else [job]
                self._consider(parts)
        self.world.planned = tuple(self.planned)

    def _rank(self, job: Job) -> tuple[bool, int, int, int]:
        tier = site.PARTITIONS[job.shape.partition].priority_tier
        return bool(job.pattern_name), -tier, -accounts.priority(job, self.now), job.id

    def _consider(self, parts: list[Job]) -> None:
        """The parts of a heterogeneous job start together. They are in partitions apart."""
        for part in parts:
            part.reason, part.expected_start_at = "", None
            dependencies.update(self.world, part, self.now)
        # An array's row goes on waiting after each task that it starts.
        while parts[0].state == "PENDING":
            if reason := next(filter(None, map(self._pending_reason, parts)), ""):
                break
            until = self.now + parts[0].limit_s
            avoid = {node for node, since in self.planned.items() if since < until}
            avoid |= site.in_maintenance(self.world, self.now, until)
            places = [self.pool.place(part.shape, avoid) for part in parts]
            if not all(places):
                reason = self._queue(parts[places.index(())])
                break
            for part, placements in zip(parts, places, strict=True):
                job = self._next_task(part) if part.array_id else part
                job.state, job.started_at, job.placements = "RUNNING", self.now, placements
                if job.batch:
                    job.runs_s, job.fate = programs.end_of(job, job.batch.program)
                self.pool.add(job)
                self.usage.add(job)
        else:
            return
        for part in parts:
            part.reason = reason

    def _pending_reason(self, job: Job) -> str:
        if job.held:
            return "JobHeldUser" if job.user == accounts.VIEWER else "JobHeldAdmin"
        if job.after or job.dependency:
            return "DependencyNeverSatisfied" if job.doomed_at else "Dependency"
        if job.begin_at > self.now:
            return "BeginTime"
        if 0 < job.throttle <= self.running_tasks[job.array_id]:
            return "JobArrayTaskLimit"
        if self.now + job.limit_s > site.maintenance_at(self.now):
            return "ReqNodeNotAvail, Reserved for maintenance"
        return self.usage.pending_reason(job)

    def _queue(self, job: Job) -> str:
        """Plans the nodes that come free soonest for the first job of a partition and GPU type."""
        shape = job.shape
        line = shape.partition, shape.gpu_type
        if line in self.lines:
            return "Priority"
        self.lines.add(line)
        nodes = [node for node in self.pool.open_to(shape) if node.name not in self.planned]
        times = ((node.free_by(shape, self.now), node.name) for node in nodes)
        soonest = sorted((at, node) for at, node in times if at)[: shape.nodes]
        if len(soonest) == shape.nodes:
            job.expected_start_at = start = soonest[-1][0]
            job.planned_nodes = tuple(sorted(node for _, node in soonest))
            self.planned |= {node: start for _, node in soonest}
        return "Priority" if self.pool.place(shape) else "Resources"

    def _next_task(self, row: Job) -> Job:
        """As in Slurm, the last task keeps the array's own id."""
        first, last = row.tasks
        task = row
        if first < last:
            task = replace(row, id=self.world.new_id(), tasks=(first, first))
            task.indices, task.asked = (), None
            row.tasks, row.indices = (row.task_ids[1], last), row.indices[1:]
            self.world.jobs.append(task)
        if not task.batch:
            task.runs_s, task.fate = workload.draw_task_end(self.rng, task)
        self.running_tasks[task.array_id] += 1
        return task
