"""The real settings, with a wrong clock. For the short drill, every wait is shorter too."""

import os
import time
from datetime import timedelta

import time_machine
from django.apps import AppConfig

from portal.settings import *  # noqa: F403
from portal.settings import INSTALLED_APPS

time_machine.travel(time.time() + int(os.environ["DRILL_CLOCK_AHEAD_S"])).start()


class Hurry(AppConfig):
    name = "tests.support.drill"

    def ready(self):
        from launcher.running import lifecycle, submission
        from portal.up import supervisor
        from queues.collector import schedule, sources
        from queues.db import leases

        leases.LIFETIME = timedelta(seconds=6)
        lifecycle.SEARCH_EVERY = submission.POSTPONE_FOR = timedelta(seconds=2)
        submission.MISSING_FOR = timedelta(seconds=5)
        submission.RESEND_AFTER = timedelta(seconds=30)
        schedule.MAX_RETRY_S, supervisor.MAX_DELAY_S = 4, 1
        for name, every_s in {"jobs": 4, "nodes": 4, "history": 8}.items():
            vars(sources.SOURCES[name])["every_s"] = every_s


if os.environ.get("DRILL_HURRIED"):
    INSTALLED_APPS.append(f"{__name__}.Hurry")
    TICK_S = 2
