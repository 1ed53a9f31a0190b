"""This module creates, changes or deletes a reservation, if it is still as the admin saw it."""

from datetime import UTC

from queues.jobs import job_settings, node_actions
from queues.models import Action, Reservation
from queues.scheduler.actions import ActionType
from queues.scheduler.backend import Backend, BackendError, Denied, NotConnected, Unreachable
from queues.scheduler.records import ReservationRecord

_BUSY = "Requested nodes are busy"


def outline(reservation: Reservation | ReservationRecord) -> str:
    """Describes the reservation's nodes and times, so that an action can check they are unchanged.

    Pages show the times in the viewer's zone.
    """
    if "TIME_FLOAT" in reservation.flags:
        return f"{reservation.nodelist or 'no node'} at a floating time"
    start, end = (at.astimezone(UTC) for at in (reservation.starts_at, reservation.ends_at))
    return f"{reservation.nodelist or 'no node'} from {start:%F %T} UTC to {end:%F %T} UTC"


def perform(backend: Backend, action: Action) -> tuple[Action.State, str]:
    try:
        return _perform(backend, action)
    finally:  # Whatever came of it, the pages should soon show what Slurm has.
        action.cluster.sources.filter(name="reservations").update(tried_at=None)


def _perform(backend: Backend, action: Action) -> tuple[Action.State, str]:
    verb = ActionType(action.verb)
    try:
        before, unknown = _read(action), _unknown_users(action)
    except Unreachable as error:
        raise NotConnected(str(error)) from error
    if unknown:
        return Action.State.SKIPPED, f"Nothing was sent. {action.cluster} has no user {unknown}."
    if why := _why_skipped(before, action):
        return Action.State.SKIPPED, f"Nothing was sent. {why}"
    try:
        backend.act(verb, action.target, action.reason)
    except Denied:
        return Action.State.REFUSED, node_actions.not_allowed(action, "do this", "Operator")
    except Unreachable:
        raise
    except BackendError as error:
        hint = "\nA job may have started there meanwhile. Go back to see the plan again."
        return Action.State.REFUSED, str(error) + hint * (_BUSY in str(error))
    try:
        after = _read(action)
    except BackendError as error:
        raise Unreachable(f"It was sent, but then this failed: {error}") from error
    if (after is None) != (verb == ActionType.UNRESERVE):
        return Action.State.UNCONFIRMED, "Slurm accepted it, but does not show it."
    return Action.State.DONE, f"It holds {outline(after)}." if after else "It is deleted."


def _read(action: Action) -> ReservationRecord | None:
    """Reads the reservation as the collector's user, since sudo lets the admin only change it."""
    listed = action.cluster.settings.backend.reservations().records
    return next((one for one in listed if one.name == action.target), None)


def _unknown_users(action: Action) -> str:
    """Names the reservation's users who do not exist.

    Slurm refuses an unknown user in the same words as it refuses someone who is not an operator.
    """
    names = set(job_settings.split(action.reason).get("Users", "root").split(",")) - {"root"}
    known = action.cluster.settings.backend.unix_users(sorted(names)) if names else ()
    return ", ".join(sorted(names - {user.name for user in known}))


def _why_skipped(found: ReservationRecord | None, action: Action) -> str:
    if action.verb == ActionType.RESERVE:
        return f"A reservation of this name already holds {outline(found)}." if found else ""
    if found is None:
        return "The reservation no longer exists."
    if outline(found) != action.shown.get("outline"):
        return f"It changed after you were asked, and now holds {outline(found)}."
    return ""
