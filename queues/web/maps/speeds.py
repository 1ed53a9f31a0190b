"""What searches for slow nodes have found about each node, as a colouring of the map."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping

from django.db.models import Q, QuerySet, Window
from django.db.models.functions import RowNumber
from django.utils.html import format_html
from django.utils.safestring import SafeString

from queues import formatting
from queues.access.permissions import Access
from queues.capacity.classes import Resource
from queues.capacity.occupancy import NodeView, Share
from queues.models import Job, NodeResult, Person
from queues.web.maps import drawing
from queues.web.maps.groups import Group

_UNTESTED = "untested"
_LABELS = {**dict(NodeResult.Verdict.choices), _UNTESTED: "Not tested"}
_TILES = {"slow": "h7l-3.5 7z", "failing": "l7 7m0-7l-7 7", "unclear": "m2 2h3v3h-3z"}
_NEWEST_FIRST = ("-measured_at", "-pk")


def visible_results(viewer: Person, access: Access) -> QuerySet[NodeResult]:
    """Newest first. They are as private as the sweeps that they come from."""
    if "nodes" in access.identity.private:
        return NodeResult.objects.none()
    allowed = (
        Q() if viewer.sees_all else Q(node_check__owner=viewer.pk) | Q(node_check__is_shared=True)
    )
    found = NodeResult.objects.filter(allowed, node_check__cluster=access.cluster)
    return found.select_related("node_check").order_by(*_NEWEST_FIRST)


def standing(results: QuerySet[NodeResult]) -> dict[str, NodeResult]:
    """Each node's latest result, unless an earlier one blames it and has not been refuted.

    Only a clear verdict by the same benchmark and figure refutes one. A search that cannot tell
    does not, and neither does a test of the disk on a node whose network was slow.
    """
    clear = results.exclude(verdict=NodeResult.Verdict.UNCLEAR)
    by_figure = _latest(clear, "node", "node_check__benchmark", "label")
    blaming = [result for result in by_figure if result.is_blamed]
    return {result.node: result for result in (*_latest(results, "node"), *reversed(blaming))}


def of_node(results: QuerySet[NodeResult], node: str, most: int) -> list[NodeResult]:
    """The result that stands, and then the others from the newest."""
    own = results.filter(node=node)
    first = list(standing(own).values())
    return [*first, *(result for result in own[:most] if result not in first)][:most]


def _latest(results: QuerySet[NodeResult], *by: str) -> QuerySet[NodeResult]:
    ranked = results.annotate(age=Window(RowNumber(), partition_by=by, order_by=_NEWEST_FIRST))
    return ranked.filter(age=1)


class SpeedPainter(drawing.Painter):
    """Cells still lead to their jobs, but look as their node's result does."""

    def __init__(
        self,
        resource: Resource,
        results: Mapping[str, NodeResult],
        is_wanted: Callable[[Job], bool] | None,
    ) -> None:
        super().__init__(resource, None, is_wanted)
        self.results = results

    def legend(self, views: Iterable[NodeView]) -> list[tuple[str, str, int]]:
        counts = Counter(map(self._state, views))
        return [(state, label, counts[state]) for state, label in _LABELS.items() if counts[state]]

    def draw(self, view: NodeView) -> SafeString:
        if self._resource == Resource.GPU:
            return super().draw(view)
        return format_html(
            '<a class="cell strip speed-{} tip" href="{}" aria-label="{}" tabindex="-1"></a>',
            self._state(view),
            view.node.get_absolute_url(),
            f"{view.node.name}\n{self._said(view)}",
        )

    def note(self, view: NodeView) -> SafeString:
        if not (result := self.results.get(view.node.name)):
            return SafeString("")
        speed = "" if result.speed is None else f"{result.speed:.0%}"
        word = result.get_verdict_display() if result.is_blamed or not speed else ""
        text = f"{word} {speed}".strip()
        return format_html('<span class="why speed-{}">{}</span>', result.verdict, text)

    def tiles(self, block: Group) -> SafeString:
        shapes = defaultdict(list)
        for number, view in enumerate(block.views):
            state = self._state(view)
            shapes[f"speed-{state}"].append(drawing.corner(number) + _TILES.get(state, "h7v7h-7z"))
        return drawing.tiled(len(block.views), shapes)

    def _mark(self, view: NodeView, share: Share, kind: str, url: str) -> tuple[str, ...]:
        styles, url, text, ids = super()._mark(view, share, kind, url)
        faded = " faded" * styles.endswith("faded")
        return f"{kind} speed-{self._state(view)}{faded}", url, f"{text}\n{self._said(view)}", ids

    def _state(self, view: NodeView) -> str:
        result = self.results.get(view.node.name)
        return result.verdict if result else _UNTESTED

    def _said(self, view: NodeView) -> str:
        if not (result := self.results.get(view.node.name)):
            return _LABELS[_UNTESTED]
        when = formatting.clock(result.measured_at)
        return f"{result.summary} ({result.node_check.benchmark}, {when})"
