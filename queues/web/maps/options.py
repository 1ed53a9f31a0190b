"""The choices in the address of a map or a list of nodes."""

from collections.abc import Sequence
from functools import cached_property

from django import forms
from django.http import QueryDict

from queues.capacity.classes import Resource, Use
from queues.capacity.occupancy import NodeView, Panorama
from queues.filter_forms import Choice, FilterForm, Text, node_matcher
from queues.models import Cluster, Job
from queues.scheduler import hostlist

HORIZONS = {"6h": "6 hours", "1d": "1 day", "3d": "3 days", "7d": "1 week", "14d": "2 weeks"}
_GROUPS = {"partition": "Partition", "switch": "Switch", "prefix": "Name prefix"}


class NodeFilter(FilterForm):
    partition = Choice("Any partition", label="Partition")
    feature = Choice("Any feature", label="Feature")
    state = Choice(
        "Any state",
        {"idle": "Wholly idle", "out": "Out of service", **dict(Use.choices)},
        label="State",
    )
    user = Text("User")
    account = Text("Account")
    nodes = Text("Nodes", max_length=2000, example="Nodes: n[01-04] or n*")

    def __init__(self, query: QueryDict, panorama: Panorama) -> None:
        super().__init__(query)
        self._panorama = panorama
        self.offer("partition", panorama.partitions)
        self.offer("feature", panorama.features)

    def clean_nodes(self) -> set[str]:
        try:
            return set(hostlist.expand(self.cleaned_data["nodes"].lower()))
        except ValueError as error:
            raise forms.ValidationError(f"That is not a list of nodes: {error}.") from error

    @property
    def is_narrowed(self) -> bool:
        return any(self.chosen(field) for field in NodeFilter.base_fields)

    @cached_property
    def _holder(self) -> tuple[str, str]:
        return self.chosen("user").lower(), self.chosen("account").lower()

    def wants(self, job: Job) -> bool:
        user, account = self._holder
        return user in ("", job.user.lower()) and account in ("", job.account.lower())

    def matching(
        self, views: Sequence[NodeView], resource: Resource | None = None
    ) -> list[NodeView]:
        """A class matches by this resource, or without one by GPUs where a node has any."""
        partition, feature, names, state = map(
            self.chosen, ("partition", "feature", "nodes", "state")
        )
        is_named = node_matcher(names)
        by_holder = self.chosen("user") or self.chosen("account")
        return [
            view
            for view in views
            if (not partition or partition in view.partitions)
            and (not feature or feature in view.node.features)
            and (not names or is_named(view.node.name))
            and (not state or _is_in(view, state, resource))
            and (not by_holder or any(self.wants(one.job) for one in view.placements))
        ]


def _is_in(view: NodeView, state: str, resource: Resource | None) -> bool:
    if state == "idle":
        return view.is_idle
    if state == "out":
        return view.is_out_of_service
    if state == view.vacancy.use and view.is_out_of_service:  # even while jobs fill it
        return True
    load = view.load(resource or (Resource.GPU if view.node.gpus else Resource.CPU))
    return state in dict(load.counts)


class MapOptions(NodeFilter):
    mode = Choice("", dict(Resource.choices), label="Show")
    group = Choice("GPU model", {"model": "", **_GROUPS}, label="Group by")
    colour = Choice(
        "Owner",
        {"owner": "", "account": "Account", "time": "Time until free", "speed": "Node speed"},
        label="Colour by",
    )
    ahead = Choice("", HORIZONS, label="Look ahead")
    # One block of the compact overview.
    section = Text("Section", max_length=2000)
    first = Text("First node")
    last = Text("Last node")

    def __init__(self, query: QueryDict, panorama: Panorama, cluster: Cluster) -> None:
        super().__init__(query, panorama)
        allotted = Resource.allotted_on(cluster)
        self.modes = [one for one in allotted if one != Resource.GPU or panorama.has_gpus]
        if not panorama.has_gpus:
            groups = {**_GROUPS, "model": "", "partition": ""}
            self.fields["group"] = Choice("Partition", groups, label="Group by")

    @property
    def grouping(self) -> str:
        return self.chosen("group") or ("model" if self.has_gpus else "partition")

    @property
    def has_gpus(self) -> bool:
        return self._panorama.has_gpus

    @property
    def resource(self) -> Resource:
        return next((one for one in self.modes if one == self.chosen("mode")), self.modes[0])

    @property
    def horizon(self) -> str:
        return self.chosen("ahead") or "1d"
