"""These tags draw bars and cells. Their widths are attributes, so pages need no inline styles."""

from django import template
from django.utils.safestring import SafeString

from queues.capacity.details import NodeDetail
from queues.limits.budget import Budget
from queues.limits.descriptions import Quota
from queues.web.maps.cells import CellRenderer, bar, stacked_bar

register = template.Library()

register.simple_tag(bar)


@register.simple_tag
def meter(share: float) -> SafeString:
    return stacked_bar([("mine", min(1, share))], "gauge")


@register.simple_tag
def cells(renderer: CellRenderer, detail: NodeDetail) -> SafeString:
    return renderer.render(detail)


@register.simple_tag
def gauge(quota: Quota) -> SafeString:
    share = min(1, (quota.used or 0) / quota.limit.value) if quota.limit.value else 1
    return stacked_bar([("full" if quota.is_reached else "mine", share)], "gauge")


@register.simple_tag
def budget_bar(budget: Budget) -> SafeString:
    used = min(1, budget.used / budget.allocated) if budget.allocated else 1
    committed = min(1 - used, budget.committed / budget.allocated) if budget.allocated else 0
    parts = [("full" if budget.is_spent else "mine", used), ("stranded", committed)]
    return stacked_bar([*parts, ("usable", 1 - used - committed)], "wide")
