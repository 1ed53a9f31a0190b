"""Celery beat's scheduler."""

import logging
from typing import Any

from celery import beat
from django.conf import settings

logger = logging.getLogger(__name__)


class Ticker(beat.Scheduler):
    """Sends everything at every tick. Celery's own would stall for a clock that is set back."""

    def tick(self, *_: Any, **__: Any) -> float:
        try:
            for entry in settings.CELERY_BEAT_SCHEDULE.values():
                self.app.send_task(entry["task"], entry["args"], retry=False, **entry["options"])
        except Exception as error:  # each broker has errors of its own
            logger.error("The broker took no message: %s", error)
        return float(settings.TICK_S)
