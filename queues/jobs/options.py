"""The choices in the address of the job list."""

import re
from collections.abc import Collection
from datetime import timedelta
from typing import Any

from django import forms
from django.db.models import Q, QuerySet
from django.http import QueryDict
from django.utils import timezone

from queues import quantities, visibility, wording
from queues.access import Access
from queues.filtering import Choice, Options, Text
from queues.identities import Viewer, identity
from queues.jobs import columns
from queues.models import Job, Placement
from queues.slurm.values import states

_GROUPS = {
    "live": ("Running or waiting", states.HOLDING | states.WAITING),
    "running": ("Running", states.HOLDING),
    "waiting": ("Waiting", states.WAITING),
    "stuck": ("Cannot start", states.WAITING),
    "ended": ("Ended", Job.OVER),
    "unsuccessful": ("Failed in any way", states.FAILURES),
}
_SINGLE = (
    "SUSPENDED",
    "COMPLETED",
    "CANCELLED",
    *sorted(states.FAILURES),
    states.WAS_REQUEUED,
    Job.UNKNOWN,
)
_STATES = _GROUPS | {state.lower(): (wording.state_name(state), {state}) for state in _SINGLE}
_SINCE = {"1h": "hour", "12h": "12 hours", "1d": "day", "7d": "week", "30d": "30 days"}
_SORTS = {
    f"{sign}{column.key}": column.label
    for column in columns.COLUMNS.values()
    for sign in ("", "-")
    if column.sort is not None
}


class JobOptions(Options):
    who = Choice("Mine", {"mine": "", "all": "All users"}, label="Whose")
    q = Text("Search jobs", example="Name, id or user")
    state = Choice("Any state", {key: label for key, (label, _) in _STATES.items()}, label="State")
    since = Choice("Any time", {key: f"Last {span}" for key, span in _SINCE.items()}, label="Time")
    cluster = Choice("Any cluster", label="Cluster")
    partition = Choice("Any partition", label="Partition")
    user = Text("User")
    account = Text("Account")
    array = forms.IntegerField(label="Array", required=False, min_value=1, max_value=2**32)
    node = Text("Node")
    reservation = Text("Reservation")

    sort = Choice("", _SORTS, label="Sort by")
    columns = forms.MultipleChoiceField(
        label="Columns", required=False, choices=[(key, key) for key in columns.COLUMNS]
    )

    def __init__(self, query: QueryDict, viewer: Viewer) -> None:
        super().__init__(query)
        clusters = visibility.visible_clusters(viewer)
        self.offer("cluster", (cluster.name for cluster in clusters))
        names = {
            partition.name
            for cluster in clusters
            for partition in visibility.visible_partitions(
                Access(cluster, identity(viewer, cluster))
            )
        }
        # History may name a partition that is gone.
        if (typed := query.get("partition", "").strip()).lower() not in map(str.lower, names):
            names |= {typed} if typed.isprintable() and 0 < len(typed) <= 200 else set()
        self.offer("partition", sorted(names))
        self.usual_columns = columns.usual(several_clusters=len(clusters) > 1)

    @property
    def is_of_everyone(self) -> bool:
        return bool(self.chosen("who") or self.chosen("user"))

    @property
    def is_narrowed(self) -> bool:
        return any(
            self.chosen(name) for name in self.fields if name not in ("who", "sort", "columns")
        )

    @property
    def state_chosen(self) -> str:
        return str(self.chosen("state"))

    @property
    def from_links(self) -> list[forms.BoundField]:
        return [self[name] for name in ("array", "node", "reservation") if self.chosen(name)]

    @property
    def shown_columns(self) -> list[Any]:
        if not (keys := self.chosen("columns")):
            return self.usual_columns
        return [column for key, column in columns.COLUMNS.items() if key == "id" or key in keys]

    def narrow(self, jobs: QuerySet[Job]) -> QuerySet[Job]:
        plain = {
            "cluster": "cluster__name",
            "user": "user__iexact",
            "account": "account__iexact",
            "array": "array_job_id",
            "reservation": "reservation",
        }
        jobs = jobs.filter(
            **{to: self.chosen(name) for name, to in plain.items() if self.chosen(name)}
        )
        if state := self.chosen("state"):
            jobs = jobs.filter(state__in=states_named(state))
            jobs = jobs.exclude(stuck_on="") if state == "stuck" else jobs
        if since := self.chosen("since"):
            start = timezone.now() - timedelta(seconds=quantities.read_duration_s(since))
            unseen = Q(ended_at=None) & (Q(left_queue_at=None) | Q(left_queue_at__gte=start))
            jobs = jobs.filter(Q(ended_at__gte=start) | unseen)
        if partition := self.chosen("partition"):
            jobs = jobs.filter(in_partition(partition))
        if node := self.chosen("node"):
            jobs = jobs.filter(on_node(node))
        for word in self.chosen("q").split():
            jobs = jobs.filter(Q(name__icontains=word) | Q(user__iexact=word) | with_id(word))
        return jobs


def states_named(choice: str) -> Collection[str]:
    return _STATES[choice][1] if choice in _STATES else ()


def in_partition(name: str) -> Q:
    """A job may wait in several."""
    return (
        Q(partition=name)
        | Q(partition__startswith=f"{name},")
        | Q(partition__endswith=f",{name}")
        | Q(partition__contains=f",{name},")
    )


def on_node(name: str) -> Q:
    """A job on several nodes is known to each only if we saw it run."""
    return Q(nodelist=name) | Q(pk__in=Placement.objects.filter(node=name).values("job"))


def with_id(text: str) -> Q:
    if re.fullmatch(r"[0-9]{1,10}", text):
        return Q(job_id=int(text)) | Q(array_job_id=int(text)) | Q(het_job_id=int(text))
    return Q(display_id=text) if text[0].isdecimal() else Q(pk__in=())
