"""Bars and cells. Their widths are attributes, so pages need no inline styles."""

from collections import Counter

from django import template
from django.utils.safestring import SafeString

from queues.allocations.budget import Budget
from queues.allocations.limits import Quota
from queues.capacity import Use
from queues.maps import drawing
from queues.maps.groups import Group
from queues.maps.speeds import SpeedPainter
from queues.occupancy import NodeView

register = template.Library()

_USES = tuple(Use)


def _bar(parts: list[tuple[str, float]], kind: str) -> SafeString:
    """Its classes are our own, so need no escaping."""
    rects, x = [], 0.0
    for name, share in parts:
        rects.append(f'<rect class="{name}" x="{x:.1%}" width="{share:.1%}" height="100%"/>')
        x += share
    return SafeString(f'<svg class="bar {kind}" aria-hidden="true">{"".join(rects)}</svg>')


@register.simple_tag
def bar(counts: Counter[Use], kind: str = "") -> SafeString:
    total = counts.total()
    return _bar([(use.value, counts[use] / total) for use in _USES if counts.get(use)], kind)


@register.simple_tag
def meter(share: float) -> SafeString:
    return _bar([("mine", min(1, share))], "gauge")


@register.simple_tag
def cells(painter: drawing.Painter, view: NodeView) -> SafeString:
    return painter.draw(view)


@register.simple_tag(takes_context=True)
def blocks(
    context: template.RequestContext, painter: drawing.Painter, section: Group
) -> SafeString:
    query = context.request.GET.copy()
    for name in ("section", "first", "last"):
        query.pop(name, None)
    return drawing.blocks(section, f"?{query.urlencode()}{'&' if query else ''}", painter)


@register.simple_tag
def speed_note(painter: SpeedPainter, view: NodeView) -> SafeString:
    return painter.note(view)


@register.simple_tag
def gauge(quota: Quota) -> SafeString:
    share = min(1, (quota.used or 0) / quota.limit.value) if quota.limit.value else 1
    return _bar([("full" if quota.is_reached else "mine", share)], "gauge")


@register.simple_tag
def budget_bar(budget: Budget) -> SafeString:
    used = min(1, budget.used / budget.allocated) if budget.allocated else 1
    committed = min(1 - used, budget.committed / budget.allocated) if budget.allocated else 0
    parts = [("full" if budget.is_spent else "mine", used), ("stranded", committed)]
    return _bar([*parts, ("usable", 1 - used - committed)], "wide")
