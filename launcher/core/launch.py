"""This module builds the srun command that starts a job's tasks, in a container if there is one."""

import re
import shlex

from launcher.core.resources import Resources
from launcher.core.shell import Path
from launcher.core.software import Software

# `srun --mpi=list` also names plugins whose library is missing, so each one is tried instead.
_FIND_MPI_PLUGIN = """\
# The MPI plugin is Slurm's default or, if that is none, the first that srun can load.
_mpi=${SLURM_MPI_TYPE:-$(scontrol show config | sed -n 's/^MpiDefault *= *//p' || true)}
if [[ -z ${SLURM_MPI_TYPE:-} && ($_mpi == none || $_mpi == "(null)") ]]; then
    for _mpi in pmix pmi2 none; do
        srun --mpi=$_mpi --nodes=1 --ntasks=1 --ntasks-per-node=1 true &> /dev/null && break
    done
    export SLURM_MPI_TYPE=$_mpi
fi"""


def mpi_commands(software: Software) -> list[str]:
    """Returns commands that settle the MPI plugin, put its name in $_mpi and log it."""
    choice = f"_mpi={shlex.quote(software.mpi)}" if software.mpi else _FIND_MPI_PLUGIN
    return [choice, 'echo "nodeglass: mpi plugin ${_mpi:-not known}"']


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
