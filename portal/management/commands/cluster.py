from argparse import ArgumentParser
from functools import cached_property
from typing import Any

from django.conf import settings
from django.core.management import CommandError
from django.db import transaction
from django.db.models import Max

from launcher.models import Run
from launcher.running import cluster_changes
from portal.config.clusters import NAME
from portal.up import locks
from queues import formatting
from queues.access import audit
from queues.backends.settings import ClusterSettings
from queues.clusters import identity_check
from queues.collector import cycle, pruning, renaming
from queues.management.base import NodeglassCommand
from queues.models import Cluster
from queues.snapshot import store
from queues.units import counted

_RENAME = (
    "give a stored cluster another name, with all its history. If Slurm's cluster is still the "
    "same one, and only its ClusterName or its machines have changed, use `accept` instead"
)
_ACCEPT = "go on with the stored history, although the name seems to lead to another cluster"


class Command(NodeglassCommand):
    help = "List the stored clusters, or rename, accept or forget one."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        for action, text in {
            "list": "list them, with those that are no longer declared",
            "rename": _RENAME,
            "accept": _ACCEPT,
            "forget": "delete what is stored of a cluster that is no longer declared",
        }.items():
            own = actions.add_parser(action, help=text, description=f"{text[0].upper()}{text[1:]}.")
            if action != "list":
                own.add_argument("name", metavar="CLUSTER")
            if action == "rename":
                own.add_argument("new_name", metavar="NAME")
            if action == "forget":
                own.add_argument("--yes", action="store_true", help="delete without asking")

    def handle(self, *, action: str, name: str = "", **options: Any) -> None:
        self.prepare_database()
        if action == "list":
            self.show_all()
            return
        with self.between_collections(name):
            cluster = Cluster.not_forgotten().filter(name=name).first()
            if cluster is None:
                known = ", ".join(map(str, Cluster.not_forgotten())) or "none"
                raise CommandError(f"No cluster named {name!r} is stored. These are: {known}.")
            if action == "rename":
                self.rename(cluster, options["new_name"])
            elif action == "accept":
                self.accept(cluster)
            else:
                self.forget(cluster, yes=options["yes"])

    @cached_property
    def declared(self) -> dict[str, ClusterSettings]:
        return locks.declared_clusters(settings.CONFIG.home) | settings.CLUSTERS

    def show_all(self) -> None:
        with self.use_local_time():
            rows = [
                (
                    one.name,
                    one.slurm_identity.name if one.slurm_identity else "",
                    self.state(one),
                    f"{one.jobs.count():,}",
                    f"{one.runs.count():,}",
                    formatting.clock(one.read_at) if one.read_at else "never",
                )
                for one in Cluster.not_forgotten().annotate(read_at=Max("sources__read_at"))
            ]
        self.write_table(("CLUSTER", "CLUSTERNAME", "STATE", "JOBS", "RUNS", "LAST READ"), rows)

    def state(self, cluster: Cluster) -> str:
        if cluster.name not in self.declared:
            return "not declared"
        return "leads to another cluster" if cluster.mismatch else "declared"

    def rename(self, cluster: Cluster, name: str) -> None:
        if not NAME.fullmatch(name):
            raise CommandError(f"{name!r} is no name: use up to 64 letters, digits, - . or _.")
        old_name = cluster.name
        if name == old_name:
            raise CommandError(f"{name} has that name already.")
        with self.between_collections(name):
            other = Cluster.not_forgotten().filter(name=name).first()
            if other and not renaming.is_new(other):
                raise CommandError(
                    f"{name} has a history of its own. Rename or forget it first, or choose "
                    "another name."
                )
            renaming.rename(cluster, name, self.actor)
            cycle.new_revision(cluster)
        if old_name not in self.declared:
            (settings.CONFIG.home.cluster_names / old_name).unlink(missing_ok=True)
        self.stdout.write(f"The history of {old_name} is now that of {name}.")
        if name not in self.declared:
            self.stdout.write(f"To see it on pages, declare [clusters.{name}] in nodeglass.toml.")

    def accept(self, cluster: Cluster) -> None:
        if cluster.name not in self.declared:
            raise CommandError(
                f"{cluster} is not declared, so it cannot be asked. If it came from --cluster, "
                "run this while `up` runs, or with its destination in NODEGLASS_CLUSTERS."
            )
        declared = self.declared[cluster.name]
        with declared.connected(interactive=self.interactive) as backend:
            found = backend.identify()
        identity_check.accept(cluster, declared, found)
        cluster.sources.update(tried_at=None)
        audit.note(self.actor, "accept cluster", cluster, str(found), cluster=cluster)
        self.write(f"{cluster} is now {found}, and keeps its history.")

    def forget(self, cluster: Cluster, *, yes: bool) -> None:
        if cluster.name in self.declared:
            raise CommandError(
                f"{cluster} is still declared. Take it out of the configuration first."
            )
        loss = (
            f"{counted(cluster.jobs.count(), 'job')}, {counted(cluster.grants.count(), 'grant')}, "
            "and its trends and node history"
        )
        self.stdout.write(f"Forgetting {cluster} deletes {loss}. Benchmark results stay.")
        if unfinished := cluster.runs.filter(state__in=Run.OPEN).count():
            self.stdout.write(
                f"It also gives up {counted(unfinished, 'unfinished run')}. "
                "Jobs that were sent stay in Slurm's queue."
            )
        self.confirm("Delete these?", yes=yes)
        while cluster.jobs.exists():
            with transaction.atomic():
                pruning.delete_jobs(cluster.jobs.all())
        store.remove(cluster)
        with transaction.atomic():
            audit.note(self.actor, "forget cluster", cluster, loss, cluster=cluster)
            cluster_changes.archive_runs(cluster)
            cluster.delete()
        (settings.CONFIG.home.cluster_names / cluster.name).unlink(missing_ok=True)
        self.stdout.write(f"{cluster} is forgotten.")
