"""This module says what Celery beat sends. Each task only asks a worker to see what is due."""

import logging
from collections.abc import Iterator
from typing import Any

from celery import beat
from django.conf import settings

from queues.backends.settings import queue_name

logger = logging.getLogger(__name__)


def periodic_tasks() -> Iterator[tuple[str, str, list[str]]]:
    """Yields the name, the queue and the arguments of each task that a tick sends."""
    yield "queues.tasks.recover_lost_work", "actions", []
    yield "launcher.tasks.follow_runs", "actions", []
    if settings.CHANNELS:
        yield "portal.tasks.notify", "actions", []
    for workers in {cluster.workers for cluster in settings.CLUSTERS.values()}:
        yield "queues.tasks.store_calls", queue_name("actions", workers), []
    for name, cluster in settings.CLUSTERS.items():
        yield "queues.tasks.collect", queue_name("collect", cluster.workers), [name]


class TickScheduler(beat.Scheduler):
    """This scheduler sends every task at every tick.

    Celery's own scheduler stalls if the clock is set back.
    """

    def tick(self, *_: Any, **__: Any) -> float:
        try:
            for task, queue, arguments in periodic_tasks():
                self.app.send_task(task, arguments, queue=queue, expires=10, retry=False)
        except Exception as error:  # Each broker has errors of its own.
            logger.error("The broker took no message: %s", error)
        return float(settings.TICK_S)
