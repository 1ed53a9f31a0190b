"""This module lists what running jobs leave free on each node, as one after another ends."""

from functools import cached_property, lru_cache

import numpy as np

from queues.forecast.answer import UNKNOWN
from queues.forecast.node_table import Hardware
from queues.models import Job
from queues.scheduler.parsing import index_ranges
from queues.snapshot.columns import Floats, Ints, Mask
from queues.snapshot.tables import IDLE, Snapshot

OVERDUE_S = 60  # how long a job that is past its limit is assumed to go on


def end_of(job: Job, now: float) -> float:
    return max(job.deadline.timestamp(), now + OVERDUE_S) if job.deadline else UNKNOWN


def ends_of(deadlines: Floats, now: float) -> Floats:
    """Applies `end_of` to an array of deadlines from a snapshot."""
    return np.where(np.isnan(deadlines), UNKNOWN, np.maximum(deadlines, now + OVERDUE_S))


class Steps:
    """Steps hold the free capacity of all nodes, sorted by node and then by time.

    A node's first step is the present, and each job that ends on it adds another. Whatever a node
    reports as used, but no visible job accounts for, never becomes free.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        nodes, holders, gpus = snapshot.nodes, snapshot.holders, snapshot.gpus
        self.nodes, self.jobs, self.all_gpus, self.holders = nodes, snapshot.jobs, gpus, holders
        self.placements = placements = snapshot.placements
        self.ends = ends_of(snapshot.jobs.deadline_s[placements.job], 0)  # of each placement
        self.first_placement = np.searchsorted(placements.node, np.arange(len(nodes) + 1))
        self.first = self.first_placement + np.arange(len(nodes) + 1)
        self.node = np.repeat(np.arange(len(nodes)), np.diff(self.first))
        self._step_of = np.empty(len(placements), np.int64)  # the step at which a placement ends
        # Complex numbers sort by two keys at once, and faster than `lexsort` does.
        by_end = np.empty(len(placements), np.complex128)
        by_end.real, by_end.imag = placements.node, self.ends
        order = np.argsort(by_end, kind="stable")
        self._step_of[order] = np.arange(len(placements)) + placements.node + 1
        self.since, self.until = np.zeros(len(self.node)), np.full(len(self.node), UNKNOWN)
        self.since[self._step_of] = self.until[self._step_of - 1] = self.ends

        self.held = self._whole_cores()
        self.cpus = self._free(nodes.cpus, nodes.cpus_free, self.held)
        self.is_oversubscribed: Mask = self.on_nodes(self.held) > nodes.cpus_allocated
        if self.is_oversubscribed.any():  # a core is free only when its last job has ended
            left = nodes.cpus[self.node] - self.remaining(self.held)
            self.cpus = np.minimum(self.cpus, left.clip(nodes.cpus_free[self.node]))
        self.memory = self._free(nodes.memory_mib, nodes.memory_free_mib, placements.memory_mib)
        self._models, self._gpus_by_model = gpus.model, dict[int | None, Ints]()
        last_holder = np.full(len(gpus), -1)
        np.maximum.at(last_holder, holders.gpu, self._step_of[holders.placement])
        self._gpu_step = np.where(gpus.use == IDLE, self.first[gpus.node], last_holder)

    def gpus(self, model: str) -> Ints:
        """Counts the free GPUs of a model, or all of them if the model is blank."""
        code = self._models.code(model) if model else None
        if code not in self._gpus_by_model:
            counts = (self._gpu_step >= 0) & (code is None or self._models.codes == code)
            freed = np.bincount(self._gpu_step[counts], minlength=len(self.node))
            self._gpus_by_model[code] = self._accumulate(freed)
        return self._gpus_by_model[code]

    @cached_property
    def has_hidden_jobs(self) -> Mask:
        """Marks the nodes on which the visible jobs do not account for all that is in use."""
        nodes, memory = self.nodes, self.on_nodes(self.placements.memory_mib)
        is_short: Mask = self.on_nodes(self.held) < nodes.cpus_allocated
        return is_short | (memory < nodes.memory_allocated_mib)

    @cached_property
    def is_busy(self) -> Mask:
        """Marks the steps at which any job is on the node."""
        is_last: Mask = np.isin(np.arange(len(self.node)), self.first[1:] - 1)
        return ~is_last | self.has_hidden_jobs[self.node]

    def remaining(self, amounts: Ints | Mask) -> Ints:
        """Returns, for each step, the total amount of the placements that have not ended."""
        return self.still_used(self.on_nodes(amounts), amounts.astype(np.int64))

    def still_used(self, used_now: Ints, placed: Ints) -> Ints:
        """Returns the amount in use at each step: the current one, less the ended placements."""
        return self._running_total(used_now, -placed).clip(0)

    def running(self, step: int) -> Ints:
        """Returns the placements that have not ended by a step."""
        node = self.node.item(step)
        rows = np.arange(*self.first_placement[node : node + 2])
        return rows[self._step_of[rows] > step]

    def is_gpu_free(self, gpus: Ints, step: int | None = None) -> Mask:
        """Looks at these GPUs at one step, or else at one GPU for each step."""
        steps = np.arange(len(gpus)) if step is None else step
        return (self._gpu_step[gpus] >= 0) & (self._gpu_step[gpus] <= steps)

    def cpu_bits(self, placement: int) -> int:
        """Returns a bit for each CPU id that a placement holds, or 0 if they are not known."""
        return _bits(self.placements.cpu_ids[placement])

    def held_by_socket(self, hardware: Hardware, placements: Ints) -> list[int]:
        if not (layout := hardware.layout):
            return [0]
        bits, width = 0, layout.cores_per_socket * layout.threads_per_core
        for one in placements.tolist():
            bits |= self.cpu_bits(one)
        ids = ((bits >> at * width) % (1 << width) for at in range(layout.sockets))
        return [n.bit_count() // layout.threads_per_core * hardware.threads_per_core for n in ids]

    def on_nodes(self, amounts: Ints | Mask) -> Ints:
        return np.bincount(self.placements.node, amounts, len(self.nodes)).astype(np.int64)

    def _whole_cores(self) -> Ints:
        """Returns each placement's CPUs. CR_CPU leaves out the idle threads of a job's cores."""
        nodes, placements = self.nodes, self.placements
        counted = nodes.threads_per_core[placements.node]
        held: Ints = placements.cpus + -placements.cpus % counted
        short = np.flatnonzero((self.on_nodes(held) < nodes.cpus_allocated)[placements.node])
        ids = placements.cpu_ids.take(short).map(lambda ids: _bits(ids).bit_count(), np.int64)
        threads = nodes.layout.map(lambda one: one.threads_per_core if one else 1, np.int64)
        held[short] = (ids // threads[placements.node[short]] * counted[short]).clip(held[short])
        return held

    def _free(self, total: Ints, free_now: Ints, placed: Ints) -> Ints:
        return np.minimum(self._running_total(free_now, placed), total[self.node])

    def _running_total(self, now: Ints, placed: Ints) -> Ints:
        freed = np.empty(len(self.node), np.int64)
        freed[self.first[:-1]], freed[self._step_of] = now, placed
        return self._accumulate(freed)

    def _accumulate(self, freed: Ints) -> Ints:
        """Returns running totals that start again at each node."""
        totals = np.cumsum(freed)
        before_node: Ints = (totals - freed)[self.first[:-1]]
        return totals - before_node[self.node]


@lru_cache(maxsize=1024)
def _bits(cpu_ids: str) -> int:
    return sum(1 << one for span in index_ranges(cpu_ids) for one in span)
