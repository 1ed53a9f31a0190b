"""This backend reads most records from slurmrestd, and uses Slurm's commands for all else."""

from collections.abc import Sequence
from typing import Any

from queues.scheduler.backend import Backend, BackendError
from queues.scheduler.records import CallRecord, IdentityRecord

# Partitions are left to the commands, since some versions of slurmrestd omit which is the default.
_BY_REST = frozenset(
    {
        *("nodes", "reservations", "licenses", "diagnostics"),
        *("jobs", "placements", "history", "recall", "usage", "job_details", "token"),
    }
)


class CombinedBackend:
    def __init__(self, rest: Backend, commands: Backend) -> None:
        self._rest, self._commands = rest, commands

    def take_calls(self) -> Sequence[CallRecord]:
        return [*self._rest.take_calls(), *self._commands.take_calls()]

    def identify(self) -> IdentityRecord:
        """Both routes must lead to one cluster, or a job of one would be cancelled on the other."""
        found, by_rest = self._commands.identify(), self._rest.identify()
        has_other_hosts = by_rest.hosts and set(by_rest.hosts).isdisjoint(found.hosts)
        if by_rest.name not in ("", found.name) or has_other_hosts:
            raise BackendError(
                f"slurmrestd leads to {by_rest}, but Slurm's commands lead to {found}. "
                "Correct one of the two in nodeglass.toml."
            )
        return found

    def __getattr__(self, name: str) -> Any:
        return getattr(self._rest if name in _BY_REST else self._commands, name)
