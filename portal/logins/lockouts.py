"""This module lists and lifts the lockouts that django-axes imposes after wrong passwords."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime

from axes.models import AccessAttempt
from axes.utils import reset
from django.conf import settings
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import salted_hmac

from portal.models import User
from queues.access import audit


def lockout_name(request: HttpRequest | None, credentials: Mapping[str, str] | None) -> str:
    """Hashes the name that axes stores, since people type their password into the wrong box."""
    return salted_hmac("lockout", (credentials or {}).get("username", "")).hexdigest()


def current(*usernames: str) -> dict[str, dict[str, datetime]]:
    """Returns, for each of these who is locked out, when the lockout of each address ends."""
    names = {lockout_name(None, {"username": name}): name for name in usernames}
    since = timezone.now() - settings.AXES_COOLOFF_TIME
    attempts = AccessAttempt.objects.filter(username__in=names, attempt_time__gte=since)
    found, failures = defaultdict[str, dict[str, datetime]](dict), Counter[tuple[str, str]]()
    for attempt in attempts.order_by("-attempt_time"):
        name, address = names[attempt.username], attempt.ip_address or ""
        failures[name, address] += attempt.failures_since_start
        if failures[name, address] >= settings.AXES_FAILURE_LIMIT:
            found[name].setdefault(address, attempt.attempt_time + settings.AXES_COOLOFF_TIME)
    return dict(found)


def lift(user: User, actor: User | str, request: HttpRequest | None = None) -> None:
    if current(user.username):
        audit.note(actor, "lift lockout", user, request=request)
    reset(username=lockout_name(None, {"username": user.username}))
