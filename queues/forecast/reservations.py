"""This module says which reservations a job may run in and when, and which keep it off nodes."""

from collections.abc import Iterator

from queues.access.permissions import on_list
from queues.forecast.answer import UNKNOWN, Obstacle, ObstacleType, clock
from queues.forecast.candidates import Candidate
from queues.forecast.node_table import NodeInfo
from queues.forecast.node_timeline import Booking
from queues.models import Reservation


def alternatives(candidate: Candidate) -> list[Candidate]:
    """Lists the reservations to try.

    Slurm tries each one that the job names, or else the magnetic ones and then no reservation.
    """
    named, known = candidate.request.reservation, candidate.view.reservations
    if "," in named:
        return [candidate.changed(reservation=name) for name in named.split(",") if name]
    magnetic = (one for one in known.values() if "MAGNETIC" in one.flags and not named)
    drawn_in = (candidate.changed(reservation=o.name) for o in magnetic if may_use(candidate, o))
    return [*drawn_in, candidate]


def may_use(candidate: Candidate, reservation: Reservation) -> bool:
    """Says whether a reservation admits the job. One whose start floats admits none."""
    access, request = candidate.submitter.access, candidate.request
    return (
        "TIME_FLOAT" not in reservation.flags
        and access.for_user(access.identity, candidate.associations).may_use(reservation)
        and (not request.qos or on_list([request.qos], reservation.qos))
        and on_list([request.partition], reservation.allowed_partitions)
    )


def open_to(candidate: Candidate) -> frozenset[str]:
    """Names the reservations that do not keep the candidate off their nodes."""
    known = candidate.view.reservations
    return frozenset(name for name, one in known.items() if _lets_in(one, candidate))


def closed(candidate: Candidate, at: float) -> Obstacle | None:
    """Returns an obstacle if the job's own reservation is not in force at this time."""
    own, view = candidate.reservation, candidate.view
    if own is None or "FLEX" in own.flags or at == UNKNOWN:
        return None
    times = view.occurrences[own.name]
    if (opens := next((one.start for one in times if at < one.end), UNKNOWN)) <= at:
        return None
    if ended := [one.end for one in times if one.end <= at]:
        text = f"It cannot start before its reservation {own} ends at {clock(ended[-1])}."
        text += "" if opens == UNKNOWN else f" That opens again at {clock(opens)}."
    else:
        text = f"Its reservation {own} opens at {clock(opens)}."
    return Obstacle(ObstacleType.RESERVATION, text, opens, reservation=own.name)


def stopped_at(candidate: Candidate, start: float) -> float:
    """Returns when Slurm would end a job that has outlasted its reservation."""
    own, view = candidate.reservation, candidate.view
    overrun_s = view.cluster.scheduling.reservation_overrun_s
    if own is None or "FLEX" in own.flags or overrun_s is None:
        return UNKNOWN
    ends = (one.end for one in view.occurrences[own.name] if start < one.end)
    return next(ends, UNKNOWN) + overrun_s


def hidden_on(candidate: Candidate, node: NodeInfo) -> Iterator[tuple[Booking, Obstacle]]:
    """Yields the times at which a reservation that the viewer cannot see is to take a node."""
    text = "A reservation or maintenance that you cannot see is in its way. A shorter job may fit."
    for one, bookings in candidate.view.hidden_reservations:
        if node.name in one.node_names and not _lets_in(one, candidate):
            obstacle = Obstacle(ObstacleType.RESERVATION, text, is_doubtful=True)
            yield from ((Booking(booking.start, booking.end), obstacle) for booking in bookings)


def _lets_in(other: Reservation, candidate: Candidate) -> bool:
    own = candidate.reservation
    if own and (own == other or own.is_maintenance):
        return True
    if own and "OVERLAP" in own.flags and not other.is_maintenance:
        return True
    # One that floats stays as far ahead as it is, so a job that ends before it always will.
    ahead_s = other.starts_at.timestamp() - candidate.view.now
    return "TIME_FLOAT" in other.flags and candidate.duration_s <= ahead_s
