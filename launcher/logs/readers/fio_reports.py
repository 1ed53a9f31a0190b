"""This module tells fio's final reports from the interim ones that --status-interval adds.

Nothing marks a report as either, or says which node it is from, so the figures have to tell.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

ETA_UNKNOWN = 2**31 - 1  # what fio says in its first two seconds, even at its end


@dataclass(frozen=True, slots=True, kw_only=True)
class Progress:
    """This says how far one process had come. A value that its fio does not print is 0."""

    workload: Hashable = None
    written_ms: int = 0
    elapsed_s: int = 0  # rounded up
    eta_s: int = 0
    job_start_ms: int = 0
    runtime_ms: int = 0
    # These cover the time since the jobs began, with one value for each job and direction.
    moved: tuple[float, ...] = ()
    min_latencies: tuple[float, ...] = ()
    max_latencies: tuple[float, ...] = ()

    @property
    def has_time_left(self) -> bool:
        return 0 < self.eta_s < ETA_UNKNOWN

    @property
    def began_ms(self) -> int:
        return self.written_ms - max(self.runtime_ms, 1000 * (self.elapsed_s - 1))

    def can_follow(self, earlier: "Progress") -> bool:
        pairs = (
            *zip(earlier.moved, self.moved, strict=False),
            *zip(earlier.max_latencies, self.max_latencies, strict=False),
            *zip(self.min_latencies, earlier.min_latencies, strict=False),
        )
        return all(low <= high or not high for low, high in pairs)


def final(reports: list[Progress]) -> tuple[list[int], int]:
    """Returns the indices of the final reports, and how many processes lack one."""
    replaced = _replaced(reports, is_periodic=False)
    if not replaced and not any(one.has_time_left for one in reports):
        return list(range(len(reports))), 0
    replaced = _replaced(reports, is_periodic=True)
    went_on = {one.workload for one in reports if one.eta_s < ETA_UNKNOWN}
    places = [
        at
        for at, one in enumerate(reports)
        if at not in replaced
        and not one.has_time_left
        and (one.eta_s < ETA_UNKNOWN or one.workload not in went_on)
    ]
    finished = Counter(reports[at].workload for at in places)
    kept = set(places)
    begun = _processes([one for at, one in enumerate(reports) if at not in kept])
    return places, (begun - finished).total()


def _processes(interim: list[Progress]) -> Counter[Hashable]:
    """Returns the least number of processes of each workload, from reports made at one moment."""
    moments: dict[tuple[Hashable, int, int], set[int]] = defaultdict(set)
    for one in interim:
        moment = (one.workload, one.elapsed_s, one.written_ms // 1000)
        moments[moment].add(one.job_start_ms or one.written_ms)
    found: Counter[Hashable] = Counter()
    for (workload, _, _), some in moments.items():
        found[workload] = max(found[workload], len(some))
    return found


def _replaced(reports: list[Progress], *, is_periodic: bool) -> set[int]:
    """Returns the indices of the reports that a later report from the same process replaces."""
    later: dict[Hashable, Progress] = {}
    found = set()
    for at, one in sorted(enumerate(reports), key=lambda pair: -pair[1].written_ms):
        for mark in _process_keys(one, is_periodic):
            other = later.get(key := (one.workload, one.job_start_ms, mark))
            was_running = other and other.began_ms < one.written_ms < other.written_ms
            if other and was_running and other.can_follow(one):
                found.add(at)
            later[key] = one
    return found


def _process_keys(one: Progress, is_periodic: bool) -> Iterator[Hashable]:
    """Yields values that link one process's reports, since two nodes seldom share them."""
    if any(one.max_latencies):
        yield "max", one.max_latencies
    if any(one.min_latencies) and (is_periodic or one.job_start_ms):
        yield "min", one.min_latencies
    if is_periodic and one.job_start_ms:
        yield "start"


def together(reports: list[Progress]) -> list[list[int]]:
    """Groups the final reports into runs, each of which began after the one before had ended."""
    runs: list[list[int]] = []
    end_ms = 0
    for at, one in sorted(enumerate(reports), key=lambda pair: pair[1].began_ms):
        if not runs or 0 < end_ms < one.began_ms:
            runs.append([])
        runs[-1].append(at)
        end_ms = max(end_ms, one.written_ms)
    return [sorted(run) for run in runs]
