"""This module parses `/slurm/diag`."""

import json
from datetime import datetime

from queues.backends.slurm.rest import fields
from queues.backends.slurm.rest.replies import Reply
from queues.backends.slurm.values import diagnostics
from queues.scheduler.backend import BackendError
from queues.scheduler.records import DiagnosticsRecord

_KEYS = {
    "threads": "server_thread_count",
    "for_nodes": "agent_queue_size",
    "for_accounting": "dbd_agent_queue_size",
    "cycle_s": "schedule_cycle_mean",
    "backfill_cycle_s": "bf_cycle_mean",
}


def parse(reply: Reply) -> DiagnosticsRecord:
    statistics = reply.part("statistics")
    found = {name: fields.count(statistics, key) for name, key in _KEYS.items()}
    # A mean is zero before the first cycle.
    told = {name: n for name, n in found.items() if n or (n == 0 and not name.endswith("_s"))}
    return diagnostics.record(told, json.dumps(statistics, indent=1))


def clock(reply: Reply) -> datetime:
    try:
        if found := fields.moment(reply.part("statistics"), "req_time"):
            return found
    except ValueError:
        pass
    raise BackendError("slurmrestd did not tell the controller's time.")
