"""This module colours the map by what node checks have found about each node."""

from collections import Counter
from collections.abc import Iterable, Mapping
from html import escape

from django.db.models import Q, QuerySet, Window
from django.db.models.functions import RowNumber
from django.utils.html import format_html
from django.utils.safestring import SafeString

from queues import formatting
from queues.access.permissions import Access
from queues.capacity.classes import Resource
from queues.capacity.details import NodeDetail, Segment
from queues.models import NodeResult, Person
from queues.snapshot.columns import Categorical, Mask
from queues.web.maps.cells import CellRenderer

Results = Mapping[str, NodeResult]  # The keys are names of nodes.

_UNTESTED = "untested"
_LABELS = {**dict(NodeResult.Verdict.choices), _UNTESTED: "Not tested"}
_NEWEST_FIRST = ("-measured_at", "-pk")


def visible_results(viewer: Person, access: Access) -> QuerySet[NodeResult]:
    """Returns the newest first. Results are as private as the sweeps that they come from."""
    if "nodes" in access.identity.private:
        return NodeResult.objects.none()
    allowed = (
        Q() if viewer.sees_all else Q(node_check__owner=viewer.pk) | Q(node_check__is_shared=True)
    )
    found = NodeResult.objects.filter(allowed, node_check__cluster=access.cluster)
    return found.select_related("node_check").order_by(*_NEWEST_FIRST)


def current_results(results: QuerySet[NodeResult]) -> dict[str, NodeResult]:
    """Returns each node's latest result, or an earlier one that blames it and is not refuted.

    Only a clear verdict by the same benchmark and figure refutes one. A check that cannot tell
    does not, and neither does a test of the disk on a node whose network was slow.
    """
    clear = results.exclude(verdict=NodeResult.Verdict.UNCLEAR)
    by_figure = _latest(clear, "node", "node_check__benchmark", "label")
    blaming = [result for result in by_figure if result.is_blamed]
    return {result.node: result for result in (*_latest(results, "node"), *reversed(blaming))}


def of_node(results: QuerySet[NodeResult], node: str, most: int) -> list[NodeResult]:
    """Returns the node's current result, followed by its others from the newest."""
    own = results.filter(node=node)
    newest = list(own[:most])
    first = list(current_results(own).values()) if newest else []
    return [*first, *(result for result in newest if result not in first)][:most]


def _latest(results: QuerySet[NodeResult], *by: str) -> QuerySet[NodeResult]:
    ranked = results.annotate(age=Window(RowNumber(), partition_by=by, order_by=_NEWEST_FIRST))
    return ranked.filter(age=1)


def legend(names: Iterable[str], results: Results) -> list[tuple[str, str, int]]:
    counts = Counter(_verdict(name, results) for name in names)
    return [(state, label, counts[state]) for state, label in _LABELS.items() if counts[state]]


def tile_styles(names: Categorical[str], results: Results) -> Categorical[str]:
    return names.recode(lambda name: f"speed-{_verdict(name, results)}")


def _verdict(name: str, results: Results) -> str:
    return results[name].verdict if name in results else _UNTESTED


class SpeedRenderer(CellRenderer):
    """This renderer colours cells by their node's result. They still link to their jobs."""

    def __init__(
        self, access: Access, resource: Resource, results: Results, highlighted: Mask | None
    ) -> None:
        super().__init__(access, resource, None, highlighted)
        self._results = results

    def render(self, detail: NodeDetail) -> SafeString:
        if self.resource == Resource.GPU:
            return super().render(detail)
        return format_html(
            '<a class="cell strip speed-{} tip" href="{}" aria-label="{}" tabindex="-1"></a>',
            _verdict(detail.node.name, self._results),
            detail.node.get_absolute_url(),
            f"{detail.node.name}\n{self._summary(detail)}",
        )

    def note(self, detail: NodeDetail) -> SafeString:
        if not (result := self._results.get(detail.node.name)):
            return SafeString("")
        speed = "" if result.speed is None else f"{result.speed:.0%}"
        word = result.get_verdict_display() if result.is_blamed or not speed else ""
        text = f"{word} {speed}".strip()
        return format_html('<span class="why speed-{}">{}</span>', result.verdict, text)

    def _style(self, detail: NodeDetail, segment: Segment) -> str:
        return f"speed-{_verdict(detail.node.name, self._results)}"

    def _tip(self, detail: NodeDetail, segment: Segment) -> str:
        return f"{super()._tip(detail, segment)}\n{escape(self._summary(detail))}"

    def _summary(self, detail: NodeDetail) -> str:
        if not (result := self._results.get(detail.node.name)):
            return _LABELS[_UNTESTED]
        when = formatting.clock(result.measured_at)
        return f"{result.summary} ({result.node_check.benchmark}, {when})"
