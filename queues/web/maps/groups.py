"""Dividing a map into sections. Every node is in exactly one."""

import bisect
import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from queues import formatting
from queues.capacity import occupancy, summaries
from queues.capacity.classes import OUT_OF_SERVICE, Resource, Use
from queues.capacity.loads import Counts, Load
from queues.capacity.occupancy import NodeView
from queues.models import Cluster
from queues.scheduler import hostlist
from queues.scheduler.records import Unreported
from queues.snapshot.census import natural_order

# The cells of 1,000 nodes take half a second to draw, and a browser as long again to show.
MAX_DETAILED_NODES = 300
NODES_PER_BLOCK = 100

_NO_SWITCH = "On no switch that Slurm knows"
# What a node's one tile shows, if the node has any of it.
_HEADLINES = (Use.USABLE, Use.MINE, Use.STRANDED, Use.PLANNED, Use.RESERVED, Use.POWERED_DOWN)
_NUMBER = re.compile(r"[-_.]*[0-9]+[^0-9]*$")


@dataclass(frozen=True)
class Group:
    title: str
    views: Sequence[NodeView]
    resource: Resource
    loads: Sequence[Load]  # of its views

    @classmethod
    def of(cls, title: str, views: Sequence[NodeView], resource: Resource) -> "Group":
        return cls(title, views, resource, [view.load(resource) for view in views])

    @cached_property
    def tally(self) -> summaries.Tally:
        return (
            summaries.total(block.tally for block in self.blocks)
            if self._is_long
            else summaries.tally_of(self.loads)
        )

    @cached_property
    def headlines(self) -> Sequence[Use]:
        """The one class that each node's tile shows."""
        return [
            _headline(v.vacancy.use, load.counts)
            for v, load in zip(self.views, self.loads, strict=True)
        ]

    def with_own(self, own: Mapping[str, NodeView]) -> "Group":
        """The same, with these views in place. What is not theirs is not added up again."""
        places = {self._places[name]: own[name] for name in self._places.keys() & own.keys()}
        if not places:
            return self
        views, loads = list(self.views), list(self.loads)
        for at, view in places.items():
            views[at], loads[at] = view, view.load(self.resource)
        group = Group(self.title, views, self.resource, loads)
        if self._is_long:
            vars(group)["blocks"] = [block.with_own(own) for block in self.blocks]
        else:
            headlines = vars(group)["headlines"] = list(self.headlines)
            for at in places:
                headlines[at] = _headline(views[at].vacancy.use, loads[at].counts)
        return group

    @cached_property
    def _places(self) -> dict[str, int]:
        return {view.node.name: at for at, view in enumerate(self.views)}

    @property
    def _is_long(self) -> bool:
        return len(self.views) > NODES_PER_BLOCK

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

    @cached_property
    def blocks(self) -> list["Group"]:
        starts = range(0, len(self.views), NODES_PER_BLOCK)
        return [self._cut(at, at + NODES_PER_BLOCK) for at in starts]

    def _cut(self, start: int, end: int) -> "Group":
        return Group(self.title, self.views[start:end], self.resource, self.loads[start:end])

    def between(self, first: str, last: str) -> "Group":
        low, high = map(natural_order, (first, last))

        def order(view: NodeView) -> str:
            return natural_order(view.node.name)

        start = bisect.bisect_left(self.views, low, key=order)
        return self._cut(start, bisect.bisect_right(self.views, high, key=order))


@lru_cache(maxsize=1 << 14)
def _headline(vacancy: Use, counts: Counts) -> Use:
    if vacancy in OUT_OF_SERVICE:
        return vacancy
    return next((use for use in _HEADLINES if use in dict(counts)), Use.OTHERS)


def divide(cluster: Cluster, views: Sequence[NodeView], by: str, resource: Resource) -> list[Group]:
    title_of = _titles(cluster, by)
    members = defaultdict(list)
    for view in views:
        members[title_of(view)].append(view)
    groups = [Group.of(title, found, resource) for title, found in members.items()]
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
        other = "Switch unknown" if Unreported.TOPOLOGY in cluster.untold else _NO_SWITCH
        return lambda view: " + ".join(switches[view.node.name]) or other
    return _models


def _models(view: NodeView) -> str:
    kept = view.tenancy.kept
    if "models" not in kept:
        models = dict.fromkeys(gpu.type or occupancy.UNTYPED for gpu in view.node.gpus)
        kept["models"] = formatting.model_name(" + ".join(models)) or "No GPUs"
    return str(kept["models"])
