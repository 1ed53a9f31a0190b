"""What was still to be sent at a backup may have been sent since, so it is not sent unasked."""

from django.apps.registry import Apps
from django.utils import timezone

from launcher.models import Run, Sweep
from portal.models import Notice
from queues.models import Action

_PAUSED = (
    "It was restored from a backup, so some of its planned runs may have been sent since. "
    "Resume it to send them all the same."
)


def hold_back(apps: Apps) -> int:
    """On the models of the backup's release. Returns the number of sweeps that it paused."""
    actions, notices, subscriptions, sweeps, runs = (
        apps.get_model(label)._default_manager
        for label in (
            *("queues.Action", "portal.Notice", "portal.Subscription"),
            *("launcher.Sweep", "launcher.Run"),
        )
    )
    actions.filter(state=Action.State.WAITING).update(state=Action.State.SENT)
    notices.filter(state=Notice.State.WAITING).update(state=Notice.State.UNCONFIRMED)
    for subscription in subscriptions.all():
        subscription.topics = dict.fromkeys(subscription.topics, timezone.now().timestamp())
        subscription.save()
    unsent = runs.filter(state__in=Run.UNSENT)
    going = sweeps.filter(state=Sweep.State.GOING, finished_at=None, pk__in=unsent.values("sweep"))
    runs.filter(state=Run.State.READY, sweep__in=going).update(state=Run.State.PLANNED)
    return int(going.update(state=Sweep.State.PAUSED, message=_PAUSED))
