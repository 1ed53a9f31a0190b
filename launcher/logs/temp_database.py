"""This module keeps whatever grows with the size of a log in a temporary SQLite database."""

import sqlite3
import weakref
from statistics import fmean


def database(owner: object, table: str) -> sqlite3.Connection:
    """Opens a private database, which is deleted along with `owner`.

    SQLite keeps it in memory while it is small, and beyond that in a file that has no name.
    """
    connection = sqlite3.connect("", check_same_thread=False)
    weakref.finalize(owner, connection.close)
    connection.execute(f"CREATE TABLE {table}")
    return connection


def median(connection: sqlite3.Connection, query: str, *parameters: object) -> float | None:
    """Returns the exact median of the query's one column, which is named `value`."""
    values = f"FROM ({query}) WHERE value IS NOT NULL"
    (count,) = connection.execute(f"SELECT count(*) {values}", parameters).fetchone()
    if not count:
        return None
    middle = f"SELECT value {values} ORDER BY value LIMIT {2 - count % 2} OFFSET {(count - 1) // 2}"
    return fmean(value for (value,) in connection.execute(middle, parameters))
