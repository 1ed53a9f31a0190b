"""Django loads this at every start, so each receiver imports its code only when it has work."""

from typing import Any

from django.apps import AppConfig, apps


class LauncherConfig(AppConfig):
    name = "launcher"

    def ready(self) -> None:
        # These need the models.
        from queues.collector import renaming
        from queues.management.base import database_prepared

        renaming.renamed.connect(_follow_rename)
        database_prepared.connect(_backfill_traits)


def _follow_rename(*, cluster: Any, old_name: str, **_: object) -> None:
    from launcher.running import cluster_changes

    cluster_changes.follow_rename(cluster, old_name)


def _backfill_traits(**_: object) -> None:
    if apps.get_model("launcher.Sweep").objects.filter(needs_traits=True).exists():
        from launcher.results import trait_backfill

        trait_backfill.backfill()
