"""These template filters write values so that unknown, unlimited and zero look different."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, tzinfo
from functools import lru_cache

from django import template
from django.utils import timezone
from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from queues import formatting, text_files, units
from queues.capacity.classes import Resource
from queues.scheduler import states
from queues.scheduler.records import UNLIMITED

register = template.Library()
register.filter("quoted", shlex.quote)
register.filter(units.hours)
register.filter(units.figure)
register.filter(formatting.clock)
register.filter(formatting.model_name)
register.filter("of_model", formatting.gpus)
register.filter(formatting.state_name)
register.filter(formatting.node_state_name)

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


@register.filter
def size(mib: float | None) -> str:
    return "unknown" if mib is None else "unlimited" if mib == UNLIMITED else units.size(mib)


@register.filter
def duration(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    return "unlimited" if seconds == UNLIMITED else units.duration(seconds)


@register.filter
def amount(value: float | None) -> str:
    return "unknown" if value is None else "unlimited" if value == UNLIMITED else f"{value:,.0f}"


@register.filter
def since(start: datetime | None, end: datetime | None = None) -> str:
    return duration(((end or timezone.now()) - start).total_seconds()) if start else ""


@register.filter
def roughly_since(start: datetime, end: datetime | None = None) -> str:
    """Writes the time since `start` in its largest unit alone."""
    return re.sub(r"(?<=[a-z]) [0-9]+ [a-z]+$", "", since(start, end).removeprefix("under "))


@register.filter
def until(moment: datetime) -> str:
    return duration((moment - timezone.now()).total_seconds())


@register.filter
def when(moment: datetime | None) -> str:
    if moment is None:
        return "unknown"
    zone = timezone.get_current_timezone()
    return _time(moment, zone, timezone.now().astimezone(zone).date())


@lru_cache(maxsize=8192)
def _time(moment: datetime, zone: tzinfo, today: date) -> SafeString:
    local = moment.astimezone(zone)
    exact = local.strftime(f"%A {local.day} %B %Y, %H:%M:%S %Z")
    shown = formatting.clock_on(today, local)
    return SafeString(f'<time datetime="{local.isoformat()}" title="{exact}">{shown}</time>')


@register.filter
def literal(text: str) -> SafeString:
    """Shows free text with its control characters marked, and isolates its text direction."""

    def marked(match: re.Match[str]) -> str:
        symbol = match[0].encode("unicode_escape").decode()
        return f'<span class="control" data-symbol="{symbol}">{match[0]}</span>'

    return mark_safe(f"<bdi>{_CONTROL.sub(marked, escape(text))}</bdi>")


@register.filter
def model_names(gres_types: Iterable[str]) -> str:
    return ", ".join(map(formatting.model_name, gres_types))


@register.filter
def gpu_models(joined: str) -> str:
    """Writes the models of a ledger's line."""
    return model_names(joined.split(",")) if joined else "Model not recorded"


@register.filter
def in_order(items: Sequence[object], places: Iterable[int]) -> list[object]:
    return [items[at] for at in places]


@register.filter
def size_of_file(size_bytes: int) -> str:
    if size_bytes >= 1 << 20:
        return units.size(size_bytes / (1 << 20))
    return f"{size_bytes / 1024:.0f} KiB" if size_bytes >= 10_000 else f"{size_bytes:,} bytes"


@register.filter
def percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.005 else f"{share:.0%}"


@register.filter
def figure_of(amount: float, resource: Resource) -> str:
    return resource.figure(amount)


@register.filter
def state_tone(state: str) -> str:
    if state in states.FAILURES:
        return "bad"
    if state in states.WAITING or state == "SUSPENDED":
        return "waiting"
    return "active" if state in states.HOLDING else "good" if state == "COMPLETED" else "quiet"


@register.filter
def pairs(mapping: Mapping[str, object]) -> list[tuple[str, object]]:
    """Lists a mapping's items. In a template, `mapping.items` would find a key "items" first."""
    return list(mapping.items())


@register.filter
def with_code(message: str) -> SafeString:
    """Marks up the parts of a message that are in backticks as code."""
    return mark_safe(re.sub("`([^`]+)`", r"<code>\1</code>", escape(message)))


@register.filter
def joined_lines(lines: Iterable[str]) -> str:
    return "\n".join(lines)


@register.filter
def with_match(line: str, searched: str) -> SafeString:
    """Marks a searched text in a line of a log."""
    parts = re.split(f"({re.escape(searched)})", text_files.without_escapes(line), flags=re.I)
    marked = (f"<mark>{escape(p)}</mark>" if at % 2 else escape(p) for at, p in enumerate(parts))
    return mark_safe("".join(marked))


@register.filter
def quoted_path(path: str) -> str:
    """Quotes a path for a shell, but not the ~ that stands for the home."""
    if path.startswith("~"):
        return f"~/{shlex.quote(path[2:])}" if path[2:] else "~"
    return shlex.quote(path)
