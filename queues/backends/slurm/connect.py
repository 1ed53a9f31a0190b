"""This module builds the backend of a Slurm cluster from its settings."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from queues.backends.http_client import HttpClient
from queues.backends.slurm.combined import CombinedBackend
from queues.backends.slurm.rest.api import Api
from queues.backends.slurm.rest.backend import RestBackend
from queues.backends.slurm.rest.tokens import TokenFile
from queues.backends.slurm.text.backend import TextBackend
from queues.scheduler.backend import Backend
from queues.scheduler.transports import Transport
from queues.scheduler.transports.local import LocalTransport
from queues.scheduler.transports.ssh import SshTransport
from queues.scheduler.transports.ssh_logins import UserLogin


def backend(**options: Any) -> Backend:
    return rest_backend(**options) if "rest" in options else text_backend(**options)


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
    """`route` holds the options of the text backend, if the cluster has one as well."""
    api = Api(HttpClient(rest, ca_file), TokenFile(token_file), timeout_s)
    by_rest = RestBackend(api, private_data, groups)
    return (
        CombinedBackend(by_rest, text_backend(timeout_s=timeout_s, **route)) if route else by_rest
    )


def text_backend(
    *,
    runtime_dir: Path,
    timeout_s: float = 60,
    ssh: str | None = None,
    ssh_config: str | None = None,
    slurm_conf: str | None = None,
    slurm_bin: str | None = None,
    act_as: str | None = None,
    ssh_ca: str | None = None,
) -> Backend:
    @lru_cache(maxsize=1024)  # each remembers its login shell's environment
    def transport(login: UserLogin | None) -> Transport:
        if ssh is None:
            return LocalTransport(slurm_conf=slurm_conf, slurm_bin=slurm_bin)
        return SshTransport(
            ssh,
            runtime_dir=runtime_dir,
            ssh_config=ssh_config,
            slurm_conf=slurm_conf,
            slurm_bin=slurm_bin,
            login=login,
        )

    own = transport(None)

    def delegation(user: str, private_key: str) -> tuple[Transport, Sequence[str]]:
        if act_as == "ssh" and ssh:
            return transport(UserLogin(user, private_key, ssh_ca)), ()
        return own, ("sudo", "--non-interactive", f"--user={user}", "--")

    return TextBackend(own, timeout_s, delegation if act_as else None)
