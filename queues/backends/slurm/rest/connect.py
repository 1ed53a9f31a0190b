"""Builds the backend of a cluster that is read through slurmrestd."""

from collections.abc import Sequence
from typing import Any

from queues.backends.slurm.connect import text_backend
from queues.backends.slurm.rest.api import Api
from queues.backends.slurm.rest.backend import RestBackend
from queues.backends.slurm.rest.combined import Combined
from queues.backends.slurm.rest.tokens import TokenFile
from queues.backends.slurm.rest.wire import HttpWire
from queues.scheduler.backend import Backend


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
