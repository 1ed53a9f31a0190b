"""This module builds the srun command that starts a job's tasks, in a container if there is one."""

import re

from launcher.core.resources import Resources
from launcher.core.shell import Path
from launcher.core.software import Software


def command(
    resources: Resources,
    software: Software,
    directory: str,
    *,
    mpi: bool = False,
    label: bool = False,
    once: bool = False,
    mount: str | None = "",
) -> list[str]:
    """Returns the command's words. `once` starts one task, which needs srun only for pyxis."""
    nodes, tasks = (1, 1) if once else (resources.nodes, resources.tasks_per_node)
    srun = [
        # Otherwise the survivors of a crash wait in a collective, and hold the nodes.
        *("srun", "--kill-on-bad-exit=1"),
        *(f"--nodes={nodes}", f"--ntasks={nodes * tasks}", f"--ntasks-per-node={tasks}"),
        # Slurm 22.05 does not pass this on to srun.
        f"--cpus-per-task={resources.cpus_per_node // tasks}",
        *([f"--mpi={software.mpi}"] if mpi and software.mpi else []),
        *(["--label"] if label else []),
    ]
    if not (image := software.container_image):
        return [] if once else srun
    mounts = [f"{one}:{one}" for one in (directory, mount) if one]
    for one in map(str.strip, software.container_mounts):
        mounts.append(one if ":" in one else f"{one}:{one}")
    if software.container_runtime == "pyxis":
        options = [
            f"--container-image={image}",
            f"--container-workdir={directory}",
            f"--container-mounts={','.join(mounts)}",
            # Without this, the image's own values would win over those that were set.
            *([f"--container-env={','.join(software.env)}"] if software.env else []),
        ]
        return [*srun, *map(Path, options)]
    is_amd = re.search(r"(?<![a-z])mi\d\d|amd|instinct", resources.gpu_model.lower())
    apptainer = [
        *("apptainer", "exec"),
        *((["--rocm"] if is_amd else ["--nv"]) if resources.gpus_per_node else []),
        *(word for mount in mounts for word in ("--bind", mount)),
        *("--pwd", directory, image),
    ]
    return [*([] if once else srun), *map(Path, apptainer)]
