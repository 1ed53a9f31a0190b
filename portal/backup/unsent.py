"""A restore pauses work that was unsent at the backup, since it may have been sent since."""

import contextlib
from collections.abc import Iterator

from django.apps.registry import Apps
from django.utils import timezone

from launcher.models import Run, ScriptSubmission, Sweep
from launcher.running import recurrence
from portal.models import Notice
from queues.models import Action

_OF_A_SCHEDULE = ("created_at", "time_of_day", "time_zone")
_PAUSED = (
    "It was restored from a backup. Runs that were sent after the backup get their jobs back. "
    "Resume it to send the others."
)
_LOOKING = (
    "It may have been sent after the backup that was restored, so we are looking for its job."
)


def hold_back(apps: Apps) -> Iterator[str]:
    """Pauses unsent work, on the models of the backup's release, and yields what to say."""
    actions, notices, subscriptions, sweeps, runs = (
        apps.get_model(label)._default_manager
        for label in (
            *("queues.Action", "portal.Notice", "portal.Subscription"),
            *("launcher.Sweep", "launcher.Run"),
        )
    )
    now = timezone.now()
    actions.filter(state=Action.State.WAITING).update(state=Action.State.SENT)
    with contextlib.suppress(LookupError):  # 0.1.0 has none
        scripts = apps.get_model("launcher.ScriptSubmission")._default_manager
        scripts.filter(state=ScriptSubmission.State.WAITING).update(
            state=ScriptSubmission.State.SENT
        )
    notices.filter(state=Notice.State.WAITING).update(state=Notice.State.UNCONFIRMED)
    for subscription in subscriptions.all():
        subscription.topics = dict.fromkeys(subscription.topics, now.timestamp())
        subscription.save()

    # An unconfirmed run counts as unsent, since it becomes so if no job is found for it.
    unsent = runs.filter(state__in=(*Run.UNSENT, Run.State.UNCONFIRMED))
    going = sweeps.filter(state=Sweep.State.GOING, finished_at=None, pk__in=unsent.values("sweep"))
    if paused := going.update(state=Sweep.State.PAUSED, message=_PAUSED):
        yield f"Sweeps that were in progress, and are now paused: {paused}."
    # With no time of sending, a run is looked for as after an unclear answer, but not waited for.
    runs.filter(state__in=Run.UNSENT).update(
        state=Run.State.UNCONFIRMED, sent_at=None, doubted_at=None, message=_LOOKING
    )

    for sweep in sweeps.exclude(every_days=None).order_by("pk"):
        # Today's model has defaults for the fields that the backup's release lacked.
        known = {name: value for name, value in vars(sweep).items() if name in _OF_A_SCHEDULE}
        next_at = recurrence.next_occurrence(Sweep(**known), sweep.every_days)
        sweeps.filter(pk=sweep.pk).update(next_at=next_at)
        yield f"Sweep {sweep.pk}, {sweep.title!r}, recurs next on {next_at:%Y-%m-%d at %H:%M} UTC."
