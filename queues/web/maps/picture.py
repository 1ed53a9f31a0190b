"""All that one map shows of the nodes.

It is worked out once for all who ask for the same nodes under the same rules. Then only the nodes
that have a job of the viewer's are put in.
"""

from functools import cached_property
from typing import Any

from django.http import QueryDict
from django.utils import timezone

from queues.access.permissions import Access
from queues.cache import Memo
from queues.capacity import summaries
from queues.capacity.classes import Resource
from queues.capacity.loads import Holdings
from queues.capacity.occupancy import NodeView, Panorama
from queues.models import Cluster
from queues.web.maps import colours, groups, holders
from queues.web.maps.drawing import Painter
from queues.web.maps.options import MapOptions
from queues.web.maps.outlook import Outlook

_JOBS_BESIDE_BLOCKS, _JOBS_BESIDE_CELLS = 12, 300
_BLOCK = ("section", "first", "last")
_SHARED_FOR_S = 60  # what depends on the time; horizons move on in whole steps of this


class _Division:
    """The matching nodes, in sections."""

    def __init__(self, cluster: Cluster, views: list[NodeView], options: MapOptions) -> None:
        self.resource = options.resource
        matching = options.matching(views, self.resource) if options.is_narrowed else views
        drawable, self.without_gpus, self.node_count = matching, {}, len(matching)
        if self.resource == Resource.GPU and (rest := [v for v in matching if not v.node.gpus]):
            if len(rest) == len(matching):
                self.resource = Resource.CPU
            else:
                drawable = [view for view in matching if view.node.gpus]
                self.without_gpus = {"nodes": summaries.nodes(rest), "cpus": summaries.cpus(rest)}
        self.sections = groups.divide(cluster, drawable, options.grouping, self.resource)


class _Layout:
    """All of a division, or one block of it."""

    def __init__(self, whole: _Division, title: str, first: str, last: str) -> None:
        self.memo, self.sections = Memo(8), whole.sections
        if title:
            blocks = (one.between(first, last) for one in whole.sections if one.title == title)
            self.sections = [block for block in blocks if block.views]
        drawn = sum(len(section.views) for section in self.sections)
        self.node_count = drawn if title else whole.node_count
        self.is_compact = drawn > groups.MAX_DETAILED_NODES

    @cached_property
    def views(self) -> list[NodeView]:
        return [view for section in self.sections for view in section.views]

    @cached_property
    def holdings(self) -> Holdings:
        return Holdings([load for section in self.sections for load in section.loads])


class Picture:
    def __init__(self, access: Access, query: QueryDict) -> None:
        self._access, self._panorama = access, Panorama.of(access)
        self.options = options = MapOptions(query, self._panorama, access.cluster)
        me, panorama = access.identity.user, self._panorama
        whose = me if options.chosen("state") in ("mine", "others") else ""
        drawn_later = (*_BLOCK, "colour", "ahead")
        asked = [str(options.chosen(name)) for name in options.fields if name not in drawn_later]
        switches = options.chosen("group") == "switch" and access.cluster.live_revision
        key, block = (whose, switches, *asked), [options.chosen(name) for name in _BLOCK]
        self._whole = panorama.memo(
            key, lambda: _Division(access.cluster, panorama.seen_by(whose), options)
        )
        self._layout = panorama.memo((key, *block), lambda: _Layout(self._whole, *block))
        own = panorama.own(me)
        self.resource = self._whole.resource
        self.sections = [section.with_own(own) for section in self._layout.sections]

    def context(self, listed: set[int]) -> dict[str, Any]:
        """`listed` are the few jobs that the page names already."""
        options, layout, me = self.options, self._layout, self._access.identity.user
        now, by = timezone.now(), options.chosen("colour")
        minute = now.timestamp() // _SHARED_FOR_S
        held = layout.memo(("held", by, minute), lambda: colours.amounts(by, layout.holdings, now))
        palette = colours.Palette(by, held, now, me)
        wants = options.wants if options.chosen("user") or options.chosen("account") else None
        most = _JOBS_BESIDE_BLOCKS if layout.is_compact else _JOBS_BESIDE_CELLS
        largest, ids = layout.memo(
            "holders", lambda: holders.largest(layout.holdings, 2 * most, wants)
        )
        shown = [one for one in largest if one.job.lead_id not in listed][:most]
        nodes = self._panorama, layout.views, layout.holdings
        horizon = self._access, *nodes, self.resource, options.horizon, now
        return {
            "resource": self.resource,
            "sections": self.sections,
            "node_count": layout.node_count,
            "is_compact": layout.is_compact,
            "tally": summaries.total(section.tally for section in self.sections),
            "palette": palette,
            "painter": Painter(self.resource, palette, wants),
            "others": [(holder, holder.style(palette, me)) for holder in shown],
            "other_count": len(ids) - sum(lead_id in ids for lead_id in listed),
            "outlook": layout.memo((options.horizon, minute), lambda: Outlook(*horizon)),
            "without_gpus": self._whole.without_gpus,
        }
