import os
import sqlite3
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError
from django.db import Error

from portal import config
from portal.backup import BackupError, archive, rows
from portal.up import claims
from queues.management.base import NodeglassCommand


class Command(NodeglassCommand):
    help = "Read a backup into this home, whose database has to be empty."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")

    def handle(self, *, file: Path, **_: Any) -> None:
        try:
            loaded = self.restore(file)
        except BackupError as error:
            raise CommandError(str(error)) from error
        except config.ConfigError as error:
            raise CommandError(f"{error} Then restore again: no row is back yet.") from error
        except OSError as error:
            raise CommandError(f"{error.filename or file}: {error.strerror}.") from error
        except (Error, sqlite3.Error) as error:
            raise CommandError(f"No row was restored: {error}") from error
        self.stdout.write(f"Restored {loaded.rows:,} rows into {settings.HOME}.")
        if paused := loaded.paused_sweeps:
            self.stdout.write(f"Sweeps that were under way, and are now paused: {paused}.")
        self.prepare_database()  # if this is cut short, `up` does the rest

    def restore(self, file: Path) -> rows.Loaded:
        home = settings.CONFIG.home
        if word := claims.running(home):
            raise BackupError(f"Nodeglass is running ({word}). Stop it first.")
        if not rows.is_empty():
            raise BackupError(
                "This database is in use, and nothing is overwritten. Set NODEGLASS_HOME to a "
                "new folder or, with PostgreSQL, database_url to an empty database."
            )
        with archive.unpacked(file, home.path) as folder:
            for path in archive.put_back(folder, home):
                self.stdout.write(f"{path} differs from the backup's, and was kept.")
            if config.load(os.environ).database_url == settings.CONFIG.database_url:
                return rows.load(folder / archive.ROWS)
        # The configuration that has just come back names a database, so begin again with that.
        again = [sys.executable, "-m", "portal", "restore", str(file.absolute())]
        environ = {**os.environ, "NODEGLASS_HOME": str(home.path)}
        sys.exit(subprocess.call(again, env=environ, cwd=Path(__file__).parents[3]))
