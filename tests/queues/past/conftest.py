import json
from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from queues import moments


@pytest.fixture(autouse=True)
def _everyones_history(settings):
    settings.HISTORY = replace(settings.HISTORY, everyone=True, backfill=timedelta(days=10))


@pytest.fixture
def nodes_at(command):
    """What `show nodes --at` prints, by the node's name."""

    def showing(moment):
        if isinstance(moment, timedelta):
            moment = timezone.now() - moment
        text = command("show", "nodes", "--json", "--at", moments.write(moment))
        return {node["name"]: node for node in json.loads(text.splitlines()[-1])}

    return showing
