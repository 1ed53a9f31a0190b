"""How values are written on pages. Unknown, unlimited and zero each look different."""

import re
from datetime import datetime

from django import template
from django.utils import timezone
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from queues import quantities
from queues.slurm.records import UNLIMITED
from queues.slurm.values import states

register = template.Library()

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


@register.filter
def size(mib: float | None) -> str:
    return "unknown" if mib is None else "unlimited" if mib == UNLIMITED else quantities.size(mib)


@register.filter
def duration(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    return "unlimited" if seconds == UNLIMITED else quantities.duration(seconds)


@register.filter
def amount(value: float | None) -> str:
    return "unknown" if value is None else "unlimited" if value == UNLIMITED else f"{value:,.0f}"


@register.filter
def figure(value: float) -> str:
    """At least three significant digits."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


@register.filter
def since(start: datetime | None, end: datetime | None = None) -> str:
    return duration(((end or timezone.now()) - start).total_seconds()) if start else ""


@register.filter
def until(moment: datetime) -> str:
    return duration((moment - timezone.now()).total_seconds())


@register.filter
def clock(moment: datetime | None) -> str:
    """In the viewer's zone, with no more of the date than is needed."""
    if moment is None:
        return "unknown"
    local, today = timezone.localtime(moment), timezone.localdate()
    days = (local.date() - today).days
    if days == 0:
        return f"{local:%H:%M}"
    if days == -1:
        return f"yesterday {local:%H:%M}"
    if 0 < days < 7:
        return f"{local:%a %H:%M}"
    return f"{local.day} {local:%b %H:%M}" if abs(days) < 180 else f"{local.day} {local:%b %Y}"


@register.filter
def when(moment: datetime | None) -> str:
    if moment is None:
        return "unknown"
    local = timezone.localtime(moment)
    exact = f"{local:%A} {local.day} {local:%B %Y, %H:%M:%S %Z}"
    return format_html(
        '<time datetime="{}" title="{}">{}</time>', local.isoformat(), exact, clock(moment)
    )


@register.filter
def literal(text: str) -> SafeString:
    """Free text, whole: invisible characters get a mark, and it cannot reorder its neighbours."""

    def marked(match: re.Match[str]) -> str:
        symbol = match[0].encode("unicode_escape").decode()
        return f'<span class="control" data-symbol="{symbol}">{match[0]}</span>'

    return mark_safe(f"<bdi>{_CONTROL.sub(marked, escape(text))}</bdi>")


@register.filter
def model_name(gres_type: str) -> str:
    """`nvidia_a100` as NVIDIA A100; MIG profiles such as 1g.10gb stay as they are."""
    words = gres_type.replace("_", " ").split(" ")
    return " ".join(word if re.fullmatch(r"\d+[gc]\..*", word) else word.upper() for word in words)


@register.filter
def state_name(state: str) -> str:
    return {
        "PENDING": "Waiting",
        "TIMEOUT": "Timed out",
        "NODE_FAIL": "Node failed",
        "UNKNOWN": "Outcome unknown",
    }.get(state) or state.replace("_", " ").capitalize()


@register.filter
def state_tone(state: str) -> str:
    if state in states.FAILURES:
        return "bad"
    if state in states.WAITING or state == "SUSPENDED":
        return "waiting"
    return "active" if state in states.HOLDING else "good" if state == "COMPLETED" else "quiet"
