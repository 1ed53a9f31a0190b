"""This module says which sets of nodes a partition's topology allows a job to have."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache

from queues.forecast.cluster_view import ClusterView
from queues.forecast.node_table import NodePool
from queues.forecast.requirements import Requirements
from queues.models import Partition
from queues.scheduler import hostlist
from queues.scheduler.records import SwitchRecord
from queues.snapshot.columns import Ints
from queues.units import counted

_FIELDS = ("name", "nodelist", "kind", "top_switches", "block_index", "block_sizes")


@dataclass(frozen=True, slots=True, eq=False)
class Rule:
    """A rule keeps a job, or each of its segments, in one group and on few enough switches."""

    text: str
    groups: Mapping[str, tuple[Hashable, ...]]  # by node; one that is in none cannot be used
    leaves: Mapping[str, int] = field(default_factory=dict)
    max_leaves: int | None = None
    segment: int | None = None
    span: int = 0  # the base blocks in a group, if the groups are blocks


class Topology:
    def __init__(self, switches: tuple[SwitchRecord, ...]) -> None:
        self.kind = switches[0].kind if switches else ""
        if self.kind == "switch" and not any(one.top_switches for one in switches):
            self.kind = ""  # the leaves alone say nothing of where a job can go
        self.sizes = switches[0].block_sizes if switches else ()
        self.leaves: dict[str, int] = {}  # by node: its leaf switch or base block
        self._trees: dict[str, tuple[str, ...]] = {}
        self._count = len(switches)
        self._base = min(self.sizes or [hostlist.count(one.nodelist) for one in switches] or [1])
        for index, one in enumerate(sorted(switches, key=lambda one: one.block_index)):
            for name in hostlist.expand(one.nodelist):
                self.leaves.setdefault(name, index)
                self._trees[name] = self._trees.get(name, ()) + one.top_switches
        self._covers = lru_cache(256)(lambda names: self.leaves.keys() >= names)
        self._is_one_tree = lru_cache(256)(self._share_a_tree)
        self._blocks = cache(lambda n: {name: (at // n,) for name, at in self.leaves.items()})
        self._spans = cache(lambda n: {name: at // n for name, at in self.leaves.items()})

    def rule(
        self,
        needs: Requirements,
        partition: Partition,
        pool: NodePool,
        switches: int | None,
    ) -> Rule | None:
        """Returns None if any nodes will do."""
        shape, cluster, names = needs.shape, partition.cluster, partition.node_names
        if self.kind not in ("switch", "block"):
            return None
        if (shape.max_nodes or shape.tasks) == 1 and cluster.version >= "26.05":
            return None
        if needs.max_nodes == 1 and not shape.segment and self._covers(names):
            return None
        if self.kind == "block":
            is_off = not self._covers(names) and self.leaves.keys().isdisjoint(_fit(needs, pool))
            return None if is_off else self._block_rule(needs, cluster.version)
        is_optional = "topooptional" in cluster.scheduling.topology_options and not shape.switches
        if is_optional or shape.contiguous or spreads(needs, partition):
            return None
        text = "Its nodes must all be under one switch of Slurm's topology."
        if switches:
            return Rule(text, self._trees, self.leaves, switches)
        return None if self._is_one_tree(names) else Rule(text, self._trees)

    def is_unsure_of(self, nodes: int) -> bool:
        """Before 24.11, Slurm does not tell how it joins blocks."""
        return self.kind == "block" and not self.sizes and nodes > self._base

    def _block_rule(self, needs: Requirements, version: str) -> Rule:
        """Slurm sizes the block by the fewest nodes that a job asks for, whatever it needs."""
        nodes, segment = needs.min_nodes, needs.shape.segment
        if segment and segment > nodes and version >= "25.11":
            segment = None
        if segment and nodes % segment:
            return Rule(f"Its {counted(nodes, 'node')} cannot be in segments of {segment}.", {})
        if segment and segment > self._base and version < "25.11":
            return Rule(f"A segment can have at most {counted(self._base, 'node')}.", {})
        named = len(needs.required)
        if segment and segment < nodes and named and (named < nodes or version < "25.11"):
            return Rule("Slurm does not divide the nodes that it names into segments.", {})
        size = segment or nodes
        whole = min((one for one in self.sizes or [self._base] if one >= size), default=0)
        blocks = whole // self._base or self._count
        where = f"one block of {counted(whole, 'node')}" if whole else "the topology's blocks"
        if segment and segment < nodes:
            text = f"Each segment of {counted(segment, 'node')} must be within {where}."
            return Rule(text, self._blocks(blocks), segment=segment, span=blocks)
        text = f"Its nodes must be within {where}"
        if not (part := max((one for one in self.sizes if one < size), default=0)):
            return Rule(f"{text}.", self._blocks(blocks), span=blocks)
        span, most = part // self._base, math.ceil(size / part)
        groups = self._blocks(blocks)
        if not whole and (counted_up_to := self._count - self._count % span) < self._count:
            # Slurm overlooks a last block that is incomplete.
            groups = {name: (0,) for name, at in self.leaves.items() if at < counted_up_to}
        text += f", in at most {most} blocks of {part}."
        return Rule(text, groups, self._spans(span), most, span=blocks)

    def _share_a_tree(self, names: frozenset[str]) -> bool:
        trees = [set(one) for one in {self._trees.get(name, ()) for name in names}]
        return not trees or bool(set.intersection(*trees))


_topology = lru_cache(32)(Topology)


def _fit(needs: Requirements, pool: NodePool) -> list[str]:
    """Names the nodes that could take a part of the job."""
    fits = pool.table.by_hardware(lambda one: bool(needs.offer(one, needs.whole(one))))
    return pool.table.columns.name.at(pool.rows[fits[pool.rows]])


def of(view: ClusterView, partition: Partition) -> Topology:
    def load() -> Topology:
        rows = view.cluster.switches.filter(topology=partition.policy.topology).values(*_FIELDS)
        return _topology(tuple(SwitchRecord(**row) for row in rows))

    return view.shared((Topology, partition.policy.topology, view.cluster.revision), load)


def leaves(view: ClusterView, layout: Topology) -> Ints:
    """Returns each node's leaf switch or base block, or -1."""
    names = view.snapshot.nodes.name
    return view.shared((layout, Ints), lambda: names.map(lambda n: layout.leaves.get(n, -1), int))


def spreads(needs: Requirements, partition: Partition) -> bool:
    """Says whether --spread-job or LLN applies. Slurm then ignores switches and --contiguous."""
    policies = partition.policy, partition.cluster.scheduling.policy
    is_lln = any(one.least_loaded or "cr_lln" in one.select_options for one in policies)
    return needs.shape.spread_job or is_lln
