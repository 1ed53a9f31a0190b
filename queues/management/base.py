"""This module has the base class and the helpers that all commands share."""

import contextlib
import fcntl
import getpass
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor
from django.dispatch import Signal
from django.utils import timezone

from queues import units
from queues.backends.settings import DEMO
from queues.collector import cycle
from queues.collector.freshness import freshness
from queues.models import Cluster
from queues.scheduler.backend import BackendError

WAIT_S = 300  # A command waits this long for a collection that is under way.

# This is sent after migrating, for work on stored rows that needs code a migration cannot import.
database_prepared = Signal()


class NodeglassCommand(BaseCommand):
    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath", "--traceback"),
        *("--no-color", "--force-color"),
    }

    # The messages of these errors are written for the user, as one argument for each line.
    user_errors: tuple[type[Exception], ...] = (BackendError,)

    def execute(self, *args: Any, **options: Any) -> Any:
        """Prints an error escaped, and without the name of its class, which Django puts first."""
        expected: tuple[type[Exception], ...] = (CommandError, *self.user_errors)
        try:
            return super().execute(*args, **options)
        except expected as error:
            text, status = "\n".join(map(printable, error.args)), getattr(error, "returncode", 1)
            if not self._called_from_command_line or options["traceback"]:  # type: ignore[attr-defined]
                raise CommandError(text, returncode=status) from error
            self.stderr.write(text)
            sys.exit(status)

    def write(self, *lines: str) -> None:
        self.stdout.write("".join(f"{printable(line)}\n" for line in lines), ending="")
        self.stdout.flush()

    def warn(self, text: str) -> None:
        self.stderr.write(printable(text))

    @property
    def interactive(self) -> bool:
        return sys.stdin.isatty()

    @property
    def actor(self) -> str:
        """Names whoever runs the command, for the audit log."""
        return f"command line ({getpass.getuser()})"

    def confirm(self, question: str, *, yes: bool) -> None:
        if yes:
            return
        if not self.interactive:
            raise CommandError("Nothing was changed. To go ahead, run it again with --yes.")
        with contextlib.suppress(EOFError):
            if input(f"{question} [y/N] ").strip().lower() in ("y", "yes"):
                return
        raise CommandError("Nothing was changed.")

    @contextlib.contextmanager
    def between_collections(self, name: str) -> Iterator[None]:
        """Waits for the cluster's collection, if one is under way, and holds off the next."""
        for _ in attempts(name):
            with cycle.hold(name) as lease:
                if lease:
                    yield
                    return

    def prepare_database(self) -> None:
        """Creates or migrates the database, after any other command that is doing so."""
        try:
            with (settings.HOME / "migrate.lock").open("w") as lock, _migration_lock():
                with contextlib.suppress(OSError):  # some cluster file systems have no locks
                    fcntl.flock(lock, fcntl.LOCK_EX)
                executor = MigrationExecutor(connection)
                if executor.migration_plan(executor.loader.graph.leaf_nodes()):
                    call_command("migrate", verbosity=0, interactive=False)
                database_prepared.send(type(self))
        except OperationalError as error:
            name, why = connection.settings_dict["NAME"], " ".join(str(error).split())
            raise CommandError(f"The database {name} cannot be used: {why}") from error

    def stored_clusters(self, name: str | None) -> list[Cluster]:
        """Returns the named cluster, or else the declared ones, or else all but an old demo."""
        stored = Cluster.not_forgotten()
        known = {cluster.name: cluster for cluster in stored}
        if name in known:
            return [known[name]]
        if not known or name in settings.CLUSTERS:
            raise CommandError("Nothing has been collected yet. Run `nodeglass collect` first.")
        if name is not None:
            raise no_such_cluster(name, known)
        declared = [one for one in known.values() if one.name in settings.CLUSTERS]
        return declared or [one for one in known.values() if one.name != DEMO] or [known[DEMO]]

    def stored_cluster(self, name: str | None) -> Cluster:
        first, *others = meant = self.stored_clusters(name)
        if others:
            raise CommandError(f"Choose one with --cluster: {', '.join(map(str, meant))}.")
        return first

    def check_freshness(self, cluster: Cluster, kind: str) -> None:
        state = freshness(cluster, [kind])
        if state.read_at is None:
            why = state.error or "Run `nodeglass collect` first."
            raise CommandError(f"The {kind} of {cluster} have never been read. {why}")
        if state.is_stale:
            age = units.duration((timezone.now() - state.read_at).total_seconds())
            self.warn(f"This was read {age} ago. {state.error}".strip())
        if kind in cluster.withheld:
            self.stderr.write(f"{cluster} keeps its {kind} private, so you see less than there is.")

    def use_local_time(self) -> AbstractContextManager[object]:
        return timezone.override(settings.LOCAL_TIME_ZONE)

    def write_table(self, headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        cells = [[printable(str(value)) for value in row] for row in (headings, *rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for row in cells:
            self.stdout.write("  ".join(map(str.ljust, row, widths)).rstrip())


@contextlib.contextmanager
def _migration_lock() -> Iterator[None]:
    """Takes an advisory lock, since machines that share a PostgreSQL share no file to lock."""
    if connection.vendor != "postgresql":
        yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(hashtext('nodeglass migrate'))")
        yield
        cursor.execute("SELECT pg_advisory_unlock(hashtext('nodeglass migrate'))")


def attempts(name: str) -> Iterator[None]:
    """Yields twice a second while a collection holds the cluster, and gives up after WAIT_S."""
    deadline = time.monotonic() + WAIT_S
    while time.monotonic() < deadline:
        yield
        time.sleep(0.5)
    raise CommandError(f"Another collection of {name} has run for {WAIT_S} s.")


def no_such_cluster(name: str = "", known: Iterable[str] = ()) -> CommandError:
    if names := ", ".join(known):
        return CommandError(f"There is no cluster named {name!r}. Choose from: {names}.")
    return CommandError(
        "There is no cluster: Slurm is not on the PATH, and none is declared in "
        f"{settings.CONFIG_FILE} or in NODEGLASS_CLUSTERS."
    )


def printable(text: str) -> str:
    """Escapes control characters, so that Slurm's text cannot move the cursor or change colours."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
