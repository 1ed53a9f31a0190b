"""This form reads the job list's filter, order and columns from its address."""

from datetime import timedelta
from functools import cached_property
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils import timezone

from queues import formatting, units
from queues.access import visibility
from queues.access.identities import Viewer
from queues.filter_forms import Choice, FilterForm, Moment, Text
from queues.jobs.filters import SINGLE_STATES, JobFilter
from queues.jobs.job_list import JobList
from queues.jobs.sorting import Order
from queues.web.jobs.columns import COLUMNS, Column, default_columns

_STATES = {
    "live": "Running or pending",
    "running": "Running",
    "waiting": "Pending",
    "stuck": "Cannot start",
    "idle": "Holding idle GPUs",
    "ended": "Ended",
    "unsuccessful": "Failed in any way",
    **{state.lower(): formatting.state_name(state) for state in SINGLE_STATES},
}
_SINCE = {"1h": "hour", "12h": "12 hours", "1d": "24 hours", "7d": "week", "30d": "30 days"}
_SORTS = {
    f"{sign}{column.key}": column.label
    for column in COLUMNS.values()
    for sign in ("", "-")
    if column.sort
}


class _StateChoice(Choice):
    """This field also accepts "pending", which is Slurm's word for waiting."""

    def prepare_value(self, value: Any) -> str:
        name = super().prepare_value(value)
        return "waiting" if name.lower() == "pending" else name


class JobFilterForm(FilterForm):
    who = Choice("Mine", {"mine": "", "all": "All users"}, label="Whose")
    q = Text("Search jobs", example="Name, id or user")
    state = _StateChoice("Any state", _STATES, label="State")
    since = Choice("Any time", {key: f"Last {span}" for key, span in _SINCE.items()}, label="Time")
    cluster = Choice("Any cluster", label="Cluster")
    partition = Choice("Any partition", label="Partition")
    user = Text("User")
    account = Text("Account")
    array = forms.IntegerField(label="Array", required=False, min_value=1, max_value=2**32)
    node = Text("Node")
    reservation = Text("Reservation")
    start = Moment("From", example="3d ago")
    end = Moment("To", example="yesterday 18:00", is_end=True)
    running_at = Moment("Running at", example="03:10")
    waiting_at = Moment("Pending at", example="2h ago")

    sort = Choice("", _SORTS, label="Sort by")
    among = Choice("", {"all": "All of history"}, label="Sort among")
    columns = forms.MultipleChoiceField(
        label="Columns", required=False, choices=[(key, key) for key in COLUMNS]
    )

    def __init__(self, query: QueryDict, viewer: Viewer) -> None:
        super().__init__(query)
        self.accesses = visibility.accesses(viewer)
        clusters = [access.cluster for access in self.accesses]
        self.offer("cluster", (cluster.name for cluster in clusters))
        names = {
            partition.name
            for access in self.accesses
            for partition in visibility.visible_partitions(access)
        }
        # History may name a partition that is gone.
        if (typed := query.get("partition", "").strip()).lower() not in map(str.lower, names):
            names |= {typed} if typed.isprintable() and 0 < len(typed) <= 200 else set()
        self.offer("partition", sorted(names))
        if all(cluster.lacks_gpus for cluster in clusters):
            self.withdraw("state", "idle")
        self.default_columns = default_columns(clusters)

    def clean(self) -> None:
        start, end = self.cleaned_data.get("start"), self.cleaned_data.get("end")
        if start and end and end < start:
            self.add_error("end", "It is before the start.")
        for name in ("running_at", "waiting_at"):
            if (at := self.cleaned_data.get(name)) and at > timezone.now():
                self.add_error(name, "That is in the future.")

    @property
    def times(self) -> list[tuple[forms.BoundField, Any]]:
        return [
            (self[name], self.chosen(name)) for name in ("start", "end", "running_at", "waiting_at")
        ]

    @property
    def is_of_everyone(self) -> bool:
        return bool(self.chosen("who") or self.chosen("user"))

    @property
    def is_narrowed(self) -> bool:
        return any(
            self.chosen(name)
            for name in self.fields
            if name not in ("who", "sort", "among", "columns")
        )

    @property
    def from_links(self) -> list[forms.BoundField]:
        """Returns the filters that are set and that have no control, since only links set them."""
        return [self[name] for name in ("array", "node", "reservation") if self.chosen(name)]

    @cached_property
    def shown_columns(self) -> list[Column]:
        if not (keys := self.chosen("columns")):
            return self.default_columns
        return [column for key, column in COLUMNS.items() if key == "id" or key in keys]

    @cached_property
    def job_filter(self) -> JobFilter:
        texts = ("user", "account", "partition", "reservation", "node", "state")
        starts = [self.chosen("start")] if self.chosen("start") else []
        if since := self.chosen("since"):
            starts.append(timezone.now() - timedelta(seconds=units.read_duration_s(since)))
        return JobFilter(
            **{name: self.chosen(name) for name in texts},
            array=self.chosen("array") or None,
            words=tuple(self.chosen("q").split()),
            ended_since=max(starts, default=None),
            submitted_by=self.chosen("end") or None,
            running_at=self.chosen("running_at") or None,
            waiting_at=self.chosen("waiting_at") or None,
        )

    def job_list(self, *, only_own: bool, all_history: bool = False) -> JobList:
        sort, cluster = self.chosen("sort"), self.chosen("cluster")
        key = COLUMNS[sort.lstrip("-")].sort if sort else None
        order = Order(key, sort.startswith("-"), all_history or bool(self.chosen("among")))
        accesses = [access for access in self.accesses if cluster in ("", access.cluster.name)]
        return JobList(accesses, self.job_filter, order, only_own)
