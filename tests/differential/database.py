"""Gives a process that is not a test the tests' settings and an empty database."""

import fcntl
import hashlib
import logging
import os
import shutil
import tempfile
from pathlib import Path

import django
from django.conf import settings
from django.core.management import call_command
from django.db import connection


def set_up():
    """Migrating costs more than a small centre's requests, so the result is kept for the next."""
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    os.environ.pop("NODEGLASS_POSTGRESQL", None)
    django.setup()
    logging.getLogger("django.request").disabled = True
    sources = sorted(Path(__file__).parents[2].glob("*/migrations/*.py"))
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]
    kept = Path(tempfile.gettempdir(), f"nodeglass-{django.__version__}-{digest}.sqlite3")
    database = settings.DATABASES["default"]["NAME"]
    with kept.open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if kept.stat().st_size:
            shutil.copyfile(kept, database)
        else:
            call_command("migrate", verbosity=0)
            connection.close()
            shutil.copyfile(database, kept)
