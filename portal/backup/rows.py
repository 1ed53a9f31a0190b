"""The database as a plain SQLite file, from either kind of database and into either.

The file names the migrations that its tables are as of. They are restored as of those, and then
migrated like any database of an earlier release.
"""

import contextlib
import sqlite3
from collections.abc import Callable, Collection, Iterator
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, NamedTuple

from django.apps.registry import Apps
from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Model

from portal.backup import BackupError, unsent
from queues.storage.snapshots import snapshot

Migration = tuple[str, str]

# Logins, locks, and what is read again within minutes.
_PASSING = ("sessions.", "axes.", "queues.Lease", "queues.Call", "queues.Excerpt")
_OF_VALUE = ("portal_user", "queues_cluster", "queues_auditentry")  # all else hangs on these
_SPELLINGS: dict[str, Callable[[Any], object]] = {
    "DateTimeField": lambda at: _in_utc(at).isoformat(" "),
    "DateField": date.isoformat,
    "UUIDField": lambda value: str(value).replace("-", ""),
}


class Loaded(NamedTuple):
    rows: int
    paused_sweeps: int


def _in_utc(at: datetime) -> datetime:
    return at.astimezone(UTC).replace(tzinfo=None) if at.tzinfo else at


def _as_of(migrations: Collection[Migration]) -> Apps:
    loader = MigrationExecutor(connection).loader
    if unknown := set(migrations) - loader.graph.nodes.keys():
        raise BackupError(
            f"It is of a later release of Nodeglass, with the migration {'.'.join(min(unknown))}. "
            "Upgrade first."
        )
    return loader.project_state(sorted(migrations)).apps


def _models(apps: Apps) -> list[type[Model]]:
    every = apps.get_models(include_auto_created=True)
    return [model for model in every if not model._meta.label.startswith(_PASSING)]


def _table(model: type[Model]) -> tuple[str, str]:
    columns = ", ".join(f'"{field.column}"' for field in model._meta.local_concrete_fields)
    return f'"{model._meta.db_table}"', columns


def _applied() -> set[Migration]:
    return set(MigrationExecutor(connection).loader.applied_migrations)


def is_empty() -> bool:
    tables = set(_OF_VALUE).intersection(connection.introspection.table_names())
    with connection.cursor() as cursor:
        for table in tables:
            cursor.execute(f"SELECT 1 FROM {table} LIMIT 1")
            if cursor.fetchone():
                return False
    return True


def dump(file: Path) -> int:
    """Of one moment, while Nodeglass runs on. Returns the number of rows."""
    with contextlib.closing(sqlite3.connect(file)) as copy, snapshot(), copy:
        migrations = _applied()
        copy.execute("CREATE TABLE migrations (app, name)")
        copy.executemany("INSERT INTO migrations VALUES (?, ?)", sorted(migrations))
        for model in _models(_as_of(migrations)):
            (table, columns), width = _table(model), len(model._meta.local_concrete_fields)
            copy.execute(f"CREATE TABLE {table} ({columns})")
            copy.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * width)})", _read(model))
        return copy.total_changes - len(migrations)


def _read(model: type[Model]) -> Iterator[list[Any]]:
    table, columns = _table(model)
    kinds = (field.get_internal_type() for field in model._meta.local_concrete_fields)
    respelled = [(at, _SPELLINGS[kind]) for at, kind in enumerate(kinds) if kind in _SPELLINGS]
    with connection.chunked_cursor() as cursor:
        cursor.execute(f"SELECT {columns} FROM {table}")
        while batch := cursor.fetchmany(500):
            for row in map(list, batch):
                for at, spell in respelled:
                    row[at] = row[at] and spell(row[at])
                yield row


def load(file: Path) -> Loaded:
    """Into an empty database, all or nothing: no row is there without what is held back."""
    with contextlib.closing(sqlite3.connect(file)) as copy:
        migrations: set[Migration] = set(copy.execute("SELECT app, name FROM migrations"))
        apps = _as_of(migrations)
        models = _models(apps)
        _migrate_to(migrations)
        with transaction.atomic(), connection.cursor() as cursor:
            for model in models:  # migrating fills some, such as the content types
                cursor.execute(f"DELETE FROM {_table(model)[0]}")
            count = sum(_write(cursor, model, copy) for model in models)
            for statement in connection.ops.sequence_reset_sql(no_style(), models):
                cursor.execute(statement)
            return Loaded(count, unsent.hold_back(apps))


def _migrate_to(migrations: set[Migration]) -> None:
    if later := {app for app, _ in _applied() - migrations}:
        MigrationExecutor(connection).migrate([(app, None) for app in sorted(later)])
    for migration in sorted(migrations - _applied()):
        if migration not in (executor := MigrationExecutor(connection)).loader.applied_migrations:
            executor.migrate([migration])


def _write(cursor: Any, model: type[Model], copy: sqlite3.Connection) -> int:
    (table, columns), width = _table(model), len(model._meta.local_concrete_fields)
    rows = copy.execute(f"SELECT {columns} FROM {table}")
    if connection.vendor == "postgresql":
        with cursor.copy(f"COPY {table} ({columns}) FROM STDIN") as stream:
            for row in rows:
                stream.write_row(row)
    else:
        marks = ", ".join(["%s"] * width)
        cursor.executemany(f"INSERT INTO {table} ({columns}) VALUES ({marks})", rows)
    return max(0, int(cursor.rowcount))
