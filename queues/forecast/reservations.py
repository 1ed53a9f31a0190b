"""This module says which reservations keep a job off their nodes."""

from queues.forecast.candidates import Candidate
from queues.models import Reservation


def open_to(candidate: Candidate) -> frozenset[str]:
    """Names the reservations that do not keep the candidate off their nodes."""
    reservations = candidate.view.reservations
    return frozenset(name for name, one in reservations.items() if _lets_in(one, candidate))


def may_use(candidate: Candidate, reservation: Reservation) -> bool:
    """Says whether the user may use a reservation under the account that the job is charged to."""
    access = candidate.submitter.access
    return access.for_user(access.identity, candidate.associations).may_use(reservation)


def _lets_in(other: Reservation, candidate: Candidate) -> bool:
    own = candidate.reservation
    if own and (own == other or own.is_maintenance):
        return True
    if own and "OVERLAP" in own.flags and not other.is_maintenance:
        return True
    return "MAGNETIC" in other.flags and may_use(candidate, other)
