"""The upkeep of the broker."""

import contextlib
import logging
import sqlite3
from pathlib import Path

from django.conf import settings
from kombu import Connection
from kombu.exceptions import OperationalError
from redis import RedisError

from portal.config import Config
from queues.backends.settings import KINDS_OF_WORK, queue_name

# For each queue. Far more than a worker takes before they expire, and about 20 MB.
MAX_MESSAGES = 20_000

logger = logging.getLogger(__name__)


def create(url: str) -> None:
    """For SQLite: processes that all start at once would race to create its tables and queues."""
    with Connection(url) as connection:
        for queue in KINDS_OF_WORK:
            connection.SimpleQueue(queue).close()


def prune(config: Config) -> None:
    try:
        if config.broker.kind == "sqlite" and config.broker.file:
            _forget_delivered(config.broker.file)
        elif config.is_shared:
            _drop_oldest(config)
    except (sqlite3.Error, OperationalError, RedisError) as error:
        logger.warning("The broker could not be pruned: %s", error)


def _forget_delivered(file: Path) -> None:
    with contextlib.closing(sqlite3.connect(file)) as database, database:
        database.execute("DELETE FROM kombu_message WHERE NOT visible")


def _drop_oldest(config: Config) -> None:
    """Messages for workers that are away would fill Redis."""
    options = settings.REDIS_OPTIONS
    with Connection(config.broker.url, transport_options=options) as connection:
        redis = connection.default_channel.client  # type: ignore[attr-defined]
        for workers in {"", *(cluster.workers for cluster in config.clusters.values())}:
            for kind in KINDS_OF_WORK:
                key = options["global_keyprefix"] + queue_name(kind, workers)
                redis.ltrim(key, 0, MAX_MESSAGES - 1)
