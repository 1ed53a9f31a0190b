"""Leases are locks that work across machines, and free themselves when their holder dies."""

import contextlib
import logging
import threading
import uuid
from collections.abc import Iterator
from datetime import timedelta

from django.db import DatabaseError, IntegrityError, connection, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from queues.models import Lease

LIFETIME = timedelta(seconds=30)

logger = logging.getLogger(__name__)


class HeldLease:
    def __init__(self, name: str, holder: uuid.UUID) -> None:
        self.row: QuerySet[Lease] = Lease.objects.filter(name=name, holder=holder)

    def renew(self) -> bool:
        """Returns False if another holder has taken it. In a transaction, it lasts until commit."""
        if connection.vendor == "postgresql" and connection.in_atomic_block:
            # Should this machine vanish, its locks would stay until TCP gave up on it.
            with connection.cursor() as cursor:
                cursor.execute("SET LOCAL idle_in_transaction_session_timeout = '5min'")
        return self.row.update(expires_at=timezone.now() + LIFETIME) == 1


@contextlib.contextmanager
def hold(*names: str) -> Iterator[HeldLease | None]:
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


def _take(name: str) -> HeldLease | None:
    holder = uuid.uuid4()
    fields = {"holder": holder, "expires_at": timezone.now() + LIFETIME}
    try:
        _, created = Lease.objects.get_or_create(name=name, defaults=fields)
    except IntegrityError:  # another took it and gave it back, between our two queries
        return None
    if created:
        return HeldLease(name, holder)
    if not _expired().filter(name=name).exists():  # the usual case, which needs no write lock
        return None
    with transaction.atomic():
        # A holder that is still committing has the row locked, and is not waited for.
        if _expired().filter(name=name).select_for_update(skip_locked=True):
            Lease.objects.filter(name=name).update(**fields)
            return HeldLease(name, holder)
    return None


def _expired() -> QuerySet[Lease]:
    """A lease that ends too far ahead counts too: it was taken before the clock was set back."""
    now = timezone.now()
    return Lease.objects.filter(Q(expires_at__lt=now) | Q(expires_at__gt=now + 3 * LIFETIME))


def forget_abandoned() -> None:
    """Deletes the leases of dead workers, which nobody may ever ask for again."""
    if (old := Lease.objects.filter(expires_at__lt=timezone.now() - timedelta(hours=1))).exists():
        old.delete()


def _keep_alive(held: HeldLease, done: threading.Event) -> None:
    while not done.wait(LIFETIME.total_seconds() / 3):
        try:
            held.renew()
        except DatabaseError as error:
            logger.warning("A lease could not be renewed: %s", error)
        finally:
            connection.close()
