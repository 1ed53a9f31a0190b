"""This module parses `sdiag`."""

import re

from queues.scheduler.records import DiagnosticsRecord

COMMAND = ("sdiag",)

_MAX_CHARACTERS = 50_000
_COUNTS = {
    "Server threads": r"Server thread count:\s*(\d{1,20})",
    "Messages waiting for nodes": r"(?m)^Agent queue size:\s*(\d{1,20})",
    "Messages waiting for accounting": r"DBD Agent queue size:\s*(\d{1,20})",
}
_MICROSECONDS = {
    "Scheduling cycle, mean": r"(?s)Main schedule statistics.*?Mean cycle:\s*(\d{1,20})",
    "Backfill cycle, mean": r"(?s)Backfilling stats.*?Mean cycle:\s*(\d{1,20})",
}


def parse(text: str) -> DiagnosticsRecord:
    figures = [
        (label, f"{int(found[1]):,}")
        for label, pattern in _COUNTS.items()
        if (found := re.search(pattern, text))
    ]
    figures += [
        (label, f"{int(found[1]) / 1000:,.1f} ms")
        for label, pattern in _MICROSECONDS.items()
        if (found := re.search(pattern, text))
    ]
    return DiagnosticsRecord(figures=tuple(figures), text=text[:_MAX_CHARACTERS])
