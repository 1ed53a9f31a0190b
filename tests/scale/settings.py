"""The real settings, but for the backend of the cluster `big`."""

import os
from dataclasses import replace
from datetime import UTC, datetime

from portal.settings import *  # noqa: F403
from portal.settings import CLUSTERS
from queues.backends.settings import TelemetrySettings

os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"  # Playwright keeps an event loop running

if nodes := os.environ.get("GENERATED_NODES"):
    began = datetime.fromtimestamp(int(os.environ["GENERATED_AT"]), UTC)
    CLUSTERS["big"] = replace(
        CLUSTERS["big"],
        factory="tests.scale.cluster.Generated",
        options={"nodes": int(nodes), "began": began},
        telemetry=TelemetrySettings(
            "tests.scale.telemetry.Generated", {"nodes": int(nodes)}, "pci"
        ),
    )
