from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from portal.up import locks
from queues.management.base import NodeglassCommand, no_such_cluster


class Command(NodeglassCommand):
    help = "Log in to a cluster again, after a connection that needs a password has dropped."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("cluster", metavar="CLUSTER", help="its name, or its ssh destination")

    def handle(self, *, cluster: str, **_: Any) -> None:
        known = locks.declared_clusters(settings.CONFIG.home)
        meant = [one for one in known.values() if cluster in (one.name, one.options.get("ssh"))]
        if not meant:
            raise no_such_cluster(cluster, known)
        opened = [one.backend.connect(interactive=True) for one in meant]
        self.stdout.write(
            "Connected. Pages catch up within a minute." if any(opened) else "Already connected."
        )
