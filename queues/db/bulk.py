"""This module writes many rows at once. The ORM takes ten times as long to build its statements."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from typing import Any, TypeVar

import msgspec
from django.db import connection, models

from queues.models.fields import LimitField

Item = TypeVar("Item")

_BATCH = 500


def batches(items: Iterable[Item], size: int = _BATCH) -> Iterator[list[Item]]:
    rest = iter(items)
    while batch := list(itertools.islice(rest, size)):
        yield batch


def in_batches(
    rows: models.QuerySet[Any], values: Iterable[object], field: str = "pk"
) -> Iterator[models.QuerySet[Any]]:
    return (rows.filter(**{f"{field}__in": batch}) for batch in batches(values))


def insert(
    model: type[models.Model],
    rows: Sequence[Mapping[str, Any]],
    unique: Collection[str] = (),
    *,
    replacing: Collection[str] = (),
    adding: Collection[str] = (),
) -> None:
    """Inserts rows that all name the same columns. The other columns take their defaults.

    Where a row with the same `unique` columns exists, its `replacing` columns are overwritten and
    its `adding` columns are increased.
    """
    if not rows:
        return
    table, quote = model._meta.db_table, connection.ops.quote_name
    fields = _written_fields(model)
    defaults = {one.attname: one.get_default() for one in fields if one.attname not in rows[0]}
    columns = ", ".join(quote(one.attname) for one in fields)
    changes = [f"{quote(name)} = excluded.{quote(name)}" for name in replacing]
    changes += [f"{quote(n)} = {table}.{quote(n)} + excluded.{quote(n)}" for n in adding]
    action = f"UPDATE SET {', '.join(changes)}" if changes else "NOTHING"
    conflict = f"ON CONFLICT ({', '.join(map(quote, unique))}) DO {action}" if unique else ""
    writers = [(one.attname, writer) for one in fields if (writer := _writer(one))]
    whole = [{**defaults, **row} for row in rows]
    for name, write in writers:
        for row in whole:
            if (value := row[name]) is not None:
                row[name] = write(value)
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute(
                f"INSERT INTO {table} ({columns}) SELECT {columns} "
                f"FROM json_populate_recordset(NULL::{table}, %s) {conflict}",
                [_json(whole)],
            )
        else:
            names, marks = [one.attname for one in fields], ", ".join(["%s"] * len(fields))
            cursor.executemany(
                f"INSERT INTO {table} ({columns}) VALUES ({marks}) {conflict}",
                [[*map(row.__getitem__, names)] for row in whole],
            )


def save(objects: Sequence[models.Model], unique: Collection[str]) -> None:
    """Stores objects of one model, each over the row that has the same `unique` columns."""
    if objects:
        model = type(objects[0])
        names = [one.attname for one in _written_fields(model)]
        rows = [{name: getattr(one, name) for name in names} for one in objects]
        insert(model, rows, unique, replacing=[name for name in names if name not in unique])


def assign(model: type[models.Model], column: str, by_pk: Mapping[int, int]) -> None:
    """Sets an integer column to a different value for each of these rows."""
    table, column = model._meta.db_table, connection.ops.quote_name(column)
    with connection.cursor() as cursor:
        for batch in batches(sorted(by_pk.items()), 10 * _BATCH):
            if connection.vendor == "postgresql":
                cursor.execute(
                    f"UPDATE {table} SET {column} = (pair ->> 1)::bigint "
                    f"FROM json_array_elements(%s) AS pair WHERE id = (pair ->> 0)::bigint",
                    [_json(batch)],
                )
            else:
                pairs = [(value, pk) for pk, value in batch]
                cursor.executemany(f"UPDATE {table} SET {column} = %s WHERE id = %s", pairs)


def _written_fields(model: type[models.Model]) -> "list[models.Field[Any, Any]]":
    return [one for one in model._meta.concrete_fields if not isinstance(one, models.BigAutoField)]


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _writer(field: "models.Field[Any, Any]") -> Callable[[Any], Any] | None:
    """Returns a converter for the field's values: to JSON, or to Django's spelling on SQLite."""
    if isinstance(field, LimitField):
        return field.get_prep_value
    if connection.vendor == "postgresql":
        return _postgresql_bytes if isinstance(field, models.BinaryField) else None
    if isinstance(field, models.DateField):
        return _sqlite_datetime if isinstance(field, models.DateTimeField) else date.isoformat
    return _json if isinstance(field, models.JSONField) else None


def _sqlite_datetime(value: datetime) -> str:
    return value.astimezone(UTC).isoformat(" ")[:-6]


def _postgresql_bytes(value: bytes) -> str:
    return f"\\x{value.hex()}"
