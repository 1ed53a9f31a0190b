from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from queues import units
from queues.access import audit
from queues.collector import cycle, pruning
from queues.management.base import NodeglassCommand
from queues.models import Cluster, Retention, SourceStatus
from queues.units import counted


class Command(NodeglassCommand):
    help = "Put a shorter retention in force, after saying how much history that deletes."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--yes", action="store_true", help="delete without asking")

    def handle(self, *, yes: bool, **_: Any) -> None:
        self.prepare_database()
        period = settings.HISTORY.retention
        written = units.duration(period.total_seconds())
        # One that only `up` is given, as --cluster, is known by the warning on its pages.
        warned = SourceStatus.objects.filter(name="retention").exclude(warning="").values("cluster")
        declared = Retention.objects.filter(
            Q(cluster__name__in=settings.CLUSTERS) | Q(cluster__in=warned)
        )
        longer = list(declared.exclude(period__lte=period).order_by("cluster__name"))
        if not longer:
            self.stdout.write(f"A retention of {written} needs no confirmation.")
            return
        self.stdout.write(f"A retention of {written} deletes:")
        for retention in longer:
            self.stdout.write(f"  {retention.cluster}: {self.loss(retention.cluster)}")
        self.confirm("Delete these, and from now on all that grows as old?", yes=yes)
        for retention in longer:
            self.shorten(retention.cluster)
        self.stdout.write(f"The retention is now {written}.")

    def loss(self, cluster: Cluster) -> str:
        oldest = timezone.now() - settings.HISTORY.retention
        jobs, events, readings = (rows.count() for rows in pruning.older_than(cluster, oldest))
        stored = cluster.jobs.exclude(left_queue_at=None).count()
        return (
            f"{jobs:,} of {counted(stored, 'ended job')}, {counted(events, 'node event')} "
            f"and {counted(readings, 'budget reading')}"
        )

    def shorten(self, cluster: Cluster) -> None:
        with self.between_collections(cluster.name):
            retention = Retention.objects.get(cluster=cluster)
            audit.note(self.actor, "prune", cluster, self.loss(cluster), cluster=cluster)
            retention.period = period = settings.HISTORY.retention
            jobs, *_ = pruning.older_than(cluster, pruning.cutoff(retention, period))
            while True:
                with transaction.atomic():
                    pruning.prune(retention)
                if not jobs.exists():
                    break
            cluster.sources.filter(name="retention").update(warning="")
            cycle.new_revision(cluster)
        if left := pruning.older_than(cluster, timezone.now() - period)[0].count():
            self.stdout.write(
                f"{cluster}: {counted(left, 'job')} will go later, because a time without "
                "collections counts only once the clock has kept to it."
            )
