"""All that one map shows of the nodes."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeVar

from django.http import QueryDict
from django.utils import timezone

from queues import occupancy, summaries, visibility
from queues.access import Access
from queues.capacity import Resource
from queues.maps import colours, groups, holders
from queues.maps.drawing import Painter
from queues.maps.options import MapOptions
from queues.maps.outlook import Outlook
from queues.occupancy import Share
from queues.vacancies import Rules

Value = TypeVar("Value")

_JOBS_BESIDE_BLOCKS, _JOBS_BESIDE_CELLS = 12, 300
_SHARED_FOR_S = 60  # horizons move on in whole steps of this


class Picture:
    def __init__(self, access: Access, query: QueryDict) -> None:
        self._access, self._now = access, timezone.now()
        self._census = visibility.visible_census(access)
        self.options = options = MapOptions(query, occupancy.views_of(self._census, access))
        self.resource, self._matching = options.resource, options.matching(options.resource)
        drawable, self._without_gpus = self._matching, []
        if self.resource == Resource.GPU and self._matching:
            if with_gpus := [view for view in self._matching if view.node.gpus]:
                drawable = with_gpus
                self._without_gpus = [view for view in self._matching if not view.node.gpus]
            else:
                self.resource = Resource.CPU
        self.sections = groups.divide(
            access.cluster, drawable, options.chosen("group"), self.resource
        )
        if title := options.chosen("section"):
            first, last = options.chosen("first"), options.chosen("last")
            blocks = (one.between(first, last) for one in self.sections if one.title == title)
            self.sections = [block for block in blocks if block.views]
        self.views = [view for section in self.sections for view in section.views]

    def context(self, listed: set[int]) -> dict[str, Any]:
        """`listed` are the jobs that the page names already."""
        options, me, resource = self.options, self._access.identity.user, self.resource
        by, rest = options.chosen("colour"), self._without_gpus
        held = self._shared(("held", by), lambda: colours.amounts(by, self._parts(), self._now))
        palette = colours.Palette(by, held, self._now, me)
        by_holder = options.chosen("user") or options.chosen("account")
        is_compact = len(self.views) > groups.MAX_DETAILED_NODES
        ranked = self._shared("holders", self._holders)
        unlisted = [one for lead_id, one in ranked.items() if lead_id not in listed]
        shown = unlisted[: _JOBS_BESIDE_BLOCKS if is_compact else _JOBS_BESIDE_CELLS]
        return {
            "resource": resource,
            "sections": self.sections,
            "node_count": len(self.views if options.chosen("section") else self._matching),
            "is_compact": is_compact,
            "tally": summaries.total(section.tally for section in self.sections),
            "palette": palette,
            "painter": Painter(resource, palette, options.wants if by_holder else None),
            "others": [(holder, holder.style(palette, me)) for holder in shown],
            "other_count": len(unlisted),
            "outlook": self._shared(
                ("outlook", options.horizon),
                lambda: Outlook(self._access, self.views, resource, options.horizon, self._now),
            ),
            "without_gpus": rest and {"nodes": summaries.nodes(rest), "cpus": summaries.cpus(rest)},
        }

    def _parts(self) -> Iterator[Share]:
        return (part for view in self.views for part in view.load(self.resource).parts)

    def _holders(self) -> dict[int, holders.Holder]:
        largest = holders.largest(self._parts())
        return {one.job.lead_id: one for one in largest if self.options.wants(one.job)}

    def _shared(self, what: object, make: Callable[[], Value]) -> Value:
        """With all who ask for the same nodes under the same rules, whichever jobs are theirs."""
        return self._census.memo((what, self._key), make)

    @cached_property
    def _key(self) -> object:
        options = self.options
        names = (name for name in options.fields if name not in ("colour", "ahead"))
        chosen = tuple(str(options.chosen(name)) for name in names)
        whose = options.chosen("state") in ("mine", "others") and self._access.identity.user
        moment = self._now.timestamp() // _SHARED_FOR_S
        return chosen, whose, moment, Rules(self._access, self._now).key
