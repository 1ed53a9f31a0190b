"""Dividing a map into sections. Every node is in exactly one."""

import bisect
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from queues import occupancy, summaries, wording
from queues.capacity import Resource
from queues.census import natural_order
from queues.models import Cluster
from queues.occupancy import NodeView
from queues.slurm.values import hostlist

# A browser takes half a second to refresh 10,000 cells.
MAX_DETAILED_NODES = 1000
NODES_PER_BLOCK = 100

_NO_SWITCH = "On no switch that Slurm knows"
_NUMBER = re.compile(r"[-_.]*[0-9]+[^0-9]*$")


@dataclass(frozen=True)
class Group:
    title: str
    views: Sequence[NodeView]
    resource: Resource

    @cached_property
    def tally(self) -> summaries.Tally:
        return summaries.tally(self.views, self.resource)

    @property
    def first(self) -> str:
        return self.views[0].node.name

    @property
    def last(self) -> str:
        return self.views[-1].node.name

    @property
    def layout(self) -> str:
        """Classes that make its rows wide enough for its longest name and its most GPUs."""
        name = max(len(view.node.name) for view in self.views)
        gpus = max(len(view.node.gpus) for view in self.views)
        cells = f"gpus-{min(16, 4 * math.ceil(gpus / 4))}" if self.resource == Resource.GPU else ""
        return f"name-{min(20, 4 * math.ceil(name / 4))} {cells or 'strips'}"

    def blocks(self) -> Iterator["Group"]:
        for start in range(0, len(self.views), NODES_PER_BLOCK):
            yield Group(self.title, self.views[start : start + NODES_PER_BLOCK], self.resource)

    def between(self, first: str, last: str) -> "Group":
        low, high = map(natural_order, (first, last))

        def order(view: NodeView) -> str:
            return natural_order(view.node.name)

        start = bisect.bisect_left(self.views, low, key=order)
        views = self.views[start : bisect.bisect_right(self.views, high, key=order)]
        return Group(self.title, views, self.resource)


def divide(cluster: Cluster, views: Sequence[NodeView], by: str, resource: Resource) -> list[Group]:
    title_of = _titles(cluster, by)
    members = defaultdict(list)
    for view in views:
        members[title_of(view)].append(view)
    groups = [Group(title, found, resource) for title, found in members.items()]
    if by in ("switch", "prefix"):
        return sorted(groups, key=lambda g: (g.title == _NO_SWITCH, natural_order(g.title)))
    return sorted(groups, key=lambda group: (-group.tally.total, group.title))


def _titles(cluster: Cluster, by: str) -> Callable[[NodeView], str]:
    if by == "partition":
        return lambda view: " + ".join(sorted(view.partitions)) or "In no partition"
    if by == "prefix":
        return lambda view: _NUMBER.sub("", view.node.name) or "Numbered"
    if by == "switch":
        switches = defaultdict(list)
        for switch in cluster.switches.all():
            for name in hostlist.expand(switch.nodelist):
                switches[name].append(switch.name)
        return lambda view: " + ".join(switches[view.node.name]) or _NO_SWITCH
    return _models


def _models(view: NodeView) -> str:
    kept = view.tenancy.kept
    if "models" not in kept:
        models = dict.fromkeys(gpu.type or occupancy.UNTYPED for gpu in view.node.gpus)
        kept["models"] = wording.model_name(" + ".join(models)) or "No GPUs"
    return str(kept["models"])
