"""The upkeep of the SQLite broker."""

import contextlib
import logging
import sqlite3
from pathlib import Path

from kombu import Connection

logger = logging.getLogger(__name__)


def create(url: str) -> None:
    """Processes that all start at once would race to create its tables and queues."""
    with Connection(url) as connection:
        for queue in ("actions", "collect"):
            connection.SimpleQueue(queue).close()


def prune(file: Path) -> None:
    """kombu keeps every message that it has delivered."""
    try:
        with contextlib.closing(sqlite3.connect(file)) as database, database:
            database.execute("DELETE FROM kombu_message WHERE NOT visible")
    except sqlite3.Error as error:
        logger.warning("The broker could not be pruned: %s", error)
