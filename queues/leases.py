"""Locks that work across machines, and free themselves when their holder dies."""

import contextlib
import logging
import threading
import uuid
from collections.abc import Iterator
from datetime import timedelta

from django.db import DatabaseError, IntegrityError, connection
from django.db.models import QuerySet
from django.utils import timezone

from queues.models import Lease

LIFETIME = timedelta(seconds=30)

logger = logging.getLogger(__name__)


class Held:
    def __init__(self, name: str, holder: uuid.UUID) -> None:
        self.row: QuerySet[Lease] = Lease.objects.filter(name=name, holder=holder)

    def renew(self) -> bool:
        """False if it ran out and another took it. In a transaction, it holds to the commit."""
        return self.row.update(expires_at=timezone.now() + LIFETIME) == 1


@contextlib.contextmanager
def hold(*names: str) -> Iterator[Held | None]:
    """Holds the first of these leases that is free. Yields None at once if none is."""
    held = next(filter(None, map(_take, names)), None)
    if held is None:
        yield None
        return
    done = threading.Event()
    keeper = threading.Thread(target=_keep_alive, args=(held, done), daemon=True)
    keeper.start()
    try:
        yield held
    finally:
        done.set()
        held.row.delete()


def _take(name: str) -> Held | None:
    holder, now = uuid.uuid4(), timezone.now()
    terms = {"holder": holder, "expires_at": now + LIFETIME}
    try:
        _, created = Lease.objects.get_or_create(name=name, defaults=terms)
    except IntegrityError:  # another took it and gave it back, between our two queries
        return None
    if created or Lease.objects.filter(name=name, expires_at__lt=now).update(**terms):
        return Held(name, holder)
    return None


def _keep_alive(held: Held, done: threading.Event) -> None:
    while not done.wait(LIFETIME.total_seconds() / 3):
        try:
            held.renew()
        except DatabaseError as error:
            logger.warning("A lease could not be renewed: %s", error)
        finally:
            connection.close()
