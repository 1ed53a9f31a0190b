"""Builds the srun command that starts a job's tasks, in a container if there is one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from launcher.core.resources import Resources
from launcher.core.shell import Path


@dataclass(frozen=True, kw_only=True)
class Launch:
    resources: Resources
    directory: str
    mpi_plugin: str
    runtime: str
    image: str
    mounts: Sequence[str]
    variables: Sequence[str]

    def __call__(
        self, *, mpi: bool = False, label: bool = False, once: bool = False, mount: str | None = ""
    ) -> list[str]:
        """Returns the command's words. `once` starts one task, which needs srun only for pyxis."""
        mounts = [*(f"{one}:{one}" for one in (self.directory, mount) if one), *self.mounts]
        by_pyxis = self.image and self.runtime == "pyxis"
        words = self._srun(mpi, label, once) if by_pyxis or not once else []
        if by_pyxis:
            return [*words, *map(Path, self._pyxis(mounts))]
        return [*words, *map(Path, self._apptainer(mounts))] if self.image else words

    def _srun(self, mpi: bool, label: bool, once: bool) -> list[str]:
        requested = self.resources
        nodes, tasks = (1, 1) if once else (requested.nodes, requested.tasks_per_node)
        return [
            # Otherwise the survivors of a crash wait in a collective, and hold the nodes.
            *("srun", "--kill-on-bad-exit=1"),
            *(f"--nodes={nodes}", f"--ntasks={nodes * tasks}", f"--ntasks-per-node={tasks}"),
            # Slurm 22.05 does not pass this on to srun.
            f"--cpus-per-task={requested.cpus_per_node // tasks}",
            *([f"--mpi={self.mpi_plugin}"] if mpi and self.mpi_plugin else []),
            *(["--label"] if label else []),
        ]

    def _pyxis(self, mounts: list[str]) -> list[str]:
        # Without --container-env, the image's own values would win over those that were set.
        return [
            f"--container-image={self.image}",
            f"--container-workdir={self.directory}",
            f"--container-mounts={','.join(mounts)}",
            *([f"--container-env={','.join(self.variables)}"] if self.variables else []),
        ]

    def _apptainer(self, mounts: list[str]) -> list[str]:
        is_amd = re.search(r"(?<![a-z])mi\d\d|amd|instinct", self.resources.gpu_model.lower())
        return [
            *("apptainer", "exec"),
            *((["--rocm"] if is_amd else ["--nv"]) if self.resources.gpus_per_node else []),
            *(word for mount in mounts for word in ("--bind", mount)),
            *("--pwd", self.directory, self.image),
        ]
