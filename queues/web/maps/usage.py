"""This module colours the map by the measured usage of the allocated resources."""

import bisect
from html import escape

import numpy as np
from django.utils.html import format_html
from django.utils.safestring import SafeString

from queues import units
from queues.capacity.classes import BUSY, Resource
from queues.capacity.details import NodeDetail, Segment
from queues.capacity.occupancy import Occupancy
from queues.snapshot.columns import Categorical, Floats, Mask
from queues.snapshot.tables import IDLE
from queues.web.maps.cells import CellRenderer
from queues.web.maps.palette import Swatch

_EDGES = (10, 35, 60, 85)  # in percent
_LABELS = ("Under 10%", "10–35%", "35–60%", "60–85%", "Over 85%", "Not measured")
_STYLES = (*(f"used-{level}" for level in range(1, 6)), "unmeasured")


def _levels(percents: Floats) -> np.typing.NDArray[np.int64]:
    return np.where(np.isnan(percents), len(_EDGES) + 1, np.searchsorted(_EDGES, percents, "right"))


def _level(percent: float | None) -> str:
    return _STYLES[-1 if percent is None else bisect.bisect_right(_EDGES, percent)]


def _of_nodes(occupancy: Occupancy, resource: Resource) -> tuple[Floats, Mask]:
    """Returns how much of what is allocated on each node is in use, and which nodes have any."""
    nodes, gpus, usage = occupancy.snapshot.nodes, occupancy.snapshot.gpus, occupancy.usage
    if resource == Resource.CPU:
        held, used = nodes.cpus_allocated, 100 * usage.node_cpu_load
    elif resource == Resource.MEMORY:
        held = nodes.memory_allocated_mib
        used = 100 * (nodes.memory_mib - usage.node_free_memory_mib).clip(0)
    else:
        is_held = gpus.use != IDLE
        held = np.bincount(gpus.node[is_held], minlength=len(nodes))
        credited = np.bincount(gpus.node[is_held], usage.gpu_percent[is_held], len(nodes))
        used = np.where(np.isnan(credited), usage.node_gpu_percent * nodes.gpu_count, credited)
    return used / np.maximum(held, 1), held > 0


def legend(occupancy: Occupancy, resource: Resource, *, of_nodes: bool) -> list[Swatch]:
    """Counts the GPUs that are held, or else the nodes on which anything is."""
    if of_nodes:
        percents, is_held = _of_nodes(occupancy, resource)
        levels = _levels(percents[is_held & occupancy.is_selected])
    else:
        gpus = occupancy.snapshot.gpus
        is_held = (gpus.use != IDLE) & occupancy.is_selected[gpus.node]
        levels = _levels(occupancy.usage.gpu_percent[is_held])
    each = map(Swatch, _STYLES, _LABELS, np.bincount(levels, minlength=len(_STYLES)).tolist())
    return [one for one in each if one.amount]


def tile_styles(occupancy: Occupancy, resource: Resource) -> Categorical[str]:
    """Returns the style of what is held of each node."""
    return Categorical(_levels(_of_nodes(occupancy, resource)[0]).astype(np.int32), [*_STYLES])


class UsageRenderer(CellRenderer):
    """A held GPU is filled as far as it is busy. For CPUs and memory, the node's own use is."""

    def render(self, detail: NodeDetail) -> SafeString:
        node, used = detail.node, self._used(detail)
        is_held = any(one.status in BUSY for one in detail.segments[self.resource])
        if self.resource == Resource.GPU or not is_held:
            return super().render(detail)
        total, held = self._amounts(detail)
        style = _level(None if used is None else 100 * used / max(1, held))
        return format_html(
            '<a class="cell strip measured tip" href="{}" aria-label="{}" tabindex="-1"><svg>'
            '<rect class="held {}" width="{}" height="100%"/>'
            '<rect class="{}" width="{}" height="100%"/></svg></a>',
            node.get_absolute_url(),
            f"{node.name}\n{self._summary(detail)}",
            "unmeasured" * (used is None),
            f"{min(1, held / max(1, total)):.1%}",
            style,
            f"{min(1, (used or 0) / max(1, total)):.1%}",
        )

    def note(self, detail: NodeDetail) -> SafeString:
        used = self._used(detail)
        if used is None or not any(one.status in BUSY for one in detail.segments[self.resource]):
            return SafeString("")
        if self.resource == Resource.GPU:
            return format_html('<span class="why quiet">{}</span>', f"{used:.0f}% of all")
        held = self._amounts(detail)[1]
        text = f"{self.resource.figure(used)} of {self.resource.figure(held)}"
        return format_html('<span class="room">{}</span>', text)

    def _style(self, detail: NodeDetail, segment: Segment) -> str:
        if segment.status not in BUSY:
            return segment.status
        return _level(segment.reading and segment.reading.percent)

    def _tip(self, detail: NodeDetail, segment: Segment) -> str:
        tip = super()._tip(detail, segment)
        if segment.status not in BUSY or segment.reading or self.resource != Resource.GPU:
            return tip
        return f"{tip}\n{escape(self._summary(detail))}"

    def _used(self, detail: NodeDetail) -> float | None:
        load = detail.load
        if self.resource != Resource.MEMORY:
            return load.gpu_percent if self.resource == Resource.GPU else load.cpu_load
        free_mib = load.free_memory_mib
        return None if free_mib is None else max(0, detail.node.memory_mib - free_mib)

    def _amounts(self, detail: NodeDetail) -> tuple[int, int]:
        node = detail.node
        if self.resource == Resource.CPU:
            return node.cpus, node.cpus_allocated
        return node.memory_mib, node.memory_allocated_mib

    def _summary(self, detail: NodeDetail) -> str:
        if (used := self._used(detail)) is None:
            return "Its usage is not known"
        if self.resource == Resource.GPU:
            return f"Its own usage is not known. The node's GPUs are {used:.0f}% busy"
        held = self.resource.words(self._amounts(detail)[1])
        if self.resource == Resource.CPU:
            return f"Load {used:,.1f}, with {held} allocated"
        return f"{units.size(used)} in use with the file cache, and {held} allocated"
