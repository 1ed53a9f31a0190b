"""The Celery application."""

import os
import warnings

from celery import Celery
from celery.exceptions import SecurityWarning

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
# Its advice to root, --uid, is no flag of ours; `doctor` says what to do instead.
warnings.filterwarnings("ignore", category=SecurityWarning)

app = Celery("nodeglass")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
app.set_default()
