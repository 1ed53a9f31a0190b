"""This module makes a user with a role from what a provider says, and logs them in."""

import contextlib
import re
from collections.abc import Iterable
from datetime import timedelta

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.hashers import make_password
from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone

from portal.config.site import Login
from portal.logins import unix_users
from portal.models import User
from queues import tasks
from queues.access import audit
from queues.enqueue import enqueue
from queues.models import Role

BACKEND = "portal.logins.passwords.PasswordBackend"
DISABLED = "This login has been disabled. Ask an admin."
SESSION_LASTS = timedelta(hours=12)  # After that, the provider has to confirm who they are again.


class Refused(Exception):
    """Its message is for the person who tried to log in."""

    def __init__(self, message: str, who: str = "") -> None:
        super().__init__(message)
        self.who = who  # their login, for the audit log, if it is known


def username(login: str, name: str) -> str:
    """Returns LOGIN:NAME. Only ASCII is allowed, since other letters can pass for ASCII ones."""
    if not re.fullmatch(r"[!-~]{1,254}", name := name.strip()):
        raise Refused("A login name is up to 254 ASCII characters, without spaces.")
    return f"{login}:{name.lower()}"


def typed_username(login: str, name: str) -> str:
    """Accepts a name alone, or with its login in front as pages show it."""
    return username(login, re.sub(rf"(?i)^(\s*{re.escape(login)}\s*:)+", "", name))


def new_username(login: Login, name: str) -> str:
    wanted = typed_username(login.name, name)
    if login.type == "local" and wanted.count(":") > 1:
        raise Refused("The name of a local account cannot hold a colon.")
    return wanted


def find(typed: str) -> User | None:
    """Returns the person whose whole login, like local:alice, an admin has typed."""
    names = [typed.strip().lower()]
    with contextlib.suppress(Refused):
        names.append(typed_username(names[0].partition(":")[0].strip(), typed))
    found = User.objects.in_bulk(names, field_name="username")
    return next((found[name] for name in names if name in found), None)


@transaction.atomic
def admit(login: Login, name: str, subject: str = "", groups: Iterable[str] = ()) -> User:
    """Finds or makes the user. They keep the name that they came with, and nobody else gets it."""
    wanted = username(login.name, name)
    theirs = User.objects.filter(username__startswith=f"{login.name}:", subject=subject)
    user = theirs.first() if subject else None
    if user is None:
        defaults = {"subject": subject, "password": make_password(None)}
        user, _ = User.objects.get_or_create(username=wanted, defaults=defaults)
        user.subject = user.subject or subject
    if user.subject != subject or user.username != wanted:
        raise Refused(
            f"{login.label} now gives the name {name} to another person than before, or you a "
            "new name. An admin can allow that, by clearing the old login's provider id.",
            wanted,
        )
    if not user.is_active:
        raise Refused(DISABLED, user.username)
    if login.decides_roles and (role := _role(login, groups)) != user.role:
        audit.note(login.name, "set role", user, f"{user.role} to {role}, by groups")
        user.role = role
    user.save(update_fields=["subject", "role"])
    return user


def _role(login: Login, groups: Iterable[str]) -> Role:
    def plain(names: Iterable[str]) -> set[str]:
        # Only a directory's names are the same in any letter case and spacing.
        return {re.sub(r",\s+", ",", n.lower()) if login.type == "ldap" else n for n in names}

    theirs = plain(groups)
    if theirs & plain(login.admin_groups):
        return Role.ADMIN
    return Role.SUPPORT if theirs & plain(login.support_groups) else Role.USER


def log_in(request: HttpRequest, user: User) -> None:
    auth.login(request, user, BACKEND)
    if not settings.PERSONAL:  # A duration would start afresh with every write to the session.
        request.session.set_expiry(timezone.now() + SESSION_LASTS)
    user.unix_users.filter(uid=None).update(checked_at=None)
    audit.note(user, "log in", request=request)
    for cluster in unix_users.link(user):
        enqueue(tasks.collect, cluster.name, near=cluster.name)
