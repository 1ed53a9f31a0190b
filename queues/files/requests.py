"""This module stores a person's questions about files, and has workers answer them.

An answer was read with its owner's rights, so nobody else is ever shown it. It is kept for minutes.
"""

import contextlib
import functools
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from pkgutil import resolve_name
from typing import Any, Generic, get_type_hints

from django.db.models import QuerySet
from django.utils import timezone
from msgspec import msgpack

from queues.access import acting
from queues.access.identities import identity
from queues.clusters import worker_slots
from queues.db.digests import digest
from queues.files.questions import Answer, Question
from queues.models import Cluster, FileRequest, Person
from queues.scheduler.backend import BackendError

KEPT = timedelta(minutes=10)
_GIVE_UP_AFTER = timedelta(minutes=3)
_MOST_KEPT = 100  # for one person
_STAYS_S = 0.3

State = FileRequest.State


@dataclass(frozen=True)
class Reply(Generic[Answer]):
    """While a question is asked again, its reply still holds the earlier answer or error."""

    row: FileRequest
    question: Question[Answer]

    @functools.cached_property
    def value(self) -> Answer | None:
        packed = self.row.answer
        return _decoder(type(self.question)).decode(packed) if packed else None

    @property
    def error(self) -> str:
        return self.row.error

    @property
    def is_pending(self) -> bool:
        return self.row.state != State.ANSWERED

    def has_arrived(self) -> bool:
        """Asks the database, without reading the answer."""
        return FileRequest.objects.filter(pk=self.row.pk, state=State.ANSWERED).exists()

    def reloaded(self) -> "Reply[Answer]":
        """Reads the answer only once it is there, since it may be large."""
        row = FileRequest.objects.filter(pk=self.row.pk, state=State.ANSWERED).first()
        return Reply(row, self.question) if row else self


@functools.cache
def _decoder(kind: type[Question[Any]]) -> msgpack.Decoder[Any]:
    return msgpack.Decoder(get_type_hints(kind.answer)["return"])


def ask(
    person: Person, cluster: Cluster, question: Question[Answer], fresh_for: timedelta | None
) -> tuple[Reply[Answer], bool]:
    """Returns the reply and whether a worker is needed. None means that it is asked only once."""
    now, theirs = timezone.now(), FileRequest.objects.filter(owner_id=person.pk)
    user, kind, packed = _identifying(person, cluster, question)
    row, is_new = FileRequest.objects.get_or_create(
        owner_id=person.pk,
        cluster=cluster,
        digest=digest((user, kind, packed)),
        defaults={"unix_user": user, "kind": kind, "question": packed, "asked_at": now},
    )
    if is_new and (old := theirs.order_by("-asked_at").values("pk")[_MOST_KEPT:]).exists():
        theirs.filter(pk__in=old).delete()
    age = now - (row.answered_at or now)
    is_stale = fresh_for is not None and not timedelta() <= age < fresh_for
    if row.state == State.ANSWERED and is_stale:
        answered = theirs.filter(pk=row.pk, state=State.ANSWERED)
        is_new = bool(answered.update(state=State.WAITING, asked_at=now))
        row.state = State.WAITING
    return Reply(row, question), is_new


def earlier(person: Person, cluster: Cluster, question: Question[Answer]) -> Reply[Answer] | None:
    """Returns the reply if the question was asked lately, and never asks it."""
    theirs = FileRequest.objects.filter(owner_id=person.pk, cluster=cluster)
    row = theirs.filter(digest=digest(_identifying(person, cluster, question))).first()
    return Reply(row, question) if row else None


def _identifying(
    person: Person, cluster: Cluster, question: Question[Any]
) -> tuple[str, str, bytes]:
    kind = f"{type(question).__module__}:{type(question).__name__}"
    return identity(person, cluster).user, kind, msgpack.encode(question)


def forget_earlier(reply: Reply[Any]) -> None:
    """Has the owner's other questions asked again, after a change that may outdate the answers."""
    row = reply.row
    theirs = FileRequest.objects.filter(owner_id=row.owner_id, cluster_id=row.cluster_id)
    theirs.filter(state=State.ANSWERED).update(answered_at=timezone.now() - KEPT)


def waiting() -> QuerySet[FileRequest]:
    return FileRequest.objects.filter(state=State.WAITING)


@contextlib.contextmanager
def turn(person_id: int, cluster: Cluster, *, is_urgent: bool = True) -> Iterator[bool]:
    """Yields whether a worker may read this person's files now."""
    with (
        worker_slots.for_person(cluster, person_id, is_urgent=is_urgent) as own,
        worker_slots.to_read(cluster) if own else contextlib.nullcontext() as slot,
    ):
        yield bool(slot)


def answer_all(person_id: int, cluster: Cluster) -> None:
    """Answers the person's waiting questions. If workers are busy, the next tick tries again."""
    theirs = waiting().filter(owner_id=person_id, cluster=cluster).order_by("asked_at")
    while theirs.exists():  # one may have come just as the turn ended
        with turn(person_id, cluster) as has_turn:
            if not has_turn:
                return
            stays_until = 0.0
            while (row := theirs.defer("answer").first()) or time.monotonic() < stays_until:
                if row is None:
                    time.sleep(_STAYS_S / 10)
                elif theirs.filter(pk=row.pk).update(state=State.SENT) and _answer(row, cluster):
                    stays_until = time.monotonic() + _STAYS_S


def _answer(row: FileRequest, cluster: Cluster) -> bool:
    """Returns whether another question is about to follow."""
    fields = {"answer": b"", "error": "Nodeglass failed at this. Its log says why."}
    try:
        question: Question[Any] = msgpack.decode(row.question, type=resolve_name(row.kind))
        answer = question.answer(acting.backend_for(row.owner, cluster, row.unix_user))
        fields = {"answer": msgpack.encode(answer), "error": ""}
    except BackendError as error:
        fields["error"] = str(error).replace("\0", "")
    finally:
        done = FileRequest.objects.filter(pk=row.pk)
        done.update(state=State.ANSWERED, answered_at=timezone.now(), **fields)
    return question.is_followed_at_once


def expire() -> None:
    now = timezone.now()
    if (old := FileRequest.objects.filter(asked_at__lt=now - _GIVE_UP_AFTER)).exists():
        lost = old.exclude(state=State.ANSWERED)
        error = "No worker brought an answer."
        lost.update(state=State.ANSWERED, answered_at=now, answer=b"", error=error)
        old.filter(asked_at__lt=now - KEPT).delete()
