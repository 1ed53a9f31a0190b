"""This module makes a record of the controller's statistics, however they were read."""

from collections.abc import Mapping

from queues.scheduler.records import DiagnosticsRecord

_MAX_CHARACTERS = 50_000
_LABELS = {
    "threads": "Server threads",
    "for_nodes": "Messages waiting for nodes",
    "for_accounting": "Messages waiting for accounting",
    "cycle_s": "Scheduling cycle, mean",
    "backfill_cycle_s": "Backfill cycle, mean",
}


def record(told: Mapping[str, int], text: str) -> DiagnosticsRecord:
    """Builds the record from the statistics, whose cycle times Slurm gives in microseconds."""
    return DiagnosticsRecord(
        figures=tuple(
            (_LABELS[name], f"{n / 1000:,.1f} ms" if name.endswith("_s") else f"{n:,}")
            for name, n in told.items()
        ),
        amounts=tuple((name, n / 1e6 if name.endswith("_s") else n) for name, n in told.items()),
        text=text[:_MAX_CHARACTERS],
    )
