"""Builds the backend of a cluster that is read through slurmrestd."""

from collections.abc import Sequence
from typing import Any

from queues.slurm.backend import Backend
from queues.slurm.connect import text_backend
from queues.slurm.rest.api import Api
from queues.slurm.rest.backend import RestBackend
from queues.slurm.rest.combined import Combined
from queues.slurm.rest.tokens import TokenFile
from queues.slurm.rest.wire import HttpWire


def rest_backend(
    *,
    rest: str,
    token_file: str,
    ca_file: str | None = None,
    private_data: Sequence[str] | None = None,
    groups: Sequence[str] = (),
    timeout_s: float = 60,
    **route: Any,
) -> Backend:
    """`route`, if there is one, is the options of the text backend."""
    api = Api(HttpWire(rest, ca_file), TokenFile(token_file), timeout_s)
    backend = RestBackend(api, private_data, groups)
    return Combined(backend, text_backend(timeout_s=timeout_s, **route)) if route else backend
