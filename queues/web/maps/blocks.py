"""This module divides the map of a large cluster into blocks of tiles, which can be opened."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
from django.utils.safestring import SafeString

from queues.capacity.classes import STATUSES, Resource, Status
from queues.capacity.occupancy import Occupancy
from queues.scheduler import hostlist
from queues.snapshot.columns import Categorical, Ints
from queues.web.maps import selection, tiles
from queues.web.maps.racks import NONE
from queues.web.maps.sections import Section, split_by
from queues.web.maps.tiles import Tiles

MAX_LARGE_TILES = 1200  # Up to so many nodes, tiles are large and each has a tip.
_MAX_TIPS = 500  # Beyond that, only nodes that are out of service have one.


class Block(NamedTuple):
    """A block holds the part of its HTML that is the same for every viewer."""

    rows: Ints
    title: str
    query: str  # This selects the block, and is escaped.
    caption: str
    tips: str


class Outage(NamedTuple):
    """An outage groups the nodes that are out of service for the same reason."""

    status: Status
    reason: str
    nodelist: str
    size: int


class Blocks:
    def __init__(
        self,
        drawn: Occupancy,
        sections: Sequence[Section],
        resource: Resource,
        amounts: Ints,
        racks: Categorical[str],
        free_word: str,
    ) -> None:
        self._drawn, self._resource, self._word = drawn, resource, free_word
        self._names, self._totals = drawn.snapshot.nodes.name, amounts.sum(axis=0)
        self._free = amounts[Status.USABLE.code] + amounts[Status.UNHELD.code]
        self._is_in_doubt = amounts[Status.UNKNOWN.code] > 0
        self._no_rack = NONE if any(racks.values) else ""
        self.are_large = len(drawn.rows) <= MAX_LARGE_TILES
        parts = [list(self._divide(section.rows, racks)) for section in sections]
        usual = Counter(len(rows) for some in parts for _, _, rows in some).most_common(1)[0][0]
        widths = (10, 8, 12, 9) if self.are_large else (17, 16, 18, 20, 15, 14)
        self.across = min(widths, key=lambda width: -usual % width)
        out = drawn.where(drawn.is_out_of_service).rows
        self._has_tip = np.full(len(self._names), self.are_large)
        self._has_tip[out[:_MAX_TIPS]] = True
        self._of_sections = [
            [self._block(section.title, *part) for part in some]
            for section, some in zip(sections, parts, strict=True)
        ]

    def _divide(self, rows: Ints, racks: Categorical[str]) -> Iterator[tuple[str, bool, Ints]]:
        """Yields each block's rack, whether it has all of that rack, and its nodes."""
        most = 50 if self.are_large else 100
        for own in sorted(split_by(racks, rows), key=lambda own: int(own[0])):
            rack = racks[own[0]]
            size = len(own) if rack and len(own) <= 128 else most
            for start in range(0, len(own), size):
                yield rack, size == len(own), own[start : start + size]

    def _block(self, section: str, rack: str, is_whole: bool, rows: Ints) -> Block:
        first, last, figure = self._names[rows[0]], self._names[rows[-1]], self._resource.figure
        title = rack if rack and is_whole else f"{first} – {last}" if len(rows) > 1 else first
        free, out = int(self._free[rows].sum()), int(self._drawn.is_out_of_service[rows].sum())
        notes = [f'<b class="free">{figure(free)} {self._word.split()[0]}</b>'] * bool(free)
        notes += [f'<b class="reached">{out:,} out</b>'] * bool(out)
        chosen = {"section": section, "first": first, "last": last, "rack": rack or self._no_rack}
        return Block(
            rows,
            title,
            "&amp;".join(f"{name}={quote(value)}" for name, value in chosen.items() if value),
            f'<span class="name">{escape(title)}</span> <span>{" ".join(notes)}</span>',
            "".join(self._tip(at, rows[at]) for at in np.flatnonzero(self._has_tip[rows]).tolist()),
        )

    def _tip(self, place: int, row: int) -> str:
        line, column = divmod(place, self.across)
        if self._drawn.is_out_of_service[row]:
            said = f"{STATUSES[self._drawn.idle.status[row]].label}: {_reason(self._drawn, row)}"
        else:
            free, total = self._resource.figure(self._free[row]), self._totals[row]
            said = f"{free} of {self._resource.words(total)} {self._word}"
            said = "How much was held is not known" if self._is_in_doubt[row] else said
        return (
            f'<rect class="tip hit" x="{tiles.ACROSS * column}" y="{tiles.DOWN * line}" width="8" '
            f'height="5" aria-label="{escape(self._names[row])}\n{escape(said)}"/>'
        )

    def render(self, drawn: Tiles, address: str, *, can_select: bool) -> list[SafeString]:
        """Returns the HTML of each section. `address` is the map's, ready for more parameters."""
        link, width = escape(address), tiles.ACROSS * self.across - 1

        def item(block: Block) -> str:
            height = tiles.DOWN * math.ceil(len(block.rows) / self.across) - 1
            box = selection.checkbox(self._names.at(block.rows), block.title) if can_select else ""
            return (
                f'<li>{box}<a href="{link}{block.query}">{block.caption}'
                f'<svg class="tiles" viewBox="0 0 {width} {height}" aria-hidden="true">'
                f"{drawn.paths(block.rows, self.across)}{block.tips}</svg></a></li>"
            )

        each = ("".join(map(item, some)) for some in self._of_sections)
        return [SafeString(f'<ul class="blocks">{items}</ul>') for items in each]


def _reason(occupancy: Occupancy, row: int) -> str:
    nodes, condition = occupancy.snapshot.nodes, occupancy.snapshot.nodes.condition[row]
    if not (condition.is_down or condition.is_withdrawn):
        return "it is in no partition that is up"
    return " ".join(nodes.reason[row][:200].split()) or str(condition)


def outages(drawn: Occupancy) -> list[Outage]:
    """Groups the nodes that are out of service by their reason, the most numerous first."""
    alike, names = defaultdict(list), drawn.snapshot.nodes.name
    for row in drawn.where(drawn.is_out_of_service).rows.tolist():
        alike[STATUSES[drawn.idle.status[row]], _reason(drawn, row)].append(names[row])
    found = (Outage(*key, hostlist.compress(nodes), len(nodes)) for key, nodes in alike.items())
    return sorted(found, key=lambda one: (-one.size, one.status != Status.DOWN))
