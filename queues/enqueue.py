"""This module sends tasks to workers. The database holds the truth, so losing one is harmless."""

import logging
from typing import Any

from celery import Task
from django.conf import settings
from django.db import transaction

from queues.backends.settings import queue_name

logger = logging.getLogger(__name__)

EXPIRES_S = 30


def enqueue(task: "Task[Any, Any]", *arguments: object, near: str | None = None) -> None:
    """Queues the task after the commit. `near` names the cluster whose workers must run it."""
    workers = settings.CLUSTERS[near].workers if near in settings.CLUSTERS else ""
    queue = queue_name("collect" if task.name == "queues.tasks.collect" else "actions", workers)

    def send() -> None:
        try:
            task.apply_async(arguments, queue=queue, expires=EXPIRES_S, retry=False)
        except Exception as error:  # each broker has errors of its own
            logger.warning("The broker took no message; beat will send another. %s", error)

    transaction.on_commit(send)
