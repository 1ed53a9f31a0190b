"""A map's nodes, and the jobs beside it, as HTML. There are too many of them for a template."""

from collections.abc import Callable, Iterable
from datetime import datetime
from html import escape

from django.utils.safestring import SafeString

from queues import formatting, units
from queues.capacity.classes import Resource, Use
from queues.capacity.occupancy import NodeView
from queues.models import Cluster
from queues.units import counted
from queues.web.formats import literal, roughly_since
from queues.web.maps.drawing import Painter, bar
from queues.web.maps.groups import Group
from queues.web.maps.holders import Holder
from queues.web.maps.speeds import SpeedPainter


def nodes(section: Group, painter: Painter, cluster: Cluster) -> SafeString:
    return SafeString(
        "".join(
            f'<li class="node" id="node-{(name := escape(view.node.name))}"><a class="name" '
            f'href="{escape(view.node.get_absolute_url())}" tabindex="-1">{name}</a>'
            f"{painter.draw(view)}{_beside(view, section.resource, painter, cluster)}</li>"
            for view in section.views
        )
    )


def _beside(view: NodeView, resource: Resource, painter: Painter, cluster: Cluster) -> str:
    node, use, why = view.node, view.vacancy.use, escape(view.vacancy.why)
    if view.is_out_of_service:
        since = f"{roughly_since(node.reason_at)}: " if node.reason_at else ""
        return f'<span class="why {use.value}" title="{why}">{since}{why}</span>'
    if isinstance(painter, SpeedPainter):
        return painter.note(view)
    if use == Use.RESERVED and "MAINTENANCE" in node.flags:
        return f'<span class="why draining">{why}</span>'
    memory = units.size(node.memory_free_mib)
    if resource == Resource.GPU:
        rooms = [counted(node.cpus_free, "CPU") + bar(view.cpus)]
        rooms += [memory + bar(view.memory_mib)] if cluster.allots_memory else []
    elif resource == Resource.CPU:
        rooms = [f"{node.cpus_free} of {node.cpus} free"]
    else:
        rooms = [f"{memory} free"]
    return "".join(f'<span class="room">{room}</span>' for room in rooms)


def holders(styled: Iterable[tuple[Holder, str]], resource: Resource) -> SafeString:
    clock = formatting.clocks()
    return SafeString("".join(_holder(holder, style, resource, clock) for holder, style in styled))


def _holder(
    holder: Holder, style: str, resource: Resource, clock: Callable[[datetime], str]
) -> str:
    job = holder.job
    tasks = [counted(len(holder.tasks), "task")] if job.array_job_id else []
    end = job.deadline and f"ends by {clock(job.deadline)}"
    note = ", ".join((job.user, *tasks, end or formatting.state_name(job.state).lower()))
    return (
        f'<li id="holder-{job.lead_id}"><a data-job="{job.lead_id}" '
        f'href="{escape(job.get_absolute_url())}" tabindex="-1"><i class="cell {style}"></i> '
        f'<span class="what">{literal(job.name)} <span class="quiet">{job.lead_id}</span></span> '
        f"<span>{resource.words(holder.amount) if holder.amount else 'shares'}</span> "
        f'<span class="note">{escape(note)}</span></a></li>'
    )
