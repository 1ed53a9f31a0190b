"""These functions end a person's sessions and tokens, in a way that nothing brings them back."""

import secrets
from collections.abc import Iterable

from django.db import transaction
from django.http import HttpRequest

from launcher.models import ScriptSubmission, Sweep
from launcher.running import recurrence, sweeps
from portal.logins import lockouts
from portal.models import Token, User
from queues.access import audit
from queues.models import Action
from queues.units import counted

_DISABLED = "its owner's login was disabled."


def revoke(tokens: Iterable[Token], actor: User | str, request: HttpRequest | None = None) -> int:
    count = 0
    for token in tokens:
        if Token.objects.filter(pk=token.pk).delete()[0]:
            audit.note(actor, "revoke token", token.owner, token.name, request=request)
            count += 1
    return count


def revoked_text(count: int) -> str:
    return f"{counted(count, 'token')} {'is' if count == 1 else 'are'} revoked"


@transaction.atomic
def end_access(user: User, actor: User | str, request: HttpRequest | None = None) -> str:
    """Ends all their sessions and tokens, and returns a sentence that says so."""
    user.session_salt = secrets.token_hex(16)
    user.save(update_fields=["session_salt"])
    count = revoke(user.tokens.all(), actor, request)
    return f"All sessions of {user} have ended{f', and {revoked_text(count)}' if count else ''}."


@transaction.atomic
def after_password_reset(user: User, actor: User | str, request: HttpRequest | None = None) -> str:
    audit.note(actor, "set password", user, request=request)
    lockouts.lift(user, actor, request)
    return end_access(user, actor, request)


@transaction.atomic
def after_active_change(user: User, actor: User | str, request: HttpRequest | None = None) -> str:
    """Ends a person's access and holds back their unsent work. Jobs that Slurm has go on.

    It also runs when they are enabled, to catch whatever was being made just as they were disabled.
    """
    theirs = Sweep.objects.filter(owner=user)
    for sweep in theirs.exclude(every_days=None):
        recurrence.schedule(sweep, None)
        sweep.change(message=f"It stopped recurring when {_DISABLED}")
    for sweep in theirs.filter(finished_at=None):
        sweeps.pause(sweep, f"It was paused when {_DISABLED}")
    waiting = Action.objects.filter(owner=user, state=Action.State.WAITING)
    waiting.update(state=Action.State.EXPIRED, answer=f"It was dropped when {_DISABLED}")
    scripts = ScriptSubmission.objects.filter(owner=user, state=ScriptSubmission.State.WAITING)
    scripts.update(state=ScriptSubmission.State.EXPIRED, message=f"It was dropped when {_DISABLED}")
    return end_access(user, actor, request)
