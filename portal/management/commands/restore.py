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
from django.utils import timezone

from launcher.models import Run, Sweep
from launcher.running import sweeps
from portal import config
from portal.backup import BackupError, archive, rows
from portal.models import Notice, Subscription
from portal.up import claims
from queues.management.base import NodeglassCommand
from queues.models import Action

_PAUSED = (
    "It was restored from a backup, so some of its planned runs may have been sent since. "
    "Resume it to send them all the same."
)


class Command(NodeglassCommand):
    help = "Read a backup into this home, whose database has to be empty."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")

    def handle(self, *, file: Path, **_: Any) -> None:
        try:
            self.restore(file)
        except BackupError as error:
            raise CommandError(str(error)) from error
        except config.ConfigError as error:
            raise CommandError(f"{error} Then restore again: no row is back yet.") from error
        except OSError as error:
            raise CommandError(f"{error.filename or file}: {error.strerror}.") from error
        except (Error, sqlite3.Error) as error:
            raise CommandError(f"No row was restored: {error}") from error

    def restore(self, file: Path) -> None:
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
            is_for_this_one = config.load(os.environ).database_url == settings.CONFIG.database_url
            count = rows.load(folder / archive.ROWS) if is_for_this_one else 0
        if not is_for_this_one:  # the configuration that has just come back names a database
            sys.exit(subprocess.call([sys.executable, "-m", "portal", "restore", str(file)]))
        self.prepare_database()
        self.stdout.write(f"Restored {count:,} rows into {home.path}.")
        if paused := _repeat_nothing():
            self.stdout.write(f"Sweeps that were under way, and are now paused: {paused}.")


def _repeat_nothing() -> int:
    """What was still to be sent at the backup may have been sent since."""
    Action.objects.filter(state=Action.State.WAITING).update(state=Action.State.SENT)
    Notice.objects.filter(state=Notice.State.WAITING).update(state=Notice.State.UNCONFIRMED)
    for subscription in Subscription.objects.all():
        subscription.topics = dict.fromkeys(subscription.topics, timezone.now().timestamp())
        subscription.save()
    going = Sweep.objects.filter(state=Sweep.State.GOING, runs__state__in=Run.UNSENT).distinct()
    for sweep in (unsent := list(going)):
        sweeps.pause(sweep, _PAUSED)
    return len(unsent)
