import sqlite3
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError
from django.db import Error
from django.template.defaultfilters import filesizeformat

from portal.backup import archive, rows
from queues.management.base import NodeglassCommand


class Command(NodeglassCommand):
    help = "Write the database, the keys, the configuration and the templates to one file."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE", help="a new .tar.gz")

    def handle(self, *, file: Path, **_: Any) -> None:
        """Does not migrate first, so that a backup before an upgrade changes nothing."""
        try:
            if file.exists():
                raise CommandError(f"{file} exists. Name a new file.")
            if rows.is_empty():
                raise CommandError(f"Nothing is stored in {settings.HOME}. Check NODEGLASS_HOME.")
            with archive.writing(file, settings.CONFIG.home) as copy:
                count = rows.dump(copy)
        except (OSError, sqlite3.Error) as error:
            why = getattr(error, "strerror", None) or error
            raise CommandError(f"{file} could not be written: {why}.") from error
        except Error as error:
            why = " ".join(str(error).split())
            raise CommandError(f"The database could not be read: {why}") from error
        self.stdout.write(
            f"{file}: {count:,} rows, {filesizeformat(file.stat().st_size)}. "
            "It holds the keys, so guard it like the home."
        )
