from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from queues.backends.settings import ClusterSettings
from queues.collector import cycle
from queues.management.base import NodeglassCommand, attempts, no_such_cluster
from queues.models import Cluster
from queues.scheduler.backend import BackendError
from queues.units import counted


class Command(NodeglassCommand):
    help = "Read everything from a cluster once, or from all of them."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("cluster", nargs="?", metavar="CLUSTER")

    def handle(self, *, cluster: str | None, **_: Any) -> None:
        chosen = [one for name, one in settings.CLUSTERS.items() if not cluster or name == cluster]
        if not chosen:
            raise no_such_cluster(cluster or "", settings.CLUSTERS)
        self.prepare_database()
        failed = [declared.name for declared in chosen if not self.collect(declared)]
        if failed:
            raise CommandError(f"Not everything could be read from {', '.join(failed)}.")

    def collect(self, declared: ClusterSettings) -> bool:
        cluster, _ = Cluster.objects.get_or_create(name=declared.name)
        try:
            with declared.connected(interactive=self.interactive):
                for _ in attempts(cluster.name):
                    if cycle.collect(cluster):
                        break
        except BackendError as error:
            cycle.record_outage(cluster, error)
        return self.report(cluster)

    def report(self, cluster: Cluster) -> bool:
        if cluster.mismatch:
            self.warn(cluster.mismatch)
            return False
        problems: dict[str, list[str]] = {}
        sources = list(cluster.sources.order_by("pk"))
        for source in sources:
            if problem := source.error or source.warning:
                problems.setdefault(problem, []).append(source.name)
        for problem, names in problems.items():
            self.warn(f"{cluster} ({', '.join(names)}): {problem}")
        if not all(source.error for source in sources):
            nodes = counted(cluster.nodes.count(), "node")
            jobs = counted(cluster.jobs.filter(left_queue_at=None).count(), "job")
            self.stdout.write(
                f"{cluster}: {jobs if 'nodes' in cluster.withheld else f'{nodes} and {jobs}'}, "
                f"read in {sum(source.took_s for source in sources):.1f} s"
            )
        return not any(source.error for source in sources)
