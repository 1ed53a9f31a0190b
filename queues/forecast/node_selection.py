"""This module chooses the set of nodes that a request gets, and divides it between them."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from queues.forecast.node_table import PLANNED, NodeInfo
from queues.forecast.requirements import Allocation, NodeShare, Requirements
from queues.forecast.topology import Rule
from queues.scheduler.records import UNLIMITED
from queues.snapshot.columns import Mask

NOTHING = NodeShare(0, 0)
# After a failure, a large group of nodes is tried again once one in so many of them has changed.
_LARGE, _RETRY_AFTER = 128, 8


@dataclass(frozen=True, eq=False)
class NodeSelection:
    needs: Requirements
    topology: Rule | None = None
    is_contiguous: bool = False
    counts: tuple[tuple[Mask, int], ...] = ()  # so many nodes must be among those marked
    wanted_nodes: int = 0  # it takes this many if they are free, though fewer would do
    allowed_nodes: float = UNLIMITED  # by the limits on one job

    @cached_property
    def is_plain(self) -> bool:
        """Says whether any set of nodes will do, as long as they have enough in total."""
        return not (self.topology or self.is_contiguous or self.counts)

    @property
    def explanation(self) -> str:
        """Says which sets of nodes will do, unless any will."""
        texts = [self.topology.text] if self.topology else []
        texts += ["Its nodes must be next to each other."] * self.is_contiguous
        texts += ["Enough of its nodes must have each of its features."] * bool(self.counts)
        return " ".join(texts)

    @property
    def packing_orders(self) -> tuple[tuple[int, int], ...]:
        """Nodes are ranked by the fields of their shares: by tasks first, or else by GPUs first."""
        return ((0, 1), (1, 0)) if self.needs.gpus and self.needs.tasks else ((0, 1),)

    @property
    def rank_bits(self) -> int:
        """Returns the bits that rank nodes. For an exclusive job, size counts before plans."""
        return ~PLANNED if self.needs.is_exclusive else ~0

    def groups_of(self, node: NodeInfo) -> tuple[Hashable, ...]:
        """Returns the groups in which the node could be one of the job's."""
        if not self.topology:
            return (0,)
        groups = self.topology.groups.get(node.name, ())
        return (0,) if groups and self.topology.segment else groups

    def is_covered_by(self, nodes: int, tasks: int, gpus: int) -> bool:
        needs = self.needs
        return nodes >= needs.min_nodes and tasks >= (needs.tasks or 0) and gpus >= needs.gpus

    def pack(self, offers: Allocation, *, fewest: bool = False) -> Allocation | None:
        """Chooses among the offers of one group's nodes, and divides the job between those chosen.

        Slurm takes the nodes of the lowest weight first, and the larger only if those fail.
        """
        for subset in self._subsets(offers):
            chosen = None if fewest else self._choose(subset, self.allowed_nodes, by_weight=True)
            if chosen := chosen or self._choose(
                subset, UNLIMITED if fewest else self.allowed_nodes
            ):
                return self.divide({node: subset[node] for node in chosen})
        return None

    def fewest(
        self, offers: Allocation, alike: Counter[NodeInfo] | None = None
    ) -> Counter[NodeInfo]:
        """Picks as few nodes as will do, or none. `alike` says how many nodes each stands for."""
        return self._choose(offers, UNLIMITED, alike)

    def divide(self, offers: Allocation) -> Allocation:
        needs, least = self.needs, self.needs.least
        tasks = max(0, (needs.tasks or 0) - len(offers) * least.tasks)
        gpus = max(0, needs.gpus - len(offers) * least.gpus)
        given = dict.fromkeys(offers, least.tasks)
        for node, most in offers.items() if tasks else ():  # first fill the cores that it must take
            room = needs.takes(node.hardware, least).cpus // (needs.shape.cpus_per_task or 1)
            given[node] += (more_tasks := max(0, min(tasks, min(room, most.tasks) - least.tasks)))
            tasks -= more_tasks
        allocation = {}
        for node, most in offers.items():
            more_tasks = min(tasks, most.tasks - given[node])
            more_gpus = min(gpus, most.gpus - least.gpus)
            tasks, gpus = tasks - more_tasks, gpus - more_gpus
            allocation[node] = needs.share(given[node] + more_tasks, least.gpus + more_gpus)
        return allocation

    def _choose(
        self,
        offers: Allocation,
        allowed: float,
        alike: Counter[NodeInfo] | None = None,
        *,
        by_weight: bool = False,
    ) -> Counter[NodeInfo]:
        needs, chosen = self.needs, Counter[NodeInfo]()
        if (required := self._required(offers)) is None:
            return chosen
        least, most = max(needs.min_nodes, len(required)), min(needs.max_nodes, allowed)
        if by_weight:
            least = max(least, min(self.wanted_nodes, len(offers)))
            most = max(most, min(least, self.wanted_nodes))
        for major, minor in self.packing_orders:
            ordered = sorted(
                offers,
                key=lambda node: (
                    node not in required,
                    by_weight and node.preference[0] & self.rank_bits,
                    -offers[node][major],
                    -offers[node][minor],
                    node.preference[1:],
                    node.preference[0],
                ),
            )
            chosen, nodes, tasks, gpus = Counter(), 0, 0, 0
            for node in ordered:
                offer, count = offers[node], alike[node] if alike else 1
                for_tasks = math.ceil(((needs.tasks or 0) - tasks) / offer.tasks)
                for_gpus = math.ceil((needs.gpus - gpus) / offer.gpus) if needs.gpus else 0
                wanted = max(1, least - nodes, for_tasks, for_gpus)
                chosen[node] = count = min(count, wanted)
                nodes += count
                tasks, gpus = tasks + count * offer.tasks, gpus + count * offer.gpus
                if nodes > most:
                    break
                if count == wanted:
                    return chosen
        return Counter()

    def _required(self, offers: Allocation) -> set[NodeInfo] | None:
        """Returns the nodes that --nodelist and feature counts require.

        It returns None if one of them is not on offer.
        """
        names = self.needs.required
        found = {node for node in offers if node.name in names} if names else set()
        if len(found) < len(names):
            return None
        counted = set[NodeInfo]()
        for marked, count in self.counts:
            others = (node for node in offers if marked[node.row] and node not in counted)
            taken = sorted(others, key=lambda node: (node.preference[0], node.row))[:count]
            if len(taken) < count:
                return None
            counted.update(taken)
        return found | counted

    def _subsets(self, offers: Allocation) -> Iterator[Allocation]:
        """Yields sets of these nodes from which any choice would keep the topology's rule."""
        rule, needs = self.topology, self.needs

        def worth(nodes: list[NodeInfo]) -> tuple[int, ...]:
            named = sum(node.name in needs.required for node in nodes)
            tasks, gpus = map(sum, zip(*map(offers.__getitem__, nodes), strict=True))
            return named, needs.gpus and gpus, tasks

        parts = defaultdict[Hashable, list[NodeInfo]](list)
        if rule and (size := rule.segment):
            for node in sorted(offers, key=offers.__getitem__, reverse=True):
                parts[rule.groups[node.name]].append(node)
            cut = [one[at : at + size] for one in parts.values() for at in range(0, len(one), size)]
            whole = sorted((one for one in cut if len(one) == size), key=worth, reverse=True)
            yield {node: offers[node] for one in whole[: needs.min_nodes // size] for node in one}
        elif rule and rule.max_leaves:
            for node in offers:
                parts[rule.leaves[node.name]].append(node)
            best = sorted(parts.values(), key=worth, reverse=True)[: rule.max_leaves]
            yield {node: offers[node] for one in best for node in one}
        elif self.is_contiguous:
            for at, node in enumerate(sorted(offers, key=lambda node: node.row)):
                parts[node.row - at].append(node)
            for run in parts.values():
                size = int(min(len(run), max(needs.max_nodes, self.wanted_nodes)))
                windows = (run[at : at + size] for at in range(len(run) - size + 1))
                for window in windows if size >= needs.min_nodes else ():
                    yield {node: offers[node] for node in window}
        else:
            yield offers


@dataclass(slots=True)
class _Group:
    offers: dict[NodeInfo, NodeShare] = field(default_factory=dict)
    tasks: int = 0
    gpus: int = 0
    changes_to_go: int = 0


class Offers:
    """This class keeps what nodes offer, and tries only the groups that have gained enough."""

    def __init__(self, selection: NodeSelection) -> None:
        self._selection, self._groups = selection, defaultdict[Hashable, _Group](_Group)
        self._untried: dict[Hashable, _Group] = {}

    def set(self, node: NodeInfo, offer: NodeShare | None) -> None:
        for key in self._selection.groups_of(node):
            group = self._groups[key]
            old, new = group.offers.pop(node, NOTHING), offer or NOTHING
            group.tasks += new.tasks - old.tasks
            group.gpus += new.gpus - old.gpus
            group.changes_to_go -= 1
            if offer:
                group.offers[node] = offer
                if self._selection.is_covered_by(len(group.offers), group.tasks, group.gpus):
                    self._untried[key] = group

    def pack(self, *, is_last: bool = True, fewest: bool = False) -> Allocation | None:
        """Unless this is the last try, it passes over large groups that have hardly changed."""
        for key, group in sorted(self._untried.items(), key=lambda one: -len(one[1].offers)):
            if is_last or group.changes_to_go <= 0 or self._selection.is_plain:
                if allocation := self._selection.pack(group.offers, fewest=fewest):
                    return allocation
                group.changes_to_go = (len(group.offers) - _LARGE) // _RETRY_AFTER
                del self._untried[key]
        return None
