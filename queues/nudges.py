"""Messages to workers. The database holds the truth, so a lost one only costs time."""

import logging
from typing import Any

from celery import Task
from django.db import transaction

logger = logging.getLogger(__name__)

EXPIRES_S = 30


def nudge(task: "Task[Any, Any]", *arguments: object) -> None:
    def send() -> None:
        try:
            task.apply_async(arguments, expires=EXPIRES_S, retry=False)
        except Exception as error:  # each broker has errors of its own
            logger.warning("The broker took no message; beat will send another. %s", error)

    transaction.on_commit(send)
