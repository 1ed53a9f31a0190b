"""This module writes a node's cells as HTML. A map has too many of them for a template."""

from collections.abc import Sequence
from html import escape

from django.utils.safestring import SafeString

from queues import formatting
from queues.access.permissions import Access
from queues.capacity.classes import BUSY, Resource, Status
from queues.capacity.details import GpuReading, NodeDetail, RunningJob, Segment
from queues.capacity.totals import Totals
from queues.models.jobs import jobs_path
from queues.scheduler.records import GpuRecord
from queues.snapshot.columns import Mask
from queues.snapshot.tables import Unknown
from queues.web.maps.palette import Palette

_JOBS_NAMED = 5


class CellRenderer:
    """This renderer draws a cell for each GPU, or a strip with a slice of CPUs or memory per job.

    `highlighted` marks jobs of the snapshot. If it is given, whatever they do not hold is faded.
    """

    def __init__(
        self,
        access: Access,
        resource: Resource,
        palette: Palette | None = None,
        highlighted: Mask | None = None,
    ) -> None:
        self.cluster, self.resource, self._palette = access.cluster, resource, palette
        self.now, self._is_past = access.now, bool(access.past)
        self._highlighted, self.clock = highlighted, formatting.clocks()
        self._jobs_path = escape(jobs_path(self.cluster))
        self._job_lines: dict[int, str] = {}

    def render(self, detail: NodeDetail) -> SafeString:
        url = escape(detail.node.get_absolute_url())
        if self.resource != Resource.GPU:
            return self._strip(detail, url)
        is_vague = Unknown.GPU_INDEX in detail.unknown
        names = ((one, _gpu_name(gpu, one, is_vague=is_vague)) for gpu, one in detail.gpus)
        cells = (
            f"<a {self._attributes(detail, url, one, 'cell', name)}></a>" for one, name in names
        )
        return SafeString(f'<span class="cells{" vague" * is_vague}">{"".join(cells)}</span>')

    def job_url(self, job: RunningJob) -> str:
        """Returns "" for a past job that the history does not keep."""
        if not self._is_past:
            return f"{self._jobs_path}{job.job_id}/"
        is_kept = self.cluster.keeps_all_jobs or job.user == self.cluster.login_user
        return f"{self._jobs_path}{job.job_id}/?submitted={job.submitted_s:.0f}" * is_kept

    def colour(self, segment: Segment) -> str:
        return self._palette.style(segment) if self._palette else ""

    def _strip(self, detail: NodeDetail, url: str) -> SafeString:
        """Draws a node's CPUs or memory. The idle part is the patterned background."""
        segments = detail.segments[self.resource]
        total, x, slices = sum(segment.amount for segment in segments), 0.0, []
        for segment in segments:
            width, name = segment.amount / total, self.resource.words(segment.amount)
            kind = "slice vacant" if segment.status == detail.idle_status else "slice"
            dot = f'<circle cx="{x + width / 2:.2%}" cy="50%" r="1.8"/>' * (
                segment.status == Status.MINE
            )
            slices.append(
                f"<a {self._attributes(detail, url, segment, kind, name)}>"
                f'<rect x="{x:.2%}" width="{width:.2%}" height="100%"/>{dot}</a>'
            )
            x += width
        behind = (
            detail.idle_status if segments and segments[-1].status == detail.idle_status else ""
        )
        return SafeString(f'<span class="cell strip {behind}"><svg>{"".join(slices)}</svg></span>')

    def _attributes(
        self, detail: NodeDetail, url: str, segment: Segment, kind: str, name: str
    ) -> str:
        jobs, highlighted = segment.jobs, self._highlighted
        is_faded = highlighted is not None and not any(highlighted[job.row] for job in jobs)
        marks = " faded" * is_faded + " held-idle" * bool(
            segment.reading and segment.reading.idle_since
        )
        return (
            f'class="{kind} {self._style(detail, segment)}{marks} tip" '
            f'href="{(len(jobs) == 1 and self.job_url(jobs[0])) or url}" '
            f'aria-label="{escape(f"{detail.node.name}, {name}")}\n{self._tip(detail, segment)}" '
            f'data-job="{" ".join([str(job.lead_id) for job in jobs])}" tabindex="-1"'
        )

    def _style(self, detail: NodeDetail, segment: Segment) -> str:
        return f"{segment.status} {self.colour(segment)}".rstrip()

    def _tip(self, detail: NodeDetail, segment: Segment) -> str:
        """Returns escaped text."""
        if jobs := segment.jobs:
            lines = [self._job_line(job) for job in jobs[:_JOBS_NAMED]]
            more = [f"and {len(jobs) - _JOBS_NAMED} more jobs"] if len(jobs) > _JOBS_NAMED else []
            measured = [self._reading_line(segment.reading)] if segment.reading else []
            return "\n".join(lines + more + measured)
        if segment.status in BUSY:
            return "Held by a job that is hidden, or not read yet"
        has_reason = detail.idle_reason and segment.status == detail.idle_status
        label = segment.status.past_label if self._is_past else segment.status.label
        return escape(f"{label}{f': {detail.idle_reason}' if has_reason else ''}")

    def _reading_line(self, reading: GpuReading) -> str:
        since = reading.idle_since
        text = f"Idle since {self.clock(since)}" if since else f"{reading.percent:.0f}% busy"
        return text if reading.is_matched else f"{text} (which of its job’s GPUs is not known)"

    def _job_line(self, job: RunningJob) -> str:
        if job.row not in self._job_lines:
            end = f"ends by {self.clock(job.deadline)}" if job.deadline else "no time limit"
            state = "suspended" if job.state == "SUSPENDED" else end
            name = " ".join(job.name[:60].split())  # A line break would pass for another job.
            self._job_lines[job.row] = escape(f"Job {job.display_id} {name} ({job.user}), {state}")
        return self._job_lines[job.row]


def _gpu_name(gpu: GpuRecord, segment: Segment, *, is_vague: bool) -> str:
    name = "a GPU, but which is not known" if is_vague else f"GPU {gpu.index}"
    name += f" ({formatting.model_name(gpu.type)})" if gpu.type else ""
    if segment.status != Status.SHARED:
        return name
    is_counted = gpu.shares and gpu.shares_used is not None
    return f"{name}, {f'{gpu.shares_used} of {gpu.shares} shares used' if is_counted else 'shared'}"


def stacked_bar(parts: Sequence[tuple[str, float]], kind: str) -> SafeString:
    """Each part is a CSS class and a fraction. The classes are our own, so need no escaping."""
    rects, x = [], 0.0
    for name, share in parts:
        rects.append(f'<rect class="{name}" x="{x:.1%}" width="{share:.1%}" height="100%"/>')
        x += share
    return SafeString(f'<svg class="bar {kind}" aria-hidden="true">{"".join(rects)}</svg>')


def bar(totals: Totals, kind: str = "") -> SafeString:
    total = totals.total
    return stacked_bar([(status, amount / total) for status, amount in totals.classes], kind)
