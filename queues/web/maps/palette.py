"""This module colours the busy cells of a map. Only the largest holders get their own colours."""

import bisect
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from queues.capacity.classes import Status
from queues.capacity.details import Segment
from queues.capacity.segments import Segments
from queues.snapshot.columns import Categorical, distinct, group_by
from queues.snapshot.tables import Jobs, Snapshot

HUES = 5

_TIME_LABELS = ("Within an hour", "6 hours", "A day", "3 days", "Later or unknown")
_TIME_LIMITS_S = (3600, 6 * 3600, 86400, 3 * 86400)


@dataclass(frozen=True, slots=True)
class Swatch:
    style: str
    label: str
    amount: int


class Palette:
    """A palette colours jobs by account, by time until free or by owner, given `legend_amounts`."""

    def __init__(self, by: str, amounts: dict[str, int], now: datetime, user: str) -> None:
        self._by, self._now = by, now
        if by == "time":
            labels = list(amounts)
            self._styles = {label: f"ends-{_TIME_LABELS.index(label) + 1}" for label in labels}
        else:
            labels = [name for name in amounts if by == "account" or name != user][:HUES]
            self._styles = _hues(labels)
        self.swatches = [Swatch(self._styles[label], label, amounts[label]) for label in labels]

    def style(self, segment: Segment) -> str:
        jobs = segment.jobs
        if jobs and self._by == "time":
            left_s = max(
                (job.deadline - self._now).total_seconds() if job.deadline else np.inf
                for job in jobs
            )
            return self._styles.get(_TIME_LABELS[bisect.bisect_left(_TIME_LIMITS_S, left_s)], "")
        if not jobs or segment.status == Status.SHARED:  # A shared GPU has no single holder.
            return ""
        return self._styles.get(jobs[0].account if self._by == "account" else jobs[0].user, "")

    def tile_styles(self, labels: Categorical[str]) -> Categorical[str]:
        """Returns the style of what is held of each node, given `largest_on_nodes`."""
        return labels.recode(lambda label: self._styles.get(label, Status.OTHERS.value))


def largest_on_nodes(
    by: str, snapshot: Snapshot, segments: Segments, now: datetime
) -> Categorical[str]:
    """Returns the label that covers the most of each node, which is blank if none does."""
    jobs, held = snapshot.jobs, segments.holder_segment
    if by == "time":
        spans = np.searchsorted(_TIME_LIMITS_S, segments.held_until_s(jobs)[held] - now.timestamp())
        labels = Categorical(spans.astype(np.int32), [*_TIME_LABELS])
    else:
        labels = (jobs.account if by == "account" else jobs.user).take(segments.holder_job)
    firsts, groups = group_by(segments.node[held], labels.codes)
    ascending = firsts[np.argsort(np.bincount(groups, segments.holder_amount), kind="stable")]
    codes = np.full(len(snapshot.nodes), len(labels.values), np.int32)
    codes[segments.node[held[ascending]]] = labels.codes[ascending]  # The last of a node's wins.
    return Categorical(codes, [*labels.values, ""]).take(np.arange(len(codes)))


def legend_amounts(by: str, jobs: Jobs, segments: Segments, now: datetime) -> dict[str, int]:
    """Returns how much each colour would cover, in the order of the legend."""
    if by in ("speed", "usage"):
        return {}
    if by == "time":
        held = distinct(segments.holder_segment)
        spans = np.searchsorted(_TIME_LIMITS_S, segments.held_until_s(jobs)[held] - now.timestamp())
        sums = np.bincount(spans, segments.amount[held]).tolist()
        return {_TIME_LABELS[span]: round(amount) for span, amount in enumerate(sums) if amount}
    names = jobs.account if by == "account" else jobs.user
    amounts = np.bincount(names.codes[segments.holder_job], segments.holder_amount)
    # Two more than there are hues, since the viewer and the blank name get none.
    largest = np.argsort(-amounts, kind="stable")[: HUES + 2].tolist()
    found = {names.values[code]: round(amounts[code]) for code in largest}
    return {name: amount for name, amount in found.items() if name and amount}


def _hues(names: Iterable[str]) -> dict[str, str]:
    """A holder keeps a colour as others come and go, unless two want the same one."""
    free, styles = list(range(HUES)), {}
    for name in sorted(names):
        wanted = zlib.crc32(name.encode()) % HUES
        free.remove(hue := wanted if wanted in free else free[0])
        styles[name] = f"hue-{hue + 1}"
    return styles
