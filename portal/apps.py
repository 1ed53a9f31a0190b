import gc
from importlib import import_module

from django.apps import AppConfig


class PortalConfig(AppConfig):
    name = "portal"

    def ready(self) -> None:
        from portal.logins import people  # which needs the models
        from queues.collector import renaming

        renaming.renamed.connect(lambda **_: people.link_everyone(), weak=False)
        import_module("portal.celery")  # so that tasks sent from views find their broker
        import_module("portal.backup.revocations")  # which listens for revocations
        # A large cluster is a million lasting objects, which Python would keep going through.
        gc.set_threshold(20_000, 20, 50)
