"""This module copies either kind of database to a plain SQLite file, and back into either kind.

The file lists the migrations that were applied. Its tables are restored as of those, and then
migrated like any database of an earlier release.
"""

import contextlib
import sqlite3
from collections.abc import Callable, Collection, Iterator
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import Any

from django.apps.registry import Apps
from django.core.management import CommandError
from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Model
from django.db.utils import ConnectionHandler

from portal.backup import revocations, unsent
from queues.db.transactions import consistent_read

Migration = tuple[str, str]

# A backup leaves out sessions, locks, unsent forms, and what is read again within minutes.
_TRANSIENT = (
    *("django_session", "axes_", "launcher_draft"),
    *("queues_lease", "queues_call", "queues_excerpt", "queues_willruntest"),
    *("queues_filerequest", "queues_diagnosis", "queues_nodeusage", "queues_sstatsample"),
)
_CORE_TABLES = ("portal_user", "queues_cluster", "queues_auditentry")  # All else refers to these.
_MICROSECOND = timedelta(microseconds=1)  # SQLite's unit for a duration
_TO_SQLITE: dict[str, Callable[[Any], object]] = {
    "DateTimeField": lambda at: _in_utc(at).isoformat(" "),
    "DateField": date.isoformat,
    "TimeField": time.isoformat,
    "DurationField": lambda span: span if isinstance(span, int) else span // _MICROSECOND,
    "UUIDField": lambda value: str(value).replace("-", ""),
}


def _in_utc(at: datetime) -> datetime:
    return at.astimezone(UTC).replace(tzinfo=None) if at.tzinfo else at


def _as_of(migrations: Collection[Migration]) -> Apps:
    loader = MigrationExecutor(connection).loader
    if unknown := set(migrations) - loader.graph.nodes.keys():
        raise CommandError(
            f"It is of a later release of Nodeglass, with the migration {'.'.join(min(unknown))}. "
            "Upgrade first."
        )
    return loader.project_state(sorted(migrations)).apps


def _models(apps: Apps) -> list[type[Model]]:
    every = apps.get_models(include_auto_created=True)
    return [model for model in every if not model._meta.db_table.startswith(_TRANSIENT)]


def _table(model: type[Model]) -> tuple[str, str]:
    columns = ", ".join(f'"{field.column}"' for field in model._meta.local_concrete_fields)
    return f'"{model._meta.db_table}"', columns


def _applied() -> set[Migration]:
    return set(MigrationExecutor(connection).loader.applied_migrations)


def is_empty(sqlite_file: Path | None = None) -> bool:
    """Says whether the given file, or else the configured database, holds nothing of value."""
    if sqlite_file is None:
        return _is_empty(connection)
    about = {"ENGINE": "django.db.backends.sqlite3", "NAME": sqlite_file}
    with contextlib.closing(ConnectionHandler({"default": about})["default"]) as other:
        return _is_empty(other)


def _is_empty(database: Any) -> bool:
    tables = set(_CORE_TABLES).intersection(database.introspection.table_names())
    with database.cursor() as cursor:
        for table in tables:
            cursor.execute(f"SELECT 1 FROM {table} LIMIT 1")
            if cursor.fetchone():
                return False
    return True


def dump(file: Path) -> int:
    """Copies one consistent state while Nodeglass runs on, and returns the number of rows."""
    with contextlib.closing(sqlite3.connect(file)) as copy, consistent_read(), copy:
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
    converters = [(at, _TO_SQLITE[kind]) for at, kind in enumerate(kinds) if kind in _TO_SQLITE]
    with connection.chunked_cursor() as cursor:
        cursor.execute(f"SELECT {columns} FROM {table}")
        while batch := cursor.fetchmany(500):
            for row in map(list, batch):
                for at, convert in converters:
                    row[at] = None if row[at] is None else convert(row[at])
                yield row


def load(file: Path) -> tuple[int, list[str]]:
    """Fills an empty database, and returns the number of rows and what to tell the user.

    One transaction also repeats revocations and holds back unsent work, so that no worker sees the
    rows without that.
    """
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
            return count, [*revocations.revoke_again(apps), *unsent.hold_back(apps)]


def _migrate_to(migrations: set[Migration]) -> None:
    if _applied() - migrations:
        _drop_tables()
    executor = MigrationExecutor(connection)
    nodes = executor.loader.graph.node_map
    last = [one for one in migrations if not any(c.key in migrations for c in nodes[one].children)]
    executor.migrate(sorted(last))


def _drop_tables() -> None:
    """Drops the empty tables, since not every migration can be reversed."""
    ours = _as_of(_applied()).get_models(include_auto_created=True)
    with connection.schema_editor() as editor:
        for table in (*(model._meta.db_table for model in ours), "django_migrations"):
            editor.execute(editor.sql_delete_table % {"table": editor.quote_name(table)})


def _write(cursor: Any, model: type[Model], copy: sqlite3.Connection) -> int:
    (table, columns), width = _table(model), len(model._meta.local_concrete_fields)
    rows = copy.execute(f"SELECT {columns} FROM {table}")
    if connection.vendor == "postgresql":
        fields = enumerate(model._meta.local_concrete_fields)
        spans = [at for at, field in fields if field.get_internal_type() == "DurationField"]
        with cursor.copy(f"COPY {table} ({columns}) FROM STDIN") as stream:
            for row in map(list, rows):
                for at in spans:
                    row[at] = None if row[at] is None else row[at] * _MICROSECOND
                stream.write_row(row)
    else:
        marks = ", ".join(["%s"] * width)
        cursor.executemany(f"INSERT INTO {table} ({columns}) VALUES ({marks})", rows)
    return max(0, int(cursor.rowcount))
