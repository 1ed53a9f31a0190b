"""This module shows that the new cluster works, by running jobs as the user who will use it."""

import re
import time
from collections.abc import Sequence

from portal.provision import Log, ProvisionError, queue, render
from portal.provision.cluster import Cluster
from portal.provision.hosts import Host

REGISTER_WITHIN_S = 90
_NAME = "nodeglass-provision"
_SRUN = ("srun", f"--partition={render.ALL}", f"--job-name={_NAME}", "--chdir=/tmp")
_SMALL = ("--ntasks-per-node=1", "--time=2", "--immediate=60")
_FIREWALL = f"The hosts must reach each other on the TCP ports {render.PORTS}."
_FAILING = re.compile(r"\*|^unk|^down|^inval")


def verify(controller: Host, cluster: Cluster, say: Log) -> None:
    names = _ready_nodes(controller, cluster, say)
    try:
        if names and not queue.active_jobs(controller):
            _run_jobs(controller, cluster, names, say)
            return
    except ProvisionError:  # unless jobs that were waiting have taken the nodes first
        if not queue.active_jobs(controller) - queue.active_jobs(controller, f"--name={_NAME}"):
            raise
    say("No node is down. The test job was left out, since nodes are in use or drained.")


def _run_jobs(controller: Host, cluster: Cluster, names: Sequence[str], say: Log) -> None:
    say(f"Running a job on {', '.join(names)}")
    output = _job(controller, names, "printenv", "SLURMD_NODENAME")
    if sorted(output.split()) != sorted(names):
        raise ProvisionError(
            f"The test job was to hear from {', '.join(names)}, but got {output.split()}. "
            "See /var/log/slurm/slurmd.log on the others."
        )
    for node in cluster.nodes:
        if node.gpus and node.name in names:
            say(f"Running a job with all GPUs of {node.name}")
            _job(controller, [node.name], f"--gres=gpu:{len(node.gpus)}", "nvidia-smi", "-L")
    if cluster.containers:
        doing = "loading pyxis"
        if "--container-image" not in controller.run(doing, "command", "srun", "--help"):
            raise ProvisionError(
                "srun has not loaded pyxis. See that /etc/slurm/plugstack.conf includes "
                "/etc/slurm/plugstack.conf.d/*.conf."
            )
        _job(controller, names, "enroot", "version")


def _ready_nodes(controller: Host, cluster: Cluster, say: Log) -> list[str]:
    sinfo = ("sinfo", "-hN", f"--partition={render.ALL}", "--format=%N %T %E")
    deadline = time.monotonic() + REGISTER_WITHIN_S
    while True:
        lines = controller.run("asking for the nodes", "command", *sinfo).splitlines()
        rows = [line.split(" ", 2) for line in lines]
        failing = [row for row in rows if _FAILING.search(row[1])]
        if not failing:
            break
        if time.monotonic() > deadline:
            raise ProvisionError(
                *(
                    f"The node {name}, at {cluster.addresses.get(name)}, is {state} (reason: "
                    f"{reason}). See its /var/log/slurm/slurmd.log. {_FIREWALL}"
                    for name, state, reason in failing
                )
            )
        time.sleep(1)
    ready = []
    for name, state, reason in rows:
        if state.startswith(("drain", "fail", "maint", "reserved")):
            say(f"{name} is {state} (reason: {reason}), and is left so.")
        else:
            ready.append(name)
    return ready


def _job(controller: Host, names: Sequence[str], *command: str) -> str:
    srun = (*_SRUN, *_SMALL, f"--nodes={len(names)}", f"--nodelist={','.join(names)}", *command)
    try:
        return controller.run("the test job", "command", *srun, root=False, timeout_s=150)
    except ProvisionError as error:
        raise ProvisionError(f"{error} {_FIREWALL}") from error
