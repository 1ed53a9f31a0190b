"""This module tracks what jobs hold on each node, and finds where another job would fit."""

from collections import Counter
from collections.abc import Collection

from queues.backends.demo import site
from queues.backends.demo.world import Job, Shape, World
from queues.scheduler import features, hostlist
from queues.scheduler.records import PlacementRecord


class SimulatedNode:
    """This tracks what is free on one node."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.hardware = site.NODES[name]
        self.cpus, self.memory_mib = self.hardware.cpus, self.hardware.memory_mib
        self.whole_gpus: set[int] = set()
        self.shards: Counter[int] = Counter()  # in use, by GPU
        self.jobs: list[tuple[Job, PlacementRecord]] = []

    def add(self, job: Job, placement: PlacementRecord) -> None:
        self.jobs.append((job, placement))
        self.cpus -= placement.cpus
        self.memory_mib -= placement.memory_mib
        self.whole_gpus.update(placement.gpu_indices)
        for index in placement.shared_gpu_indices:
            self.shards[index] += job.shape.shards

    def offer(self, shape: Shape) -> PlacementRecord | None:
        if shape.cpus > self.cpus or shape.memory_mib > self.memory_mib:
            return None
        models = self.hardware.gpus
        free = [i for i in range(len(models)) if i not in self.whole_gpus]
        whole = [i for i in free if models[i] == shape.gpu_type and not self.shards[i]]
        split = [i for i in free if 0 < shape.shards <= self.hardware.shards - self.shards[i]]
        if len(whole) < shape.gpus or (shape.shards and not split):
            return None
        return PlacementRecord(
            node=self.name,
            cpus=shape.cpus,
            memory_mib=shape.memory_mib,
            gpu_indices=tuple(whole[: shape.gpus]),
            shared_gpu_indices=tuple(split[:1]),
            other_gres=(("shard", shape.shards),) if shape.shards else (),
        )

    def free_by(self, shape: Shape, now: int) -> int | None:
        """Returns when such a job would fit, if every job here ran to its time limit."""
        later = SimulatedNode(self.name)
        if not later.offer(shape):
            return None
        for job, placement in sorted(self.jobs, key=lambda held: -held[0].ends_by):
            later.add(job, placement)
            if not later.offer(shape):
                return job.ends_by
        return now


class NodePool:
    def __init__(self, world: World) -> None:
        self.nodes = {name: SimulatedNode(name) for name in site.NODES}
        self._closed = site.outages(world)
        for job in world.in_state("RUNNING"):
            self.add(job)

    def add(self, job: Job) -> None:
        for placement in job.placements:
            self.nodes[placement.node].add(job, placement)

    def open_to(self, shape: Shape) -> list[SimulatedNode]:
        return [
            self.nodes[name]
            for name in suited_to(shape)
            if name not in self._closed and site.RESERVED.get(name, "") == shape.reservation
        ]

    def place(self, shape: Shape, avoid: Collection[str] = ()) -> tuple[PlacementRecord, ...]:
        """Returns the job's placements, or none if it does not fit now."""
        found = []
        for node in sorted(self.open_to(shape), key=_preference):
            if node.name not in avoid and (placement := node.offer(shape)):
                found.append(placement)
                if len(found) == shape.nodes:
                    return tuple(sorted(found, key=lambda placement: placement.node))
        return ()


def suited_to(shape: Shape) -> list[str]:
    """Returns the nodes of the job's partition that are of the kind that it asks for."""
    names = site.MEMBERS[shape.partition]
    if shape.named_node or shape.exclude or shape.features:
        named = {*(hostlist.expand(shape.named_node) or names)} - {*hostlist.expand(shape.exclude)}
        has = features.matcher(shape.features)
        names = [name for name in names if name in named and has and has(site.NODES[name].features)]
    return [name for name in names if not shape.gpus or shape.gpu_type in site.NODES[name].gpus]


def _preference(node: SimulatedNode) -> tuple[bool, int]:
    """Sorts the nodes for large jobs last, and full nodes first, which keeps whole ones free."""
    return node.name in site.MEMBERS["large"], node.cpus
