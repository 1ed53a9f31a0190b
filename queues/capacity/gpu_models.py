"""This module tells a job's GPU model by its nodes or its partition, if Slurm names none."""

from collections import defaultdict
from functools import cached_property

from queues.scheduler import hostlist
from queues.snapshot.tables import Nodes, Snapshot


class GpuModels:
    """Models are in lower case, as in accounting. The answer is blank if several are possible."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._models = nodes.gpus.recode(
            lambda gpus: frozenset((g.type or "").lower() for g in gpus)
        )

    @classmethod
    def of(cls, snapshot: Snapshot) -> "GpuModels":
        return snapshot.cached("GPU models", lambda: cls(snapshot.nodes))

    def on_nodes(self, nodelist: str) -> str:
        known = self._by_node
        return _only(frozenset().union(*(known.get(n, ("",)) for n in hostlist.expand(nodelist))))

    def in_partitions(self, names: str) -> str:
        known = self._by_partition
        return _only(frozenset().union(*(known.get(name, ("",)) for name in names.split(","))))

    @cached_property
    def _by_node(self) -> dict[str, frozenset[str]]:
        every = slice(None)
        return dict(zip(self._nodes.name.at(every), self._models.at(every), strict=True))

    @cached_property
    def _by_partition(self) -> dict[str, set[str]]:
        found, every = defaultdict[str, set[str]](set), slice(None)
        for names, models in {
            *zip(self._nodes.partitions.at(every), self._models.at(every), strict=True)
        }:
            for name in names:
                found[name] |= models
        return dict(found)


def _only(models: frozenset[str]) -> str:
    return min(models) if len(models) == 1 else ""
