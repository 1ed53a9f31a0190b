"""This module draws a whole cluster as one picture that fits a screen. It names no job or user."""

import math
from html import escape
from typing import Any, NamedTuple

from django.utils.safestring import SafeString

from queues.capacity import totals
from queues.capacity.classes import STATUSES, Resource
from queues.capacity.occupancy import Occupancy
from queues.capacity.totals import Totals
from queues.web.maps import blocks, sections, tiles
from queues.web.maps.sections import Section
from queues.web.maps.tiles import Tiles

_SHAPE = 1.35  # the picture's width over its height, on a screen of 16 by 9
_TITLE = 1 / 34  # the height of a section's title, as a share of the picture's width
_MAX_SECTIONS, _MAX_NAMED_ACROSS, _MAX_OUTAGES = 8, 18, 4


class Part(NamedTuple):
    section: Section
    resource: Resource
    totals: Totals
    tiles: Tiles


def context(occupancy: Occupancy) -> dict[str, Any]:
    parts = _parts(occupancy)
    styles = {style for part in parts for style in part.tiles.styles_of(part.section.rows)}
    jobs, outages = occupancy.snapshot.jobs, blocks.outages(occupancy)
    return {
        "parts": parts,
        "picture": _picture(occupancy, parts) if parts else "",
        "classes": [status for status in STATUSES if status.value in styles],
        "nodes": totals.nodes(occupancy),
        "outages": outages[:_MAX_OUTAGES],
        "running": int(jobs.running_tasks.sum()),
        "waiting": int(jobs.waiting_tasks.sum()),
    }


def _parts(occupancy: Occupancy) -> list[Part]:
    """Nodes with GPUs are grouped by model, and the others are shown by their CPUs."""
    has_gpus, parts = occupancy.snapshot.nodes.gpu_count > 0, []
    for resource, some in ((Resource.GPU, has_gpus), (Resource.CPU, ~has_gpus)):
        if len((drawn := occupancy.where(some)).rows):
            found = [Section("CPUs", drawn.rows)]
            if resource == Resource.GPU:
                found = sections.group(drawn, "model", resource)
            if len(found) > _MAX_SECTIONS:
                named = found[: _MAX_SECTIONS - 1]
                rest = sorted(set(drawn.rows).difference(*(one.rows for one in named)))
                found = [*named, Section("Other GPUs", drawn.at(rest).rows)]
            amounts = drawn.amounts(resource)
            each = Tiles.of(drawn, amounts)
            parts += [
                Part(one, resource, Totals.of(amounts[:, one.rows].sum(axis=1)), each)
                for one in found
            ]
    return parts


def _picture(occupancy: Occupancy, parts: list[Part]) -> SafeString:
    def heights(across: int) -> list[float]:
        title = _TITLE * tiles.ACROSS * across
        return [title + tiles.DOWN * math.ceil(len(one.section.rows) / across) for one in parts]

    across = 4
    while tiles.ACROSS * across < _SHAPE * sum(heights(across)):
        across += 1
    width, top, drawn = tiles.ACROSS * across, 0.0, []
    for part, height in zip(parts, heights(across), strict=True):
        rows, title = part.section.rows, _TITLE * width
        names = occupancy.snapshot.nodes.name.at(rows) if across <= _MAX_NAMED_ACROSS else []
        drawn.append(
            f'<text y="{top + 0.72 * title:.2f}" font-size="{0.62 * title:.2f}">'
            f'{escape(part.section.title)}</text><g transform="translate(0 {top + title:.2f})">'
            f"{part.tiles.paths(rows, across)}{_names(names, across)}</g>"
        )
        top += height
    return SafeString(
        f'<svg class="tiles" viewBox="0 0 {width} {top:.2f}" preserveAspectRatio="xMinYMin" '
        f'role="img" aria-label="The nodes">{"".join(drawn)}</svg>'
    )


def _names(names: list[str], across: int) -> str:
    size = min(0.95, 13 / max(map(len, names), default=1))
    return "".join(
        f'<text class="name" x="{tiles.ACROSS * (at % across)}" '
        f'y="{tiles.DOWN * (at // across) + 5.8}" font-size="{size:.2f}">{escape(name)}</text>'
        for at, name in enumerate(names)
    )
