"""This module writes the rows of a map's nodes as HTML, faster than a template can."""

import math
from collections.abc import Sequence
from html import escape

from django.utils.safestring import SafeString

from queues import units
from queues.capacity.classes import Resource, Status
from queues.capacity.details import NodeDetail
from queues.snapshot.tables import Unknown
from queues.units import counted
from queues.web.formats import roughly_since
from queues.web.maps import selection
from queues.web.maps.cells import CellRenderer, bar
from queues.web.maps.node_checks import SpeedRenderer
from queues.web.maps.usage import UsageRenderer


def render(
    details: Sequence[NodeDetail], renderer: CellRenderer, *, can_select: bool
) -> SafeString:
    items = "".join(
        f'<li class="node" id="node-{(name := escape(detail.node.name))}">'
        f"{selection.checkbox([detail.node.name], detail.node.name) if can_select else ''}"
        '<a class="name" '
        f'href="{escape(detail.node.get_absolute_url())}" tabindex="-1">{name}</a>'
        f"{renderer.render(detail)}{_beside(detail, renderer)}{_mark(detail, renderer)}</li>"
        for detail in details
    )
    return SafeString(f'<ul class="nodes {_widths(details, renderer.resource)}">{items}</ul>')


def _widths(details: Sequence[NodeDetail], resource: Resource) -> str:
    """Returns CSS classes that make the rows wide enough for the longest name and the most GPUs."""
    name = max(len(detail.node.name) for detail in details)
    gpus = max(len(detail.node.gpus) for detail in details)
    cells = f"gpus-{min(16, 4 * math.ceil(gpus / 4))}" if resource == Resource.GPU else "strips"
    return f"name-{min(20, 4 * math.ceil(name / 4))} {cells}"


def _mark(detail: NodeDetail, renderer: CellRenderer) -> str:
    """Marks a node that has held but idle GPUs, where those are not drawn themselves."""
    if renderer.resource == Resource.GPU or not (count := detail.held_idle):
        return ""
    label = f"{counted(count, 'GPU')} held but idle"
    return f'<i class="cell held-idle" role="img" aria-label="{label}" title="{label}"></i>'


def _beside(detail: NodeDetail, renderer: CellRenderer) -> str:
    node, status, why = detail.node, detail.idle_status, escape(detail.idle_reason)
    if detail.is_out_of_service:
        since = f"{roughly_since(node.reason_at, renderer.now)}: " if node.reason_at else ""
        return f'<span class="why {status}" title="{why}">{since}{why}</span>'
    if isinstance(renderer, SpeedRenderer | UsageRenderer):
        return renderer.note(detail)
    if status == Status.RESERVED and "MAINTENANCE" in node.flags:
        return f'<span class="why draining">{why}</span>'
    has_cpus, has_memory = Unknown.CPU not in detail.unknown, Unknown.MEMORY not in detail.unknown
    memory = units.size(node.memory_free_mib) if has_memory else "?"
    if renderer.resource == Resource.GPU:
        free = [(counted(node.cpus_free, "CPU") if has_cpus else "? CPUs") + bar(detail.cpus)]
        free += [memory + bar(detail.memory)] if renderer.cluster.allots_memory else []
    elif renderer.resource == Resource.CPU:
        free = [f"{node.cpus_free if has_cpus else '?'} of {node.cpus} free"]
    else:
        free = [f"{memory} free"]
    return "".join(f'<span class="room">{text}</span>' for text in free)
