"""A node's cells as HTML, without a template, since a map has thousands of them."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from html import escape
from urllib.parse import quote

from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from queues import formatting
from queues.capacity.classes import BUSY, Resource, Use
from queues.capacity.occupancy import Cell, NodeView, Share
from queues.models import Job
from queues.web.maps.colours import Palette
from queues.web.maps.groups import Group

_MARK = 'class="{} tip" href="{}" aria-label="{}" data-job="{}" tabindex="-1"'
_DOT = '<circle cx="{}" cy="50%" r="1.8"/>'
_USES = tuple(Use)
_JOBS_NAMED = 5
_TILES_ACROSS = 20
_SHAPES = {Use.DOWN: "l7 7m0-7l-7 7", Use.DRAINING: "m7 0l-7 7"}


class Painter:
    """Shares for which `is_wanted` holds of none of their jobs are faded."""

    def __init__(
        self,
        resource: Resource,
        palette: Palette | None = None,
        is_wanted: Callable[[Job], bool] | None = None,
    ) -> None:
        self._resource, self._palette, self._is_wanted = resource, palette, is_wanted
        self._jobs: dict[int, tuple[str, str]] = {}
        self._clock = formatting.clocks()

    def draw(self, view: NodeView) -> SafeString:
        shares, url = view.shares(self._resource), view.node.get_absolute_url()
        if self._resource == Resource.GPU:
            marks = (map(escape, self._mark(view, share, "cell", url)) for share in shares)
            cells = "".join(f"<a {_MARK.format(*mark)}></a>" for mark in marks)
            return SafeString(f'<span class="cells">{cells}</span>')
        return self._strip(view, shares, url)

    def tiles(self, block: Group) -> SafeString:
        """One small square for each node, and a path for each class."""
        return _tiles(tuple(block.headlines))

    def _strip(self, view: NodeView, shares: Sequence[Share], url: str) -> SafeString:
        """What is idle shows through from behind, in the pattern of its class."""
        total, x, parts = sum(share.amount for share in shares), 0.0, []
        for share in shares:
            width = share.amount / total
            kind = "slice vacant" if share.use == view.vacancy.use else "slice"
            mark = format_html(_MARK, *self._mark(view, share, kind, url))
            dot = format_html(_DOT, f"{x + width / 2:.2%}") if share.use == Use.MINE else ""
            parts.append((mark, f"{x:.2%}", f"{width:.2%}", dot))
            x += width
        slices = format_html_join("", '<a {}><rect x="{}" width="{}" height="100%"/>{}</a>', parts)
        behind = view.vacancy.use.value if shares and shares[-1].use == view.vacancy.use else ""
        return format_html('<span class="cell strip {}"><svg>{}</svg></span>', behind, slices)

    def _mark(self, view: NodeView, share: Share, kind: str, url: str) -> tuple[str, ...]:
        styles = [kind, share.use.value, self._palette.style(share) if self._palette else ""]
        if self._is_wanted and not any(map(self._is_wanted, share.jobs)):
            styles.append("faded")
        lines = [f"{view.node.name}, {self._what(share)}"]
        if len(share.jobs) == 1:
            url = self._about(share.jobs[0])[0]
        if share.jobs:
            lines += (self._about(job)[1] for job in share.jobs[:_JOBS_NAMED])
            if len(share.jobs) > _JOBS_NAMED:
                lines.append(f"and {len(share.jobs) - _JOBS_NAMED} more jobs")
        elif share.use in BUSY:
            lines.append("Held by a job that is hidden, or not read yet")
        else:
            why = view.vacancy.why if share.use == view.vacancy.use else ""
            lines.append(": ".join(filter(None, (str(share.use.label), why))))
        ids = " ".join(str(job.lead_id) for job in share.jobs)
        return " ".join(filter(None, styles)), url, "\n".join(lines), ids

    def _what(self, share: Share) -> str:
        if not isinstance(share, Cell):
            return self._resource.words(share.amount)
        gpu = share.gpu
        text = (
            f"GPU {gpu.index} ({formatting.model_name(gpu.type)})"
            if gpu.type
            else f"GPU {gpu.index}"
        )
        if share.use != Use.SHARED:
            return text
        return (
            f"{text}, {gpu.shares_used} of {gpu.shares} shares used"
            if gpu.shares
            else f"{text}, shared"
        )

    def _about(self, job: Job) -> tuple[str, str]:
        if job.pk not in self._jobs:
            end = f"ends by {self._clock(job.deadline)}" if job.deadline else "no time limit"
            state = "suspended" if job.state == "SUSPENDED" else end
            name = " ".join(job.name[:60].split())  # a line break would pass for another job
            text = f"Job {job.display_id} {name} ({job.user}), {state}"
            self._jobs[job.pk] = job.get_absolute_url(), text
        return self._jobs[job.pk]


def striped(parts: Sequence[tuple[str, float]], kind: str) -> SafeString:
    """A bar. Its classes are our own, so need no escaping."""
    rects, x = [], 0.0
    for name, share in parts:
        rects.append(f'<rect class="{name}" x="{x:.1%}" width="{share:.1%}" height="100%"/>')
        x += share
    return SafeString(f'<svg class="bar {kind}" aria-hidden="true">{"".join(rects)}</svg>')


def bar(counts: Counter[Use], kind: str = "") -> SafeString:
    total = counts.total()
    return striped([(use, counts[use] / total) for use in _USES if counts.get(use)], kind)


@lru_cache(maxsize=4096)
def _tiles(uses: Sequence[Use]) -> SafeString:
    squares: dict[str, list[str]] = defaultdict(list)
    for number, use in enumerate(uses):
        squares[use].append(corner(number) + _SHAPES.get(use, "h7v7h-7z"))
    return tiled(len(uses), squares)


def blocks(section: Group, address: str, painter: Painter) -> SafeString:
    """A section of a compact map. `address` is the map's, ready for more of its query."""
    found, figure, start = [], section.resource.figure, f"{address}section={quote(section.title)}"
    for block in section.blocks:
        first, last, tally = block.first, block.last, block.tally
        link = escape(f"{start}&first={quote(first)}&last={quote(last)}")
        names = escape(f"{first} – {last}")
        free = ' class="free"' if tally.usable else ""
        found.append(
            f'<li><a href="{link}">{painter.tiles(block)}<span>{names}</span> '
            f'<span class="quiet"><b{free}>{figure(tally.usable)}</b> of {figure(tally.total)} '
            "usable now</span></a></li>"
        )
    return SafeString("".join(found))


@cache
def corner(number: int) -> str:
    row, column = divmod(number, _TILES_ACROSS)
    return f"M{column * 10 + 1} {row * 10 + 1}"


def tiled(count: int, squares: Mapping[str, list[str]]) -> SafeString:
    """Classes and shapes are our own, so need no escaping."""
    paths = "".join(f'<path class="{use}" d="{"".join(found)}"/>' for use, found in squares.items())
    size = f"{10 * _TILES_ACROSS} {10 * math.ceil(count / _TILES_ACROSS)}"
    return SafeString(f'<svg class="tiles" viewBox="0 0 {size}" aria-hidden="true">{paths}</svg>')
