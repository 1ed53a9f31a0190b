"""This module lays out what happened on some nodes over a period: jobs, outages and benchmarks."""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from django.db.models import Q, QuerySet
from django.utils import timezone

from queues import formatting
from queues.access import visibility
from queues.access.permissions import Access
from queues.jobs import filters
from queues.models import Job, NodeResult
from queues.past import node_history
from queues.past.node_history import Outage
from queues.scheduler import hostlist
from queues.web.charts.axes import TimeAxis
from queues.web.formats import state_tone

MAX_JOBS = 600  # the latest
_MAX_LINES, _LEAST_WIDTH = 16, 0.25
_SHOWN = (
    *("cluster", "job_id", "display_id", "array_job_id", "het_job_id", "name", "user", "state"),
    *("nodelist", "submitted_at", "started_at", "over_at", "left_queue_at"),
)


class Bar(NamedTuple):
    """A bar's position and size are in percent of its lane."""

    style: str
    tip: str
    url: str
    at: float
    width: float
    top: float = 0
    height: float = 100
    job_id: int | None = None


class Lane(NamedTuple):
    node: str
    lines: int
    outages: list[Bar]
    jobs: list[Bar]
    results: list[Bar]


class NodeTimelines:
    def __init__(
        self,
        access: Access,
        nodes: Sequence[str],
        axis: TimeAxis,
        results: Iterable[NodeResult] = (),
        chosen: Job | None = None,
    ) -> None:
        self.axis, self._chosen, self._clock = axis, chosen, formatting.clocks()
        ran = jobs_between(access, nodes, axis.start, axis.end)
        jobs = list(ran.only(*_SHOWN).order_by("-started_at", "-pk")[: MAX_JOBS + 1])
        self.jobs, self.is_cut = jobs[:MAX_JOBS], len(jobs) > MAX_JOBS
        if chosen and chosen not in self.jobs:
            self.jobs.append(chosen)
        on_node: dict[str, list[Job]] = {node: [] for node in nodes}
        for job in reversed(self.jobs):
            job.cluster = access.cluster
            for node in on_node.keys() & hostlist.expand(job.nodelist):
                on_node[node].append(job)
        outages = outages_between(access, nodes, axis.start, axis.end)
        measured = [one for one in results if axis.start <= one.measured_at <= axis.end]
        self.lanes = [
            self._lane(
                node,
                on_node[node],
                [one for one in outages if one.event.node == node],
                [one for one in measured if one.node == node],
            )
            for node in nodes
        ]

    @property
    def styles(self) -> set[str]:
        return {bar.style for one in self.lanes for bar in (*one.outages, *one.jobs, *one.results)}

    def _lane(
        self, node: str, jobs: list[Job], outages: list[Outage], results: list[NodeResult]
    ) -> Lane:
        lines = list(_packed(jobs))
        count = max(lines, default=0) + 1
        height = round(100 / count, 2)
        return Lane(
            node,
            min(8, math.ceil(count / 2)),
            list(map(self._outage, outages)),
            [
                self._job(job)._replace(top=round(line * height, 2), height=height)
                for job, line in zip(jobs, lines, strict=True)
            ],
            list(map(self._result, results)),
        )

    def _span(self, start: datetime, end: datetime | None) -> tuple[float, float]:
        at = min(self.axis.place(start), 100 - _LEAST_WIDTH)
        return at, round(max(_LEAST_WIDTH, self.axis.place(end or timezone.now()) - at), 3)

    def _times(self, start: datetime, end: datetime | None) -> str:
        return (
            f"{self._clock(start)} to {self._clock(end)}" if end else f"Since {self._clock(start)}"
        )

    def _job(self, job: Job) -> Bar:
        start, name = job.started_at or job.submitted_at, " ".join(job.name[:60].split())
        style = "bad" if state_tone(job.state) == "bad" else "ended" if job.over_at else "running"
        return Bar(
            "chosen" if job == self._chosen else style,
            f"Job {job.display_id} {name} ({job.user})\n"
            f"{formatting.state_name(job.state)}. {self._times(start, job.over_at)}",
            job.get_absolute_url(),
            *self._span(start, job.over_at),
            job_id=job.job_id,
        )

    def _outage(self, outage: Outage) -> Bar:
        event, reason = outage.event, " ".join(outage.event.reason[:200].split())
        said = ": ".join(filter(None, (event.get_service_display(), reason)))
        tip = f"{said}\n{self._times(event.at, outage.until)}"
        return Bar(event.service, tip, "", *self._span(event.at, outage.until))

    def _result(self, result: NodeResult) -> Bar:
        check = result.node_check
        tip = f"{check.benchmark}: {result.summary}\n{self._clock(result.measured_at)}"
        style = "blamed" if result.is_blamed else "measured"
        return Bar(style, tip, check.get_absolute_url(), self.axis.place(result.measured_at), 0)


def _packed(jobs: Sequence[Job]) -> Iterator[int]:
    """Yields a line for each job, in the order of their starts, so that jobs do not overlap."""
    free_at: list[float] = []
    for job in jobs:
        start = job.started_at.timestamp() if job.started_at else 0
        line = next((at for at, since in enumerate(free_at) if since <= start), len(free_at))
        line = free_at.index(min(free_at)) if line == _MAX_LINES else line
        free_at[line : line + 1] = [job.over_at.timestamp() if job.over_at else math.inf]
        yield line


def jobs_between(
    access: Access, nodes: Sequence[str], start: datetime, end: datetime
) -> QuerySet[Job]:
    has_not_ended = Q(over_at=None) | Q(over_at__gt=start)
    return visibility.jobs_on(access).filter(
        filters.on_nodes(nodes), has_not_ended, started_at__lt=end
    )


def outages_between(
    access: Access, nodes: Sequence[str], start: datetime, end: datetime
) -> list[Outage]:
    """Returns the outages that the viewer may see, the earliest first."""
    found = (
        outage
        for events in visibility.visible_node_history(access, nodes).values()
        for outage in node_history.outages(events)
        if outage.event.at <= end and (outage.until is None or outage.until > start)
    )
    return sorted(found, key=lambda one: one.event.at)
