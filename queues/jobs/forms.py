"""The choices in the address of the job list."""

import re
from collections.abc import Callable, Collection
from datetime import timedelta
from functools import partial
from typing import Any

from django import forms
from django.db.models import Case, F, Q, QuerySet, When
from django.http import QueryDict
from django.utils import timezone

from queues import formatting, units
from queues.access import visibility
from queues.access.identities import Viewer, identity
from queues.access.permissions import Access
from queues.filter_forms import Choice, FilterForm, Text
from queues.jobs import columns, search_index
from queues.jobs.paging import Order, Selection
from queues.models import Cluster, Job, Phase, Placement, SearchTerm
from queues.scheduler import job_ids, states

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
_STATES = _GROUPS | {state.lower(): (formatting.state_name(state), {state}) for state in _SINGLE}
_SINCE = {"1h": "hour", "12h": "12 hours", "1d": "day", "7d": "week", "30d": "30 days"}
_SORTS = {
    f"{sign}{column.key}": column.label
    for column in columns.COLUMNS.values()
    for sign in ("", "-")
    if column.sort
}


class _StateChoice(Choice):
    """Slurm's own word for waiting is understood too."""

    def prepare_value(self, value: Any) -> str:
        name = super().prepare_value(value)
        return "waiting" if name.lower() == "pending" else name


class JobOptions(FilterForm):
    who = Choice("Mine", {"mine": "", "all": "All users"}, label="Whose")
    q = Text("Search jobs", example="Name, id or user")
    state = _StateChoice(
        "Any state", {key: label for key, (label, _) in _STATES.items()}, label="State"
    )
    since = Choice("Any time", {key: f"Last {span}" for key, span in _SINCE.items()}, label="Time")
    cluster = Choice("Any cluster", label="Cluster")
    partition = Choice("Any partition", label="Partition")
    user = Text("User")
    account = Text("Account")
    array = forms.IntegerField(label="Array", required=False, min_value=1, max_value=2**32)
    node = Text("Node")
    reservation = Text("Reservation")

    sort = Choice("", _SORTS, label="Sort by")
    among = Choice("", {"all": "All of history"}, label="Sort among")
    columns = forms.MultipleChoiceField(
        label="Columns", required=False, choices=[(key, key) for key in columns.COLUMNS]
    )

    def __init__(self, query: QueryDict, viewer: Viewer) -> None:
        super().__init__(query)
        clusters = visibility.visible_clusters(viewer)
        self._clusters = {cluster.name: cluster for cluster in clusters}
        self.offer("cluster", self._clusters)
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
        self.usual_columns = usual_columns(clusters)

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

    @property
    def order(self) -> Order:
        return Order(self.chosen("sort"), bool(self.chosen("among")))

    def _narrow(self, jobs: QuerySet[Job]) -> QuerySet[Job]:
        if cluster := self._clusters.get(self.chosen("cluster")):
            jobs = jobs.filter(cluster=cluster)
        selectors: dict[str, Callable[[Any], Q]] = {
            "user": partial(search_index.called, SearchTerm.JobField.USER),
            "account": partial(search_index.called, SearchTerm.JobField.ACCOUNT),
            "array": lambda number: Q(array_job_id=number),
            "reservation": in_reservation,
            "partition": search_index.in_partition,
            "state": _in_state,
        }
        for name, select in selectors.items():
            jobs = jobs.filter(select(self.chosen(name))) if self.chosen(name) else jobs
        for word in self.chosen("q").split():
            of_user = search_index.called(SearchTerm.JobField.USER, word)
            jobs = jobs.filter(search_index.with_name_holding(word) | of_user | with_id(word))
        return jobs

    def select(self, jobs: QuerySet[Job]) -> Selection:
        jobs = self._narrow(jobs)
        since, named = self.chosen("since"), states_named(self.chosen("state"))
        span = since and timedelta(seconds=units.read_duration_s(since))
        ended = Q(over_at__gte=timezone.now() - span) if span else Q(over_at__isnull=False)
        active = Q()
        if node := self.chosen("node"):
            active, ended = Q(pk__in=lately_on(node, ended=0)), ended & _on_node(node)
        return Selection(
            self._clusters.values(),
            jobs.none() if named and Job.OVER.issuperset(named) else jobs.filter(active),
            jobs.none() if named and Job.OVER.isdisjoint(named) else jobs.filter(ended),
            is_of_one_array=bool(self.chosen("array")),
        )


def usual_columns(clusters: Collection[Cluster]) -> list[columns.Column]:
    usual = columns.usual(several_clusters=len(clusters) > 1)
    has_gpus = not all(one.lacks_gpus for one in clusters)
    return [column for column in usual if column.key != "gpus" or has_gpus]


def _in_state(choice: str) -> Q:
    named = states_named(choice)
    selected = Q(state__in=sorted(named)) & (~Q(stuck_on="") if choice == "stuck" else Q())
    if states.WAITING.issuperset(named):
        return selected & Q(phase=Phase.WAITING)
    return selected & Q(phase=Phase.RUNNING) if states.HOLDING.issuperset(named) else selected


def states_named(choice: str) -> Collection[str]:
    return _STATES[choice][1] if choice in _STATES else ()


def in_reservation(name: str) -> Q:
    return Q(reservation=name, reservation__gt="")


def lately_on(node: str, ended: int, among: QuerySet[Job] | None = None) -> list[int]:
    """The rows of the jobs that are on it, and of the last few that ended there."""
    theirs = (Job.objects if among is None else among).filter(_on_node(node))
    ends = theirs.order_by(F("over_at").desc(nulls_first=True)).values_list("pk", "phase")
    active = [pk for pk, phase in ends if phase != Phase.OVER]
    return [pk for pk, _ in ends][: len(active) + ended]


def _on_node(name: str) -> Q:
    """A job on several nodes is known to each only if we saw it run."""
    alone = Job.objects.filter(nodelist=name, node_count=1).values("pk")
    return Q(pk__in=alone.union(Placement.objects.filter(node=name).order_by().values("job")))


def with_id(text: str) -> Q:
    if re.fullmatch(r"[0-9]{1,10}", text):
        return Q(job_id=int(text)) | Q(array_job_id=int(text)) | Q(het_job_id=int(text))
    if task := re.fullmatch(r"([0-9]{1,10})_([0-9]{1,9})", text):
        return Q(pk__in=_records_of_task(int(task[1]), int(task[2])))
    if lead := re.match(r"([0-9]{1,10})([_+])", text):
        field = "array_job_id" if lead[2] == "_" else "het_job_id"
        named = Job.objects.filter(**{field: int(lead[1])}, display_id=text)
        return Q(pk__in=list(named.values_list("pk", flat=True)))
    return Q(pk__in=())


def latest_first(jobs: QuerySet[Job]) -> QuerySet[Job]:
    """A requeued task can wait in a range that was submitted before its last run."""
    is_superseded = Case(When(task_count=0, then=1), default=0)
    return jobs.order_by(is_superseded, "-submitted_at", "job_id")


def _records_of_task(array_id: int, task: int) -> list[int]:
    """Its own records, and the range that holds it if it waits or was cancelled before it ran."""
    array = Job.objects.filter(array_job_id=array_id)
    rows = array.filter(Q(task_id=task) | Q(display_id__contains="["))
    named = [
        row
        for row in rows.only("display_id", "family", "task_count")
        if job_ids.parse(row.display_id).has_task(task)
    ]
    own = [row for row in named if "[" not in row.display_id]
    counted = {row.family for row in own if row.task_count}
    return [row.pk for row in named if row in own or row.family not in counted]
