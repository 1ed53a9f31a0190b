"""This module configures the Celery application."""

import logging
import os
import warnings
from typing import Any

from celery import Celery, Task
from celery.exceptions import SecurityWarning
from celery.signals import setup_logging
from django.conf import settings
from django.db import InterfaceError, OperationalError
from django.urls import set_script_prefix

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
# These variables override Celery's settings, and in a person's shell they are another project's.
for _name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
    os.environ.pop(f"CELERY_{_name}", None)
# Celery advises root to use --uid, which we do not have; `doctor` says what to do instead.
warnings.filterwarnings("ignore", category=SecurityWarning)

logger = logging.getLogger(__name__)


class BaseTask(Task):  # type: ignore[type-arg]
    """A task logs one line if the database is down or full, and the next tick tries again."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        set_script_prefix(settings.FORCE_SCRIPT_NAME or "/")  # It is kept for each thread.
        try:
            return self.run(*arguments, **options)
        except (InterfaceError, OperationalError) as error:
            if self.request.is_eager:
                raise
            logger.error("The database failed in %s: %s", self.name, " ".join(str(error).split()))


@setup_logging.connect
def _keep_django_logging(**_: Any) -> None:
    logging.captureWarnings(True)


app = Celery("nodeglass", task_cls=BaseTask)
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
app.set_default()
