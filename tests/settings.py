"""The real settings, on a home of their own."""

import atexit
import os
import shutil
import tempfile
from dataclasses import replace
from datetime import timedelta

_FOR_TESTS = (
    "CORPUS",
    "HOSTS_CACHE",
    "LABS",
    "NANOTRON",
    "POSTGRESQL",
    "PROGRAMS",
    "SEED",
    "TORCH",
)
for name in [name for name in os.environ if name.startswith("NODEGLASS_")]:
    if name.removeprefix("NODEGLASS_") not in _FOR_TESTS:
        del os.environ[name]
os.environ["NODEGLASS_DATABASE_URL"] = os.environ.get("NODEGLASS_POSTGRESQL", "")
os.environ["NODEGLASS_HOME"] = tempfile.mkdtemp(prefix="nodeglass-test-")
atexit.register(shutil.rmtree, os.environ["NODEGLASS_HOME"], ignore_errors=True)
# Playwright keeps an event loop running in the thread that the tests use.
os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"

from portal.settings import *  # noqa: E402, F403

INSTALLED_APPS += ["allauth.socialaccount.providers.openid_connect"]  # noqa: F405
CLUSTERS = {}
HISTORY = replace(HISTORY, backfill=timedelta(days=30))  # noqa: F405
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]  # for speed
WHITENOISE_AUTOREFRESH = True
CELERY_BROKER_URL = "memory://"
CELERY_BROKER_TRANSPORT_OPTIONS = {}
