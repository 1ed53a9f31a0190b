"""Nodeglass holds an ssh key for each user, encrypted so that the database alone reveals none."""

import base64
import hashlib

from cryptography.fernet import Fernet, InvalidToken
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)
from django.conf import settings

from queues.models import Person, UnixUser
from queues.scheduler.backend import Backend, BackendError


def _cipher() -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(settings.SEALING_KEY.encode()).digest()))


def make(unix: UnixUser) -> None:
    """Generates a key pair for the user, which replaces any that they had."""
    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
    public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
    unix.public_key = f"restrict {public} nodeglass"  # no terminal, and no forwarding
    unix.sealed_key = _cipher().encrypt(private).decode()
    unix.save(update_fields=["public_key", "sealed_key"])


def private_key(unix: UnixUser) -> str:
    try:
        return _cipher().decrypt(unix.sealed_key).decode()
    except InvalidToken as error:
        raise BackendError(
            "Your key cannot be opened. Make a new one on your profile page."
        ) from error


def allow_retry(person: Person) -> None:
    """Lets workers try a refused login again, since the person may just have installed the key."""
    if any(cluster.needs_user_keys for cluster in settings.CLUSTERS.values()):
        with_keys = UnixUser.objects.filter(person_id=person.pk).exclude(sealed_key="")
        with_keys.filter(may_retry_login=False).update(may_retry_login=True)


def backend_with(unix: UnixUser) -> Backend:
    """Returns a backend that logs in with the user's key.

    Workers pause after a refused login. A new request from the user ends that pause.
    """
    backend = unix.cluster.settings.backend.as_user(unix.name, private_key(unix))
    allowed = UnixUser.objects.filter(pk=unix.pk, may_retry_login=True)
    if unix.may_retry_login and allowed.update(may_retry_login=False):
        backend.connect(interactive=True)
    return backend
