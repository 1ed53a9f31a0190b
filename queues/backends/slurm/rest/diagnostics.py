"""This module parses `/slurm/diag`."""

import json
from datetime import datetime

from queues.backends.slurm.rest import fields
from queues.backends.slurm.rest.replies import Reply
from queues.scheduler.backend import BackendError
from queues.scheduler.records import DiagnosticsRecord

_MAX_CHARACTERS = 50_000
_COUNTS = {
    "Server threads": "server_thread_count",
    "Messages waiting for nodes": "agent_queue_size",
    "Messages waiting for accounting": "dbd_agent_queue_size",
}
_MICROSECONDS = {
    "Scheduling cycle, mean": "schedule_cycle_mean",
    "Backfill cycle, mean": "bf_cycle_mean",
}


def parse(reply: Reply) -> DiagnosticsRecord:
    statistics = reply.part("statistics")
    figures = [
        (label, f"{found:,}")
        for label, key in _COUNTS.items()
        if (found := fields.count(statistics, key)) is not None
    ]
    figures += [
        (label, f"{found / 1000:,.1f} ms")
        for label, key in _MICROSECONDS.items()
        if (found := fields.count(statistics, key))  # zero before the first cycle
    ]
    text = json.dumps(statistics, indent=1)[:_MAX_CHARACTERS]
    return DiagnosticsRecord(figures=tuple(figures), text=text)


def clock(reply: Reply) -> datetime:
    try:
        if found := fields.moment(reply.part("statistics"), "req_time"):
            return found
    except ValueError:
        pass
    raise BackendError("slurmrestd did not tell the controller's time.")
