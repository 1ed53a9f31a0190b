"""slurmrestd for the bulk of the reading, and Slurm's commands for acting and what it lacks."""

from collections.abc import Sequence
from typing import Any

from queues.slurm.backend import Backend
from queues.slurm.records import CallRecord

_BY_REST = frozenset(
    {
        *("nodes", "partitions", "reservations", "licenses", "diagnostics"),
        *("jobs", "placements", "history", "recall", "usage", "report"),
    }
)


class Combined:
    def __init__(self, rest: Backend, commands: Backend) -> None:
        self._rest, self._commands = rest, commands

    def take_calls(self) -> Sequence[CallRecord]:
        return [*self._rest.take_calls(), *self._commands.take_calls()]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._rest if name in _BY_REST else self._commands, name)
