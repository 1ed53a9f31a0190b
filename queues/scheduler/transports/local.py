"""This module runs commands on this machine."""

import os
from collections.abc import Mapping, Sequence

from queues.scheduler.transports import Reply, clean_environment, process


class LocalTransport:
    def __init__(self, *, slurm_conf: str | None = None, slurm_bin: str | None = None) -> None:
        self._environment = clean_environment(os.environ, slurm_conf, slurm_bin)

    def connect(self, *, interactive: bool = False) -> bool:
        return False

    def disconnect(self) -> None:
        pass

    def run(
        self,
        command: Sequence[str],
        *,
        timeout_s: float,
        stdin: str = "",
        variables: Mapping[str, str] | None = None,
    ) -> Reply:
        environment = {**self._environment, **(variables or {})}
        try:
            return process.run(command, environment=environment, timeout_s=timeout_s, stdin=stdin)
        except process.NotFound as error:
            raise process.NotFound(
                f"{error} Load Slurm's module before starting Nodeglass, or set the cluster's "
                "slurm_bin to the folder that holds Slurm's commands."
            ) from error
