"""This module keeps the broker's queues from growing without bound."""

import logging
from typing import Any

from django.conf import settings
from kombu import Connection

from portal.config import Config
from queues.backends.settings import KINDS_OF_WORK, queue_name

# This is far more than a worker takes from one queue before the messages expire, and about 20 MB.
MAX_MESSAGES = 20_000

logger = logging.getLogger(__name__)


def connect(config: Config) -> Connection:
    options = {} if config.broker.kind == "sqlite" else settings.REDIS_OPTIONS
    return Connection(config.broker.url, transport_options=options)


def prune(connection: Connection, config: Config) -> None:
    """Creates any missing queue, and purges those that absent workers have let fill up.

    The SQLite broker keeps delivered messages until a purge, so there an idle queue is purged too.
    A message that arrives just then is lost, and the next tick makes up for it.
    """
    workers = {"", *(cluster.workers for cluster in config.clusters.values())}
    try:
        channel: Any = connection.default_channel
        for queue in (queue_name(kind, name) for kind in KINDS_OF_WORK for name in workers):
            waiting = channel.queue_declare(queue).message_count
            if waiting > MAX_MESSAGES or (config.broker.kind == "sqlite" and not waiting):
                channel.queue_purge(queue)
    except Exception as error:  # Each broker has errors of its own.
        logger.warning("The broker could not be pruned: %s", error)
