from django.apps import AppConfig


class LauncherConfig(AppConfig):
    name = "launcher"

    def ready(self) -> None:
        # These need the models.
        from launcher.results import stored_traits
        from launcher.running import clusters
        from queues.collector import renaming
        from queues.management.base import database_prepared

        renaming.renamed.connect(clusters.follow_rename)
        database_prepared.connect(stored_traits.find)
