"""This module describes a plan to the person who has to approve it."""

import difflib
from collections.abc import Iterable, Iterator

from portal.provision import files, render
from portal.provision.facts import Facts
from portal.provision.plan import Changes, Plan


def describe(plan: Plan) -> Iterator[str]:
    cluster = plan.cluster
    extras = {"accounting": cluster.accounting, "containers": cluster.containers}
    slurm = f"Slurm {cluster.release}" if cluster.release else "the distribution's Slurm"
    yield f"Cluster {cluster.name}: " + ", ".join([slurm, *filter(extras.get, extras)])
    for one in plan.changes:
        node = one.node
        role = "controller and node" if node is cluster.controller else "node"
        yield ""
        yield f"{node.name} ({node.destination}): {role}, at {cluster.addresses[node.name]}"
        yield f"  {_hardware(node)}"
        yield from (f"  - {step}" for step in list(_steps(plan, one)) or ["nothing to change"])
    if notes := [f"Note: {note}" for note in _notes(plan)]:
        yield from ("", *notes)


def differences(plan: Plan) -> Iterator[str]:
    """Yields the diff of each file without secrets, once for all hosts on which it is the same."""
    places: dict[tuple[str, ...], list[str]] = {}
    for one in plan.changes:
        for path, file in one.files.items():
            if file.is_secret or path == files.RECORD:
                continue
            old = one.node.files.get(path, files.File(b""))
            texts = [files.body(version.text).splitlines() for version in (old, file)]
            lines = list(difflib.unified_diff(texts[0], texts[1], n=0, lineterm=""))[2:]
            changed = (line for line in lines if not line.startswith("@@"))
            places.setdefault((path, *changed), []).append(one.node.name)
    for (path, *lines), names in places.items():
        yield from ("", f"{path} on {', '.join(names)}:", *(f"  {line}" for line in lines))


def _hardware(node: Facts) -> str:
    shape = node.shape
    return (
        f"{node.system}, {'with' if node.systemd else 'without'} systemd; {shape.cpus} CPUs "
        f"({shape.sockets} x {shape.cores} cores x {shape.threads} threads), "
        f"{node.memory_mib} MiB, {render.gres(node) or 'no GPU'}"
    )


def _steps(plan: Plan, one: Changes) -> Iterator[str]:
    login = plan.inventory.login
    if one.packages:
        yield f"install {', '.join(one.packages)}"
    if one.container_parts:
        yield f"install {' and '.join(one.container_parts)} from NVIDIA's GitHub"
    if one.adds_user:
        yield f"add the user {login.user}, with uid {login.uid} and no password"
    if one.names is not None:
        names = ", ".join(line.split()[1] for line in one.names)
        yield f"list {names} in {files.HOSTS}" if names else f"take our lines from {files.HOSTS}"
    if one.files:
        yield f"write {', '.join(one.files)}"
    if running := [name for name in plan.to_stop(one) if name in one.node.running]:
        yield f"restart {', '.join(reversed(running))}"
    if one.stopped:
        yield f"start {', '.join(one.stopped)}"


def _notes(plan: Plan) -> Iterator[str]:
    cluster, inventory = plan.cluster, plan.inventory
    for later, first in inventory.duplicates.items():
        yield f"{later} is the same machine as {first}, and counts once."
    for name in cluster.before.nodes if cluster.before else ():
        if name not in cluster.addresses:
            yield f"{name} leaves the cluster. It keeps the munge key: wipe it if it changes hands."
    if cluster.accounting and not cluster.controller.release:
        yield (
            "apt's package lists name no Slurm yet. If they have slurm-wlm-mysql-plugin once "
            "they are updated, that is installed too."
        )
    if inventory.login.uid == 0:
        yield "Jobs from the dashboard would run as root. Better log in as a user who has sudo."
    if apart := _names(n for n in cluster.nodes if n.name not in cluster.sharing):
        yield (
            f"The folder in which benchmarks run is not shared with {apart}. So the default "
            f"partition, `{render.SHARED}`, holds only {', '.join(cluster.sharing)}; "
            f"`{render.ALL}` holds every node. Share the home, then run this again."
        )
    if not cluster.is_confined:
        yield (
            "Jobs are not confined to their CPUs, memory and GPUs. That needs cgroup v1, "
            "or v2 with systemd, on every host."
        )
        if mixed := _names(
            n for n in cluster.nodes if any(at != gpu.index for at, gpu in enumerate(n.gpus))
        ):
            yield (
                f"Slurm numbers the GPUs of {mixed} otherwise than nvidia-smi does, so there "
                "CUDA_VISIBLE_DEVICES can name another GPU than the one that a job was given."
            )
    if bare := _names(n for n in cluster.nodes if not n.systemd):
        yield f"There is no systemd on {bare}. After a reboot, run this again to start the daemons."
    if unusable := _names(n for n in cluster.nodes if n.unusable_gpus):
        yield (
            f"GPUs on {unusable} are left out: they are in MIG mode, or nvidia-smi does not "
            "work. Mend that, then run this again."
        )
    lacking = _names(
        n for n in cluster.nodes if n.gpus and "nvidia-container-cli" not in n.programs
    )
    if cluster.containers and lacking:
        yield f"For GPUs in containers, install NVIDIA's libnvidia-container-tools on {lacking}."
    looped = _names(
        node
        for node in cluster.nodes
        if inventory.peers[node.destination].resolves.get(node.name, "").startswith("127.")
    )
    if looped and cluster.nodes[1:]:
        yield (
            f"On {looped}, the host's own name means loopback. Slurm does not mind, but for "
            f"torchrun across nodes, take that line from {files.HOSTS} and run this again."
        )


def _names(nodes: Iterable[Facts]) -> str:
    return ", ".join(node.name for node in nodes)
