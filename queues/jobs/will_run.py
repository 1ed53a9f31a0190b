"""This module asks Slurm itself about a script, with `sbatch --test-only` as the person's own user.

Only Slurm knows what a site's submit plugins make of a job. Each test takes the controller's job
lock and uses up a job id, so it runs only when a person asks, and is rate-limited.
"""

import hashlib
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import msgspec
from django.contrib.auth import get_user_model
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from queues.access import acting
from queues.access.identities import identity
from queues.clusters import worker_slots
from queues.db.sync import fields_of
from queues.models import Cluster, Person, WillRunTest
from queues.scheduler.backend import BackendError

PER_PERSON, PER_CLUSTER = 6, 60  # in a minute
_MINUTE = timedelta(minutes=1)
_REUSED_FOR = timedelta(seconds=15)
_GIVE_UP_AFTER = timedelta(minutes=3)
_KEPT = timedelta(minutes=10)


class TooOften(Exception):
    """The person, or all who use the cluster, have had this minute's tests."""


@dataclass(frozen=True)
class Question:
    cluster: Cluster
    script: str
    flags: Sequence[str]  # each is one whole option, like --time=10

    @classmethod
    def of_header(cls, cluster: Cluster, directives: str, flags: str) -> "Question":
        """Fit reads only a script's directives, so Slurm is given no commands either."""
        return cls(cluster, f"#!/bin/bash\n{directives}\n", shlex.split(flags))

    @property
    def digest(self) -> str:
        parts = self.cluster.pk, self.script, self.flags
        return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()


def why_denied(person: Person, cluster: Cluster) -> str:
    if cluster.settings.simulated:
        return "The demo has no Slurm to ask."
    return acting.why_denied(person, cluster)


def latest(person: Person) -> dict[str, WillRunTest]:
    """Returns the person's latest test of each question, by its digest."""
    own = WillRunTest.objects.filter(owner_id=person.pk).defer("script").order_by("pk")
    return {test.digest: test for test in own}


@transaction.atomic
def ask(person: Person, question: Question) -> tuple[WillRunTest, bool]:
    """Returns the test and whether it is new. A question that was just asked is not asked again."""
    get_user_model().objects.select_for_update(no_key=True).get(pk=person.pk)
    now, cluster = timezone.now(), question.cluster
    last = latest(person).get(question.digest)
    if last and (not last.answered_at or now - last.answered_at < _REUSED_FOR):
        return last, False
    recent = WillRunTest.objects.filter(asked_at__gt=now - _MINUTE)
    if recent.filter(owner_id=person.pk).count() >= PER_PERSON:
        raise TooOften(f"You can ask Slurm {PER_PERSON} times a minute. Try again shortly.")
    if recent.filter(cluster=cluster).count() >= PER_CLUSTER:
        raise TooOften(f"Many people are asking {cluster} at the moment. Try again shortly.")
    test = WillRunTest.objects.create(
        owner_id=person.pk,
        cluster=cluster,
        unix_user=identity(person, cluster).user,
        digest=question.digest,
        script=question.script,
        flags=tuple(question.flags),
        asked_at=now,
    )
    return test, True


def unsent() -> QuerySet[WillRunTest]:
    return WillRunTest.objects.filter(is_sent=False, answered_at=None)


def send(test: WillRunTest) -> None:
    """Runs a test once. If the cluster's workers are busy, it is left for the next tick."""
    cluster = test.cluster
    with worker_slots.to_read(cluster) as slot:
        # The script may hold secrets, so it is kept no longer than it is needed.
        if not slot or not unsent().filter(pk=test.pk).update(is_sent=True, script=""):
            return
        try:
            backend = acting.backend_for(test.owner, cluster, test.unix_user)
            result = fields_of(backend.will_run(test.script, test.flags, cluster.utc_offset_s))
        except BackendError as error:
            result = {"message": str(error)}
        WillRunTest.objects.filter(pk=test.pk).update(answered_at=timezone.now(), **result)


def expire() -> None:
    now = timezone.now()
    if (old := WillRunTest.objects.filter(asked_at__lt=now - _GIVE_UP_AFTER)).exists():
        lost = old.filter(answered_at=None)
        lost.update(answered_at=now, script="", message="No worker brought an answer.")
        old.filter(asked_at__lt=now - _KEPT).delete()
