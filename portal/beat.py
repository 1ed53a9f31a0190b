"""This module has the scheduler that Celery beat runs."""

import logging
from typing import Any

from celery import beat
from django.conf import settings

logger = logging.getLogger(__name__)


class TickScheduler(beat.Scheduler):
    """It sends every task at every tick. Celery's own scheduler stalls if the clock is set back."""

    def tick(self, *_: Any, **__: Any) -> float:
        try:
            for entry in settings.CELERY_BEAT_SCHEDULE.values():
                self.app.send_task(entry["task"], entry["args"], retry=False, **entry["options"])
        except Exception as error:  # each broker has errors of its own
            logger.error("The broker took no message: %s", error)
        return float(settings.TICK_S)
