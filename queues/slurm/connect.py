"""Builds the backend of a Slurm cluster from its settings."""

from pathlib import Path

from queues.slurm.backend import Backend
from queues.slurm.text.backend import TextBackend
from queues.slurm.transports.local import LocalTransport
from queues.slurm.transports.ssh import SshTransport


def text_backend(
    *,
    runtime_dir: Path,
    timeout_s: float = 60,
    ssh: str | None = None,
    ssh_config: str | None = None,
    slurm_conf: str | None = None,
    slurm_bin: str | None = None,
) -> Backend:
    if ssh is None:
        return TextBackend(LocalTransport(slurm_conf=slurm_conf, slurm_bin=slurm_bin), timeout_s)
    transport = SshTransport(
        ssh,
        runtime_dir=runtime_dir,
        ssh_config=ssh_config,
        slurm_conf=slurm_conf,
        slurm_bin=slurm_bin,
    )
    return TextBackend(transport, timeout_s)
