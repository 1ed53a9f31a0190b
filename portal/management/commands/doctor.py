import os
from argparse import ArgumentParser
from collections.abc import Iterable
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from portal import config
from portal.doctor import Finding, clusters, installation, note
from portal.up import roles
from queues.management.base import NodeglassCommand, printable
from queues.units import counted


class Command(NodeglassCommand):
    help = "Check the configuration, file permissions and every cluster, and say what to fix."

    def add_arguments(self, parser: ArgumentParser) -> None:
        roles.add_arguments(parser, "check this one too, as given to `up`")

    def handle(self, *, only: list[str], **flags: Any) -> None:
        instance, declared = settings.CONFIG, settings.CLUSTERS
        if destinations := flags["cluster"]:
            instance = config.load(config.with_clusters(os.environ, destinations))
            declared = instance.clusters
        workers = roles.chosen(instance, only).workers
        problems = self.report("Nodeglass", installation.check(instance))
        for cluster in declared.values():
            role = roles.of_workers(cluster.workers)
            findings = (
                clusters.check(cluster, personal=settings.PERSONAL, interactive=self.interactive)
                if cluster.workers in workers
                else [note(f"Check it where its workers run: nodeglass doctor --only {role}")]
            )
            problems += self.report(f"Cluster {cluster.name} ({cluster.route})", findings)
        if problems:
            raise CommandError(f"{counted(problems, 'thing')} to fix.")
        self.stdout.write("Nothing to fix.")

    def report(self, title: str, findings: Iterable[Finding]) -> int:
        styles = {"ok": self.style.SUCCESS, "note": self.style.WARNING, "FIX": self.style.ERROR}
        self.stdout.write(title)
        problems = 0
        for finding in findings:
            level = styles[finding.level](finding.level.ljust(4))
            self.stdout.write(f"  {level}  {printable(finding.text)}")
            problems += finding.level == "FIX"
        self.stdout.write("")
        return problems
