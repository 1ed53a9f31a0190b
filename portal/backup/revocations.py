"""Revocations are also marked in the home, so that a restore does not undo them.

A marker is an empty file in `revoked/`, named by a digest of a token, a password's hash, a login or
a role. Signals write them, since a row can be changed from a page, a command or a cascade.
"""

import hashlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from django.apps.registry import Apps
from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.db import transaction
from django.db.models.signals import post_delete, pre_save
from django.dispatch import receiver
from django.utils import timezone

from portal.backup.archive import REVOKED
from portal.models import Token, User
from queues.models import Role


def _marker(*what: str) -> Path:
    home: Path = settings.HOME
    return home / REVOKED / hashlib.sha256("\n".join(what).encode()).hexdigest()


def _set(is_revoked: bool, *what: str) -> None:
    def write() -> None:
        if is_revoked:
            _marker(*what).parent.mkdir(mode=0o700, exist_ok=True)
            _marker(*what).touch(0o600)
        else:
            _marker(*what).unlink(missing_ok=True)

    transaction.on_commit(write, robust=True)  # a full disk must not stop the revocation itself


@receiver(post_delete, sender=Token)
def _token_deleted(instance: Token, **_: Any) -> None:
    _set(True, "token", instance.digest)


@receiver(post_delete, sender=User)
def _user_deleted(instance: User, **_: Any) -> None:
    _set(True, "login", instance.username)
    _set(True, "password", instance.password)


@receiver(pre_save, sender=User)
def _user_saved(instance: User, update_fields: Collection[str] | None, **_: Any) -> None:
    if settings.PERSONAL or update_fields == {"last_login"}:
        return
    before = User.objects.filter(pk=instance.pk).first()
    if before is None or before.is_active != instance.is_active:
        _set(not instance.is_active, "login", instance.username)
    if before and before.role != instance.role:
        for role in (Role.SUPPORT, Role.ADMIN):
            is_above = Role.values.index(role) > Role.values.index(instance.role)
            _set(is_above, "role", instance.username, role)
    # Django also hashes the same password anew when it gets stronger, and then leaves this unset.
    if before and instance._password is not None:  # type: ignore[attr-defined]
        _set(True, "password", before.password)


def revoke_again(apps: Apps) -> Iterator[str]:
    """Repeats the marked revocations on restored rows, and yields a sentence for each change.

    `apps` has the models of the backup's release.
    """
    users, tokens = (apps.get_model("portal", name)._default_manager for name in ("User", "Token"))
    sweeps = apps.get_model("launcher", "Sweep")._default_manager
    for user in users.order_by("username"):
        name, row = user.username, users.filter(pk=user.pk)
        if user.is_active and _marker("login", name).exists():
            row.update(is_active=False)
            tokens.filter(owner=user).delete()
            sweeps.filter(owner=user).update(every_days=None, next_at=None)
            yield f"{name} was disabled or deleted after the backup, and is disabled."
        if _marker("role", name, user.role).exists():
            row.update(role=Role.USER)
            yield f"{name} lost the role {user.role} after the backup, and has the role user."
        if not user.password.startswith("!") and _marker("password", user.password).exists():
            row.update(password=make_password(None))
            yield (
                f"The password of {name} was changed after the backup, so the old one does not "
                f"work. Set one with `nodeglass user {name} --password`."
            )
    for token in tokens.select_related("owner").order_by("pk"):
        if _marker("token", token.digest).exists():
            token.delete()
            yield f"The token {token.name!r} of {token.owner.username} stays revoked."
    yield from _list_valid_logins(users.filter(is_active=True), tokens)


def _list_valid_logins(users: Any, tokens: Any) -> Iterator[str]:
    """Lists the logins and tokens that still work after the restore.

    A home on a new machine has no record of revocations, so the admin has to check them.
    """
    working = tokens.filter(owner__in=users, expires_at__gt=timezone.now())
    names = [
        f"{token.name!r} of {token.owner.username}" for token in working.select_related("owner")
    ]
    if names:
        yield f"These tokens work: {', '.join(names)}."
    if not settings.PERSONAL:
        yield f"Logins that work: {users.count():,}."
    if (names or not settings.PERSONAL) and not _marker().parent.exists():
        yield (
            "This home has no note of anything revoked after the backup. If a token, login or "
            "password was, revoke it again."
        )
