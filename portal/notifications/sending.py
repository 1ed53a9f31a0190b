"""This module sends notices. Each is claimed first, and tried again only if it certainly failed."""

import logging
import time
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from portal.models import Notice, Topic
from portal.notifications import channels
from queues.db import bulk
from queues.units import counted

GIVE_UP_AFTER = timedelta(days=1)
LEAST_PAUSE, LONGEST_PAUSE = timedelta(minutes=1), timedelta(hours=1)
MAX_LINES, MAX_NOTICES = 30, 20_000
BUDGET_S = 20

# A subject line counts each topic's events with this noun and this verb.
_WORDS = {
    Topic.JOB_STARTED: ("job", "started"),
    Topic.JOB_FAILED: ("job", "failed"),
    Topic.JOB_STUCK: ("job", "cannot start"),
    Topic.JOB_IDLE: ("job", "with idle GPUs"),
    Topic.ANY_JOB_IDLE: ("job", "with idle GPUs"),
    Topic.SWEEP_ENDED: ("sweep", "ended"),
    Topic.SWEEP_REGRESSED: ("sweep", "regressed"),
    Topic.BUDGET: ("budget", "running out"),
    Topic.NODE_DOWN: ("node", "down"),
    Topic.STALE: ("cluster", "not being read"),
}

logger = logging.getLogger(__name__)


def send_due_notices() -> None:
    """Sends all that waits for one person at one destination as one message."""
    due = Notice.objects.filter(state=Notice.State.WAITING, due_at__lte=timezone.now())
    deadline = time.monotonic() + BUDGET_S
    while time.monotonic() < deadline and (first := due.order_by("due_at", "pk").first()):
        together = due.filter(owner=first.owner, destination=first.destination).exclude(topic="")
        # The morning's list is a message of its own.
        is_today = Q(topic=Topic.TODAY)
        together = together.filter(is_today if first.topic == Topic.TODAY else ~is_today)
        with transaction.atomic():
            chosen = together if first.topic else due.filter(pk=first.pk)
            notices = list(chosen.select_for_update(skip_locked=True)[:MAX_NOTICES])
            _mark(notices, state=Notice.State.UNCONFIRMED)
        if notices:
            _send(notices)


def _mark(notices: Sequence[Notice], **fields: object) -> None:
    for rows in bulk.in_batches(Notice.objects.all(), [one.pk for one in notices]):
        rows.update(**fields)


def _one_line(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def _subject(notices: Sequence[Notice]) -> str:
    if len(notices) == 1 or notices[0].topic == Topic.TODAY:
        return _one_line(notices[0].text)[:150]
    counts = Counter(_WORDS[Topic(one.topic)] for one in notices)
    return ", ".join(f"{counted(count, noun)} {verb}" for (noun, verb), count in counts.items())


def _send(notices: Sequence[Notice]) -> None:
    first, now = notices[0], timezone.now()
    lines = [(_one_line(f"{one.text}{one.detail}"), one.link) for one in notices[:MAX_LINES]]
    lines += [(f"And {len(notices) - MAX_LINES:,} more.", "")] if notices[MAX_LINES:] else []
    is_own = any(not one.topic or not Topic(one.topic).is_for_staff for one in notices)
    whose = first.owner.name if is_own and not settings.PERSONAL else ""
    try:
        if not first.owner.is_active:
            raise channels.NotSent("The login has been disabled.", is_temporary=False)
        channels.send(first.destination, whose, _subject(notices), lines)
    except channels.NotSent as error:
        logger.warning("A notification was not sent: %s", error)
        pause = min(max(now - first.created_at, LEAST_PAUSE), LONGEST_PAUSE)
        young = [one for one in notices if now - one.created_at < GIVE_UP_AFTER]
        with transaction.atomic():
            _mark(notices, state=Notice.State.FAILED, error=_one_line(str(error)))
            if error.is_temporary:
                _mark(young, state=Notice.State.WAITING, due_at=now + pause)
    except channels.MayHaveArrived as error:
        logger.warning("A notification may not have arrived: %s", error)
        _mark(notices, error=_one_line(str(error)))
    else:
        _mark(notices, state=Notice.State.SENT, error="")
    for rows in bulk.in_batches(Notice.objects.all(), [one.pk for one in notices if one.detail]):
        rows.exclude(state=Notice.State.WAITING).update(detail="")
