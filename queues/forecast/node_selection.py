"""This module chooses the set of nodes that a request gets, and divides it between them."""

import math
from collections import Counter

from queues.forecast.node_table import NodeInfo
from queues.forecast.requirements import Allocation, Requirements


class NodeSelection:
    def __init__(self, needs: Requirements) -> None:
        self.needs = needs

    @property
    def packing_orders(self) -> tuple[tuple[int, int], ...]:
        """Nodes are ranked by the fields of their shares: by tasks first, or else by GPUs first."""
        return ((0, 1), (1, 0)) if self.needs.gpus and self.needs.tasks else ((0, 1),)

    def preference(self, node: NodeInfo) -> tuple[int, ...]:
        """For a job that takes whole nodes, their size counts before their state."""
        return (
            (*node.preference[2:], *node.preference) if self.needs.is_exclusive else node.preference
        )

    def is_covered_by(self, nodes: int, tasks: int, gpus: int) -> bool:
        return (
            nodes >= self.needs.min_nodes
            and tasks >= (self.needs.tasks or 0)
            and gpus >= self.needs.gpus
        )

    def pack(self, offers: Allocation) -> Allocation | None:
        """Chooses among the offers of single nodes, and divides the job between those chosen."""
        chosen = self.choose(offers)
        return self._spread({node: offers[node] for node in chosen}) if chosen else None

    def choose(
        self, offers: Allocation, alike: Counter[NodeInfo] | None = None
    ) -> Counter[NodeInfo]:
        """Takes as few nodes as will do, or none. Of equal offers it takes the smaller and awake.

        With `alike`, each node stands for that many.
        """
        if len(self.needs.required) > sum(node.name in self.needs.required for node in offers):
            return Counter()
        for major, minor in self.packing_orders:
            ordered = sorted(
                offers,
                key=lambda node: (
                    node.name not in self.needs.required,
                    -offers[node][major],
                    -offers[node][minor],
                    self.preference(node),
                ),
            )
            chosen, nodes, tasks, gpus = Counter[NodeInfo](), 0, 0, 0
            for node in ordered:
                offer, count = offers[node], alike[node] if alike else 1
                for_tasks = math.ceil(((self.needs.tasks or 0) - tasks) / offer.tasks)
                for_gpus = (
                    math.ceil((self.needs.gpus - gpus) / offer.gpus) if self.needs.gpus else 0
                )
                wanted = max(1, self.needs.min_nodes - nodes, for_tasks, for_gpus)
                chosen[node] = count = min(count, wanted)
                nodes += count
                tasks, gpus = tasks + count * offer.tasks, gpus + count * offer.gpus
                if nodes > self.needs.max_nodes:
                    break
                if count == wanted:
                    return chosen
        return Counter()

    def _spread(self, offers: Allocation) -> Allocation:
        least = self.needs.least
        tasks = max(0, (self.needs.tasks or 0) - len(offers) * least.tasks)
        gpus = max(0, self.needs.gpus - len(offers) * least.gpus)
        allocation = {}
        for node, most in offers.items():
            more_tasks = min(tasks, most.tasks - least.tasks)
            more_gpus = min(gpus, most.gpus - least.gpus)
            tasks, gpus = tasks - more_tasks, gpus - more_gpus
            allocation[node] = self.needs.share(least.tasks + more_tasks, least.gpus + more_gpus)
        return allocation
