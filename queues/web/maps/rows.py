"""This module writes a map's nodes and the jobs beside it as HTML, faster than a template can."""

import math
from collections.abc import Iterable, Sequence
from html import escape

from django.utils.safestring import SafeString

from queues import formatting, units
from queues.capacity.classes import Resource, Use
from queues.capacity.details import NodeDetail
from queues.models import Cluster
from queues.models.jobs import jobs_path
from queues.units import counted
from queues.web.formats import literal, roughly_since
from queues.web.maps.cells import CellRenderer, bar
from queues.web.maps.holders import Holder
from queues.web.maps.node_checks import SpeedRenderer
from queues.web.maps.palette import Palette


def nodes(details: Sequence[NodeDetail], renderer: CellRenderer) -> SafeString:
    items = "".join(
        f'<li class="node" id="node-{(name := escape(detail.node.name))}"><a class="name" '
        f'href="{escape(detail.node.get_absolute_url())}" tabindex="-1">{name}</a>'
        f"{renderer.render(detail)}{_beside(detail, renderer)}</li>"
        for detail in details
    )
    return SafeString(f'<ul class="nodes {_widths(details, renderer.resource)}">{items}</ul>')


def _widths(details: Sequence[NodeDetail], resource: Resource) -> str:
    """Returns CSS classes that make the rows wide enough for the longest name and the most GPUs."""
    name = max(len(detail.node.name) for detail in details)
    gpus = max(len(detail.node.gpus) for detail in details)
    cells = f"gpus-{min(16, 4 * math.ceil(gpus / 4))}" if resource == Resource.GPU else "strips"
    return f"name-{min(20, 4 * math.ceil(name / 4))} {cells}"


def _beside(detail: NodeDetail, renderer: CellRenderer) -> str:
    node, use, why = detail.node, detail.idle_use, escape(detail.idle_reason)
    if detail.is_out_of_service:
        since = f"{roughly_since(node.reason_at)}: " if node.reason_at else ""
        return f'<span class="why {use}" title="{why}">{since}{why}</span>'
    if isinstance(renderer, SpeedRenderer):
        return renderer.note(detail)
    if use == Use.RESERVED and "MAINTENANCE" in node.flags:
        return f'<span class="why draining">{why}</span>'
    memory = units.size(node.memory_free_mib)
    if renderer.resource == Resource.GPU:
        free = [counted(node.cpus_free, "CPU") + bar(detail.cpus)]
        free += [memory + bar(detail.memory)] if renderer.cluster.allots_memory else []
    elif renderer.resource == Resource.CPU:
        free = [f"{node.cpus_free} of {node.cpus} free"]
    else:
        free = [f"{memory} free"]
    return "".join(f'<span class="room">{text}</span>' for text in free)


def holders(
    shown: Iterable[Holder], cluster: Cluster, resource: Resource, palette: Palette, user: str
) -> SafeString:
    clock, path, items = formatting.clocks(), escape(jobs_path(cluster)), []
    for holder in shown:
        job, style = holder.job, f"{holder.use(user)} {palette.style(holder.first)}"
        tasks = [counted(holder.tasks, "task")] if holder.tasks else []
        end = job.deadline and f"ends by {clock(job.deadline)}"
        note = ", ".join((job.user, *tasks, end or formatting.state_name(job.state).lower()))
        items.append(
            f'<li id="holder-{job.lead_id}"><a data-job="{job.lead_id}" '
            f'href="{path}{job.job_id}/" tabindex="-1">'
            f'<i class="cell {style}"></i> <span class="what">'
            f'{literal(job.name)} <span class="quiet">{job.lead_id}</span></span> '
            f"<span>{resource.words(holder.amount) if holder.amount else 'shares'}</span> "
            f'<span class="note">{escape(note)}</span></a></li>'
        )
    return SafeString("".join(items))
