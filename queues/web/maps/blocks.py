"""This module draws the compact map of a large cluster, in blocks with one tile for each node."""

import math
from collections import defaultdict
from functools import lru_cache
from html import escape
from urllib.parse import quote

import numpy as np
from django.utils.safestring import SafeString

from queues.capacity.classes import Resource, Use
from queues.capacity.occupancy import Occupancy
from queues.snapshot.columns import Categorical, Ints
from queues.web.maps.sections import Section

NODES_PER_BLOCK = 100

_TILES_ACROSS = 20
# A node's tile shows the first of these classes that the node has any of.
_NOTABLE = (Use.USABLE, Use.MINE, Use.STRANDED, Use.PLANNED, Use.RESERVED, Use.POWERED_DOWN)
_SQUARE, _CROSS = "h7v7h-7z", "l7 7m0-7l-7 7"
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
    rows, start = section.rows, f"{address}section={quote(section.title)}"
    starts = np.arange(0, len(rows), NODES_PER_BLOCK)
    ends = np.minimum(starts + NODES_PER_BLOCK, len(rows))
    sums = np.add.reduceat(amounts[:, rows], starts, axis=1)
    codes, legend, items = styles.codes[rows].astype(np.uint8).tobytes(), tuple(styles.values), []
    for at, first, last, usable, total in zip(
        starts.tolist(),
        names.at(rows[starts]),
        names.at(rows[ends - 1]),
        sums[Use.USABLE.code].tolist(),
        sums.sum(axis=0).tolist(),
        strict=True,
    ):
        link = escape(f"{start}&first={quote(first)}&last={quote(last)}")
        free = ' class="free"' if usable else ""
        items.append(
            f'<li><a href="{link}">{_tiles(codes[at : at + NODES_PER_BLOCK], legend)}'
            f'<span>{escape(f"{first} – {last}")}</span> <span class="quiet"><b{free}>'
            f"{resource.figure(usable)}</b> of {resource.figure(total)} usable now</span></a></li>"
        )
    return SafeString(f'<ul class="blocks">{"".join(items)}</ul>')


@lru_cache(maxsize=1024)
def _tiles(codes: bytes, styles: tuple[str, ...]) -> str:
    """Draws one path for each style. Styles and shapes are our own, so need no escaping."""
    paths = defaultdict(list)
    for number, code in enumerate(codes):
        row, column = divmod(number, _TILES_ACROSS)
        style = styles[code]
        paths[style].append(f"M{column * 10 + 1} {row * 10 + 1}{_SHAPES.get(style, _SQUARE)}")
    drawn = "".join(f'<path class="{style}" d="{"".join(d)}"/>' for style, d in paths.items())
    size = f"{10 * _TILES_ACROSS} {10 * math.ceil(len(codes) / _TILES_ACROSS)}"
    return f'<svg class="tiles" viewBox="0 0 {size}" aria-hidden="true">{drawn}</svg>'
