"""These forms read the choices in the address of a map or of a list of nodes."""

import numpy as np
from django import forms
from django.http import QueryDict

from queues.capacity.classes import OF_THE_PAST, OUT_OF_SERVICE, Resource, Status
from queues.capacity.occupancy import Occupancy
from queues.filter_forms import Choice, FilterForm, Text, node_matcher
from queues.scheduler import hostlist
from queues.snapshot.columns import Ints, Mask
from queues.snapshot.tables import Jobs

HORIZONS = {"6h": "6 hours", "1d": "1 day", "3d": "3 days", "7d": "1 week", "14d": "2 weeks"}
HELD_IDLE = "held_idle"
_GROUPS = {"partition": "Partition", "switch": "Switch", "prefix": "Name prefix"}


class NodeFilter(FilterForm):
    partition = Choice("Any partition", label="Partition")
    feature = Choice("Any feature", label="Feature")
    state = Choice(
        "Any state",
        {
            "idle": "Idle",
            "out": "Out of service",
            **dict(Status.choices),
            HELD_IDLE: "Held but idle",
        },
        label="State",
    )
    user = Text("User")
    account = Text("Account")
    nodes = Text("Nodes", max_length=2000, example="Nodes: n[01-04] or n*")

    def __init__(self, query: QueryDict, occupancy: Occupancy) -> None:
        super().__init__(query)
        self.partitions = tuple(sorted(set().union(*occupancy.partitions.values)))
        self.offer("partition", self.partitions)
        self.offer("feature", sorted(set().union(*occupancy.snapshot.nodes.features.values)))
        if not len(occupancy.snapshot.gpus):
            self.withdraw("state", HELD_IDLE)
        for status in OF_THE_PAST:  # The legend leads to these.
            self.withdraw("state", status)

    def clean_nodes(self) -> set[str]:
        try:
            return set(hostlist.expand(self.cleaned_data["nodes"].lower()))
        except ValueError as error:
            raise forms.ValidationError(f"That is not a list of nodes: {error}.") from error

    @property
    def is_narrowed(self) -> bool:
        return any(self.chosen(field) for field in NodeFilter.base_fields)

    def wanted(self, jobs: Jobs) -> Mask | None:
        """Marks the jobs of the chosen user and account, or returns None if neither is chosen."""
        user, account = self.chosen("user").lower(), self.chosen("account").lower()
        if not user and not account:
            return None
        found: Mask = jobs.user.map(lambda name: user in ("", name.lower()))
        found &= jobs.account.map(lambda name: account in ("", name.lower()))
        return found

    def matching(self, found: Occupancy, resource: Resource | None = None) -> Occupancy:
        """A class is looked for in this resource, or without one in GPUs where a node has any."""
        nodes = found.snapshot.nodes
        if partition := self.chosen("partition"):
            found = found.where(found.partitions.map(lambda names: partition in names))
        if feature := self.chosen("feature"):
            found = found.where(nodes.features.map(lambda names: feature in names))
        if patterns := self.chosen("nodes"):
            found = found.where(nodes.name.map(node_matcher(patterns)))
        if (wanted := self.wanted(found.snapshot.jobs)) is not None:
            found = found.where(found.has_job(wanted))
        if state := self.chosen("state"):
            found = found.where(_is_in(found, state, resource))
        return found


def _is_in(occupancy: Occupancy, state: str, resource: Resource | None) -> Mask:
    if state == "idle":
        return occupancy.is_idle
    if state == "out":
        return occupancy.is_out_of_service
    if state == HELD_IDLE:
        return occupancy.held_idle > 0
    status = Status(state)
    if status in OUT_OF_SERVICE:  # Such a node matches even while jobs fill it.
        return np.isin(occupancy.idle.status, status.code)
    if resource:
        amounts: Ints = occupancy.amounts(resource)[status.code]
        return amounts > 0
    gpus, cpus = (_is_in(occupancy, state, one) for one in (Resource.GPU, Resource.CPU))
    return np.where(occupancy.snapshot.nodes.gpu_count > 0, gpus, cpus)


class MapOptions(NodeFilter):
    mode = Choice("", dict(Resource.choices), label="Show")
    group = Choice("GPU model", {"model": "", **_GROUPS}, label="Group by")
    colour = Choice(
        "Owner",
        {
            "owner": "",
            "account": "Account",
            "time": "Time until free",
            "usage": "Measured usage",
            "speed": "Node speed",
        },
        label="Colour by",
    )
    ahead = Choice("", HORIZONS, label="Look ahead")
    select = Choice("", {"nodes": "Nodes"}, label="Select")
    # These four select one block of a compact map.
    rack = Text("Rack", max_length=2000)
    section = Text("Section", max_length=2000)
    first = Text("First node")
    last = Text("Last node")

    def __init__(self, query: QueryDict, occupancy: Occupancy) -> None:
        super().__init__(query, occupancy)
        self.has_gpus = len(occupancy.snapshot.gpus) > 0
        allotted = Resource.allotted_on(occupancy.access.cluster)
        self.modes = [one for one in allotted if one != Resource.GPU or self.has_gpus]
        if not self.has_gpus:
            groups = {**_GROUPS, "model": "", "partition": ""}
            self.fields["group"] = Choice("Partition", groups, label="Group by")

    @property
    def grouping(self) -> str:
        return self.chosen("group") or ("model" if self.has_gpus else "partition")

    @property
    def resource(self) -> Resource:
        return next((one for one in self.modes if one == self.chosen("mode")), self.modes[0])

    @property
    def horizon(self) -> str:
        return self.chosen("ahead") or "1d"
