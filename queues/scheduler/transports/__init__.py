"""A transport runs a command on a cluster, on this machine or over ssh."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

# A command keeps only these of its user's environment. Variables such as SQUEUE_USERS or
# SBATCH_PARTITION would change results silently, and a job must not inherit our secrets.
KEPT_VARIABLES = (
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "LD_LIBRARY_PATH",
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
)


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    output: bytearray  # it can be 150 MB, so is not copied; as text, an emoji would quadruple it
    stderr: str

    @property
    def stdout(self) -> str:
        return self.output.decode(errors="replace")


class Transport(Protocol):
    def connect(self, *, interactive: bool = False) -> bool: ...

    def disconnect(self) -> None: ...

    def run(
        self,
        command: Sequence[str],
        *,
        timeout_s: float,
        stdin: str = "",
        variables: Mapping[str, str] | None = None,
    ) -> Reply:
        """Returns the command's whole answer, whatever its exit status.

        Raises Interrupted if it may have run but the answer is incomplete, and another
        BackendError only if it never started.
        """


def clean_environment(
    inherited: Mapping[str, str], slurm_conf: str | None, slurm_bin: str | None
) -> dict[str, str]:
    environment = {name: inherited[name] for name in KEPT_VARIABLES if inherited.get(name)}
    path = environment.get("PATH", "/usr/local/bin:/usr/bin:/bin")
    environment["PATH"] = f"{slurm_bin}:{path}" if slurm_bin else path
    if slurm_conf:
        environment["SLURM_CONF"] = slurm_conf
    return environment | {"LC_ALL": "C", "TZ": "UTC"}
