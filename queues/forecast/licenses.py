"""This module checks the licences that a job asks for against those that exist and are free."""

import math
from collections.abc import Iterator
from dataclasses import replace

from queues.forecast import usage
from queues.forecast.answer import UNKNOWN, Obstacle, ObstacleType, clock, fatal, name_jobs, refusal
from queues.forecast.candidates import Candidate
from queues.forecast.cluster_view import ClusterView
from queues.forecast.node_timeline import Booking
from queues.forecast.usage import Usage
from queues.scheduler import sbatch_options
from queues.scheduler.records import LicenseRecord
from queues.units import counted


def lacking(candidate: Candidate) -> Iterator[Obstacle]:
    """sbatch refuses a job for any licence that it could never have, even among alternatives."""
    if not candidate.request.licenses:
        return
    cluster, text = candidate.view.cluster, candidate.request.licenses
    if "|" in text and (cluster.version < "25.05" or "," in text):
        how = "together with a comma" if cluster.version >= "25.05" else "before Slurm 25.05"
        yield refusal(ObstacleType.LICENSE, f"Licences cannot be joined by | {how}.")
    were_read = any(one.name == "licenses" and one.read_at for one in cluster.source_statuses)
    for name, count in sbatch_options.licenses(text.replace("|", ",")).items():
        pool = _pool(candidate.view, name)
        needs = f"It needs {counted(count, f'{name} licence')}, and {cluster} has"
        if pool is None and were_read and not candidate.job:
            yield refusal(ObstacleType.LICENSE, f"{needs} none.")
        elif pool and count > pool.total:
            found = fatal(ObstacleType.LICENSE, f"{needs} {pool.total or 'none'}.")
            if cluster.scheduling.admission.checks_license_counts and not candidate.job:
                yield replace(found, is_refusal=True)
            elif "|" not in text:
                yield found


def in_use(candidate: Candidate) -> list[Obstacle]:
    """Returns the obstacles for licences that are in use.

    If the job names alternatives, the one that is free first is used.
    """
    each = (
        [one for name, count in choice.items() for one in _in_use(candidate, name, count)]
        for choice in _choices(candidate)
    )
    return min(each, key=lambda found: max((one.until for one in found), default=0))


def headroom(candidate: Candidate) -> float:
    def times(name: str, count: int) -> float:
        if (pool := _pool(candidate.view, name)) is None:
            return math.inf
        held, elsewhere = _taken(candidate, pool)
        elsewhere += sum(amount for _, amount in _reserved(candidate, pool, candidate.view.now))
        return max(0, (pool.total - elsewhere - held.total) // count)

    choices = (map(times, choice, choice.values()) for choice in _choices(candidate))
    return sum(min(choice, default=math.inf) for choice in choices)


def _choices(candidate: Candidate) -> list[dict[str, int]]:
    return list(map(sbatch_options.licenses, candidate.request.licenses.split("|")))


def _pool(view: ClusterView, name: str) -> LicenseRecord | None:
    pools = view.cluster.licenses
    found = [one for one in pools if one.name == name]
    if not found and view.cluster.scheduling.admission.finds_remote_licenses:
        found = [one for one in pools if one.name.partition("@")[0] == name]
    return found[0] if len(found) == 1 else None


def _taken(candidate: Candidate, pool: LicenseRecord) -> tuple[Usage, int]:
    """Returns the licences held by visible jobs, and the count held by hidden jobs or elsewhere."""
    view, jobs = candidate.view, candidate.view.snapshot.jobs

    def count() -> Usage:
        rows = usage.oldest_first(jobs, jobs.is_holding & ~jobs.licenses.isin([""]))
        asked = jobs.licenses.take(rows)
        amounts = asked.map(lambda text: sbatch_options.licenses(text).get(pool.name, 0), float)
        return Usage(jobs, rows, amounts, view.now)

    held = view.cached(pool, count)
    return held, max(0, pool.total - pool.free - round(held.total))


def _reserved(candidate: Candidate, pool: LicenseRecord, at: float) -> list[tuple[Booking, int]]:
    """Returns the times at which others' reservations hold some, during a run that starts then."""
    view = candidate.view
    return [
        (booking, count)
        for name, one in view.reservations.items()
        if name != candidate.request.reservation
        if (count := sbatch_options.licenses(one.licenses).get(pool.name))
        for booking in [b for b in view.occurrences[name] if b.overlaps(at, candidate.duration_s)][
            :1
        ]
    ]


def _in_use(candidate: Candidate, name: str, count: int) -> Iterator[Obstacle]:
    view, kind = candidate.view, ObstacleType.LICENSE
    if (pool := _pool(view, name)) is None:
        yield Obstacle(kind, f"How many {name} licences are free is not known.", is_doubtful=True)
        return
    held, elsewhere = _taken(candidate, pool)
    most, needs = pool.total - elsewhere - count, f"It needs {counted(count, f'{name} licence')}"
    at, tries = view.now, 3  # reservations that repeat may never leave a gap
    if held.total > most:
        at, last, first = usage.holders(view, held, most)
        free = max(0, most + count - round(held.total))
        text = f"{needs}, and {free} of {pool.total} {'is' if free == 1 else 'are'} free"
        if first:
            verb = "holds" if len(first) == 1 else "hold"
            text += f": {name_jobs(first, len(held.rows) - len(first))} {verb} {round(held.total)}"
        text += f".{usage.when_there_is_room(last, at)}"
        yield Obstacle(kind, text, at, jobs=(*first, *last), holders=held.rows)
    while at != UNKNOWN and (reserved := _reserved(candidate, pool, at)):
        left = most - sum(amount for _, amount in reserved)
        freed = at if held.total <= left else held.falls_to(left)[0]
        if freed <= at:
            return
        booking, amount = min(reserved, key=lambda pair: pair[0].end)
        at = min(freed, booking.end) if (tries := tries - 1) else UNKNOWN
        text = f"{needs}, and reservation {booking.reservation} keeps {amount} of {pool.total}"
        text += f" from {clock(booking.start)}" if booking.start > view.now else ""
        text += "." if booking.end == UNKNOWN else f" until {clock(booking.end)}."
        yield Obstacle(kind, text, at, reservation=str(booking.reservation))
