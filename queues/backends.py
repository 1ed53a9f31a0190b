"""How a configured cluster is reached. No Django."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

from queues.slurm.backend import Backend


@dataclass(frozen=True)
class ClusterSettings:
    """An entry of settings.CLUSTERS."""

    name: str
    route: str  # how it is reached, for people
    factory: str = "queues.slurm.connect.text_backend"
    options: Mapping[str, Any] = field(default_factory=dict)
    run_directory: str = "nodeglass/runs"  # on the cluster; relative to the user's home there
    simulated: bool = False  # every page says so

    @cached_property
    def backend(self) -> Backend:
        backend: Backend = resolve_name(self.factory)(**self.options)
        return backend

    @contextlib.contextmanager
    def connected(self, *, interactive: bool) -> Iterator[Backend]:
        """For commands: leaves the connection as it was found."""
        opened = self.backend.connect(interactive=interactive)
        try:
            yield self.backend
        finally:
            if opened:
                self.backend.disconnect()
