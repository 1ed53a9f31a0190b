"""This module counts a sweep's runs by status, for its progress bar."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import Count

from launcher.models import Run, Sweep
from launcher.models.runs import status_name, status_tone

_ORDER = ("good", "bad", "active", "waiting", "quiet")


@dataclass(slots=True)
class Part:
    name: str
    tone: str
    count: int = 0
    start: float = 0  # in a bar, in percent
    width: float = 0


def of(sweeps: Iterable[Sweep]) -> dict[int, list[Part]]:
    """Returns the parts of each bar by sweep id. An attempt that was retried does not count."""
    found: dict[int, dict[str, Part]] = defaultdict(dict)
    runs = Run.objects.filter(sweep__in=[sweep.pk for sweep in sweeps], is_latest=True)
    counts = runs.values_list("sweep", "state", "cause").annotate(Count("pk")).order_by()
    for sweep_id, state, cause, count in counts:
        name = status_name(state, cause)
        found[sweep_id].setdefault(name, Part(name, status_tone(state))).count += count
    return {sweep_id: _laid_out(parts.values()) for sweep_id, parts in found.items()}


def _laid_out(parts: Iterable[Part]) -> list[Part]:
    ordered = sorted(parts, key=lambda part: (_ORDER.index(part.tone), part.name))
    total, done = sum(part.count for part in ordered), 0
    for part in ordered:
        part.start, part.width = round(100 * done / total, 2), round(100 * part.count / total, 2)
        done += part.count
    return ordered
