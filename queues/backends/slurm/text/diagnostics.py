"""This module parses `sdiag`."""

import re

from queues.backends.slurm.values import diagnostics
from queues.scheduler.records import DiagnosticsRecord

COMMAND = ("sdiag",)

_PATTERNS = {
    "threads": r"Server thread count:\s*(\d{1,20})",
    "for_nodes": r"(?m)^Agent queue size:\s*(\d{1,20})",
    "for_accounting": r"DBD Agent queue size:\s*(\d{1,20})",
    "cycle_s": r"(?s)Main schedule statistics.*?Mean cycle:\s*(\d{1,20})",
    "backfill_cycle_s": r"(?s)Backfilling stats.*?Mean cycle:\s*(\d{1,20})",
}


def parse(text: str) -> DiagnosticsRecord:
    found = {name: re.search(pattern, text) for name, pattern in _PATTERNS.items()}
    return diagnostics.record({name: int(one[1]) for name, one in found.items() if one}, text)
