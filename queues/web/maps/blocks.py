"""This module draws the compact map of a large cluster, in blocks with one tile for each node."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from html import escape
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
from django.utils.safestring import SafeString

from queues.capacity.classes import OUT_OF_SERVICE, Resource, Use
from queues.capacity.occupancy import Occupancy
from queues.snapshot.columns import Categorical, Ints, Mask
from queues.web.maps.sections import Section

NODES_PER_BLOCK = 100

_TILES_ACROSS = 20
_MARKED = 128  # is added to the code of a tile whose node has held but idle GPUs
_CORNERS = [
    (10 * (place % _TILES_ACROSS) + 1, 10 * (place // _TILES_ACROSS) + 1)
    for place in range(NODES_PER_BLOCK)
]
# A node's tile shows the first of these classes that the node has any of, but see `with_mine`.
_NOTABLE = (Use.USABLE, Use.STRANDED, Use.PLANNED, Use.RESERVED, Use.POWERED_DOWN)
# Each shape is an SVG path that ends where it began, at the top left of its tile.
_SQUARE, _CROSS = "h7v7h-7z", "l7 7m0-7l-7 7m0-7"
_SHAPES = {
    "down": _CROSS,
    "draining": "m7 0l-7 7m0-7",
    "held-idle": "h7v7z",
    "unmeasured": "m2 2h3v3h-3zm-2-2",
    "speed-slow": "h7l-3.5 7z",
    "speed-failing": _CROSS,
    "speed-unclear": "m2 2h3v3h-3zm-2-2",
}


class Block(NamedTuple):
    """A block holds the part of its HTML that is the same for every viewer."""

    rows: Ints
    query: str  # This selects the block, and is escaped.
    caption: str


def tile_styles(occupancy: Occupancy, amounts: Ints) -> Categorical[str]:
    """Returns the CSS class of each node's tile, given `occupancy.amounts`."""
    codes = np.select(
        [occupancy.is_out_of_service, *(amounts[use.code] > 0 for use in _NOTABLE)],
        [occupancy.idle.use, *(use.code for use in _NOTABLE)],
        Use.OTHERS.code,
    )
    return Categorical(codes.astype(np.int32), Use.values)


def with_mine(styles: Categorical[str], own_amounts: Ints) -> Categorical[str]:
    """Marks the viewer's nodes, unless they are out of service or have something usable."""
    is_kept = styles.isin({Use.USABLE, *OUT_OF_SERVICE}) | (own_amounts == 0)
    return Categorical(np.where(is_kept, styles.codes, Use.MINE.code), styles.values)


def divide(
    sections: Sequence[Section], resource: Resource, names: Categorical[str], amounts: Ints
) -> list[list[Block]]:
    """Returns the blocks of each section."""
    usable, totals = amounts[Use.USABLE.code], amounts.sum(axis=0)

    def block(title: str, rows: Ints) -> Block:
        first, last, free = names[rows[0]], names[rows[-1]], int(usable[rows].sum())
        style = ' class="free"' if free else ""
        return Block(
            rows,
            f"section={quote(title)}&amp;first={quote(first)}&amp;last={quote(last)}",
            f'<span>{escape(f"{first} – {last}")}</span> <span class="quiet">'
            f"<b{style}>{resource.figure(free)}</b> of {resource.figure(totals[rows].sum())} "
            "usable now</span>",
        )

    return [
        [
            block(title, rows[start : start + NODES_PER_BLOCK])
            for start in range(0, len(rows), NODES_PER_BLOCK)
        ]
        for title, rows in sections
    ]


def render(
    blocks: Sequence[Block], styles: Categorical[str], has_held_idle: Mask, address: str
) -> SafeString:
    """`address` is the map's, and is ready for more parameters."""
    codes = (styles.codes + _MARKED * has_held_idle).astype(np.uint8)
    link, names = escape(address), tuple(styles.values)
    items = "".join(
        f'<li><a href="{link}{query}">{_tiles(codes[rows].tobytes(), names)}{caption}</a></li>'
        for rows, query, caption in blocks
    )
    return SafeString(f'<ul class="blocks">{items}</ul>')


@lru_cache(maxsize=2048)
def _tiles(codes: bytes, styles: tuple[str, ...]) -> str:
    """Draws a block as one path for each style. Styles need no escaping.

    Its moves are relative, so that the text repeats itself and is quick to compress.
    """
    corners: defaultdict[int, list[tuple[int, int]]] = defaultdict(lambda: [(0, 0)])
    for code, corner in zip(codes, _CORNERS, strict=False):
        corners[code % _MARKED].append(corner)
        if code >= _MARKED:
            corners[_MARKED].append(corner)
    paths = []
    for code, some in sorted(corners.items()):
        style = "held-idle" if code == _MARKED else styles[code]
        shape = _SHAPES.get(style, _SQUARE)
        moves = [f"m{x - left} {y - top}{shape}" for (left, top), (x, y) in pairwise(some)]
        paths.append(f'<path class="{style}" d="{"".join(moves)}"/>')
    box = f"0 0 {10 * _TILES_ACROSS} {_CORNERS[len(codes) - 1][1] + 9}"
    return f'<svg class="tiles" viewBox="{box}" aria-hidden="true">{"".join(paths)}</svg>'
