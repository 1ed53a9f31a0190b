from django.apps import AppConfig


class LauncherConfig(AppConfig):
    name = "launcher"

    def ready(self) -> None:
        # These need the models.
        from launcher.results import trait_backfill
        from launcher.running import cluster_changes
        from queues.collector import renaming
        from queues.management.base import database_prepared

        renaming.renamed.connect(cluster_changes.follow_rename)
        database_prepared.connect(trait_backfill.backfill)
