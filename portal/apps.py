from importlib import import_module

from django.apps import AppConfig


class PortalConfig(AppConfig):
    name = "portal"

    def ready(self) -> None:
        """Connects the signals. Every command pays for these imports, so they must stay light."""
        from portal.logins import unix_users
        from queues.collector import renaming

        renaming.renamed.connect(lambda **_: unix_users.link_everyone(), weak=False)
        import_module("portal.backup.revocations")
