"""These functions tell people of jobs that leave their GPUs idle. Each job is told of once."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from portal.models import Notice, Subscription, Topic
from portal.models.notices import WEBHOOK
from portal.notifications import Event, channels
from portal.notifications.jobs import NewKeys
from queues import units
from queues.access import visibility
from queues.access.identities import identity
from queues.access.permissions import Access
from queues.db import bulk
from queues.models import Job, JobMessage, JobUsage


def events(access: Access, new_keys: NewKeys, *, of_anyone: bool) -> Iterator[Event]:
    """A GPU without a current reading is not idle. An array counts as one job."""
    cluster, now, me = access.cluster, timezone.now(), access.identity
    waited = timedelta(seconds=cluster.settings.telemetry.notify_after_s)
    jobs = visibility.jobs_on(access, only_own=not of_anyone).filter(visibility.usage_q(access))
    idle = JobUsage.objects.filter(
        idle_gpus__gt=0,
        current_until__gt=now,
        idle_since__lte=now - waited,
        job__in=jobs.filter(Job.HOLDING, state="RUNNING"),
    )
    firsts = idle.order_by("-idle_since").values_list("job__family", "pk")
    pks = {f"{Topic.JOB_IDLE} {family}": pk for family, pk in firsts}
    new = {pks[key]: key for key in new_keys(pks)}
    batches = bulk.in_batches(JobUsage.objects.select_related("job").exclude(idle_since=None), new)
    for usage in (one for batch in batches for one in batch):
        job = usage.job
        job.cluster, is_own = cluster, job.user == me.user
        whose = "" if is_own else f" of {job.user}"
        yield Event(
            Topic.JOB_IDLE if is_own and not of_anyone else Topic.ANY_JOB_IDLE,
            new[usage.pk],
            f"{cluster}: Job {job} ({job.name[:80]}){whose} {what_is_idle(usage)}",
            job.get_absolute_url(),
        )


def what_is_idle(usage: JobUsage) -> str:
    assert usage.idle_since
    held, idle_s = usage.job.gpus or 0, (timezone.now() - usage.idle_since).total_seconds()
    which = "its GPU" if held == 1 else f"{usage.idle_gpus:,} of its {held:,} GPUs"
    first = ", the first" if usage.idle_gpus > 1 else ""
    return f"has left {which} idle{first} for {units.duration(idle_s)}"


def owners_subscriptions(job: Job) -> list[Subscription]:
    """Returns those of the people who are the job's user, if they have a place for notices."""
    every = Subscription.objects.filter(owner__is_active=True).select_related("owner")
    if not settings.PERSONAL:
        every = every.filter(
            owner__in=job.cluster.unix_users.filter(name=job.user).values("person")
        )
    return [
        one
        for one in every
        if identity(one.owner, job.cluster).user == job.user and channels.destinations(one)
    ]


def pass_on(message: JobMessage, subscriptions: Iterable[Subscription]) -> None:
    """A chat channel, which others read, is told only that there is a message."""
    job, origin = message.job, settings.SITE.origin
    notices = (
        Notice(
            owner=one.owner,
            destination=destination,
            key=f"message {message.pk} {message.key}",
            topic=Topic.JOB_IDLE,
            text=f"{job.cluster}: {message.sender} has written to you about job {job}",
            detail="" if destination.startswith(WEBHOOK) else f": {message.text}",
            link=origin and origin + job.get_absolute_url(),
        )
        for one in subscriptions
        for destination in channels.destinations(one)
    )
    Notice.objects.bulk_create(notices, ignore_conflicts=True)
