"""This module draws the compact map of a large cluster, in blocks with one tile for each node."""

from collections.abc import Sequence
from functools import cache
from html import escape
from itertools import islice
from urllib.parse import quote

import numpy as np
from django.utils.safestring import SafeString
from numpy.typing import NDArray

from queues.capacity.classes import Resource, Use
from queues.capacity.occupancy import Occupancy
from queues.snapshot.columns import Categorical, Ints
from queues.web.maps.sections import Section

NODES_PER_BLOCK = 100

_TILES_ACROSS = 20
# A node's tile shows the first of these classes that the node has any of.
_NOTABLE = (Use.USABLE, Use.MINE, Use.STRANDED, Use.PLANNED, Use.RESERVED, Use.POWERED_DOWN)
_CROSS = "l7 7m0-7l-7 7"
_SHAPES = {
    "down": _CROSS,
    "draining": "m7 0l-7 7",
    "speed-slow": "h7l-3.5 7z",
    "speed-failing": _CROSS,
    "speed-unclear": "m2 2h3v3h-3z",
}


def tile_styles(occupancy: Occupancy, amounts: Ints) -> Categorical[str]:
    """Returns the CSS class of each node's tile, given `occupancy.amounts`."""
    codes = np.select(
        [occupancy.is_out_of_service, *(amounts[use.code] > 0 for use in _NOTABLE)],
        [occupancy.idle.use, *(use.code for use in _NOTABLE)],
        Use.OTHERS.code,
    )
    return Categorical(codes.astype(np.int32), Use.values)


def render(
    section: Section,
    resource: Resource,
    names: Categorical[str],
    amounts: Ints,
    styles: Categorical[str],
    address: str,
) -> SafeString:
    """Draws a section's blocks. `address` is the map's, and is ready for more parameters."""
    rows, link = section.rows, escape(f"{address}section={quote(section.title)}")
    starts = np.arange(0, len(rows), NODES_PER_BLOCK)
    ends = np.minimum(starts + NODES_PER_BLOCK, len(rows))
    items = []
    for first, last, usable, total, height, paths in zip(
        names.at(rows[starts]),
        names.at(rows[ends - 1]),
        np.add.reduceat(amounts[Use.USABLE.code, rows], starts).tolist(),
        np.add.reduceat(amounts.take(rows, axis=1).sum(axis=0), starts).tolist(),
        np.ceil((ends - starts) / _TILES_ACROSS).tolist(),
        _paths(styles.codes[rows], styles.values),
        strict=True,
    ):
        free = ' class="free"' if usable else ""
        items.append(
            f'<li><a href="{link}&amp;first={quote(first)}&amp;last={quote(last)}">'
            f'<svg class="tiles" viewBox="0 0 {10 * _TILES_ACROSS} {10 * height:.0f}" '
            f'aria-hidden="true">{paths}</svg><span>{escape(f"{first} – {last}")}</span> '
            f'<span class="quiet"><b{free}>{resource.figure(usable)}</b> of '
            f"{resource.figure(total)} usable now</span></a></li>"
        )
    return SafeString(f'<ul class="blocks">{"".join(items)}</ul>')


def _paths(codes: NDArray[np.int32], styles: Sequence[str]) -> list[str]:
    """Returns the tiles of each block, as one path for each style. Styles need no escaping."""
    block, place = np.divmod(np.arange(len(codes)), NODES_PER_BLOCK)
    paths, drawn = block * len(styles) + codes, [""] * (block[-1] + 1)
    shapes = np.array([_tiles(style) for style in styles])[codes, place]
    ordered = iter(shapes[np.argsort(paths, kind="stable")].tolist())
    for path, count in zip(*np.unique(paths, return_counts=True), strict=True):
        number, code = divmod(int(path), len(styles))
        drawn[number] += f'<path class="{styles[code]}" d="{"".join(islice(ordered, count))}"/>'
    return drawn


@cache
def _tiles(style: str) -> NDArray[np.object_]:
    """Returns the outline of a tile for each place in a block."""
    places = (divmod(place, _TILES_ACROSS) for place in range(NODES_PER_BLOCK))
    shape = _SHAPES.get(style, "h7v7h-7z")
    return np.array([f"M{10 * x + 1} {10 * y + 1}{shape}" for y, x in places], object)
