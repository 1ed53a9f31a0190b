from django.apps import AppConfig


class LauncherConfig(AppConfig):
    name = "launcher"

    def ready(self) -> None:
        from launcher.running import clusters  # which needs the models
        from queues.collector import renaming

        renaming.renamed.connect(clusters.follow_rename)
