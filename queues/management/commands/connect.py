from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from queues.management.base import NodeglassCommand
from queues.slurm.backend import BackendError
from queues.slurm.connect import text_backend


class Command(NodeglassCommand):
    help = "Log in to a cluster again, after a connection that needs a password has dropped."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("cluster", metavar="CLUSTER", help="its name, or its ssh destination")

    def handle(self, *, cluster: str, **_: Any) -> None:
        backends = [
            declared.backend
            for declared in settings.CLUSTERS.values()
            if cluster in (declared.name, declared.options.get("ssh"))
        ]
        # One that was given to `up` as --cluster is declared nowhere.
        for backend in backends or [text_backend(ssh=cluster, runtime_dir=settings.RUNTIME_DIR)]:
            try:
                opened = backend.connect(interactive=True)
            except BackendError as error:
                raise CommandError(str(error)) from error
        self.stdout.write(
            "Connected. Pages catch up within a minute." if opened else "Already connected."
        )
