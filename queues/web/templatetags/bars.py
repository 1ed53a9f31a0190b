"""Bars and cells. Their widths are attributes, so pages need no inline styles."""

from django import template
from django.utils.safestring import SafeString

from queues.capacity.occupancy import NodeView
from queues.limits.budget import Budget
from queues.limits.descriptions import Quota
from queues.web import links
from queues.web.maps import drawing, rows
from queues.web.maps.groups import Group

register = template.Library()

register.simple_tag(drawing.bar)
register.simple_tag(rows.nodes, name="node_rows")
register.simple_tag(rows.holders, name="holder_rows")


@register.simple_tag
def meter(share: float) -> SafeString:
    return drawing.striped([("mine", min(1, share))], "gauge")


@register.simple_tag
def cells(painter: drawing.Painter, view: NodeView) -> SafeString:
    return painter.draw(view)


@register.simple_tag(takes_context=True)
def blocks(
    context: template.RequestContext, painter: drawing.Painter, section: Group
) -> SafeString:
    address = links.without(context.request, "section", "first", "last")
    return drawing.blocks(section, address, painter)


@register.simple_tag
def gauge(quota: Quota) -> SafeString:
    share = min(1, (quota.used or 0) / quota.limit.value) if quota.limit.value else 1
    return drawing.striped([("full" if quota.is_reached else "mine", share)], "gauge")


@register.simple_tag
def budget_bar(budget: Budget) -> SafeString:
    used = min(1, budget.used / budget.allocated) if budget.allocated else 1
    committed = min(1 - used, budget.committed / budget.allocated) if budget.allocated else 0
    parts = [("full" if budget.is_spent else "mine", used), ("stranded", committed)]
    return drawing.striped([*parts, ("usable", 1 - used - committed)], "wide")
