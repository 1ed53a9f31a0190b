"""These checks say why the hosts cannot be made a cluster as they are."""

import re
from collections.abc import Iterator, Mapping

from portal.provision import Options, files
from portal.provision.cluster import Cluster
from portal.provision.facts import Facts, Login, Peers
from portal.provision.files import File
from portal.provision.probing import Inventory

OLDEST = "22.05"
_NODE_NAME = re.compile(r"(?!(all|default)$)[a-z0-9][a-z0-9_-]{0,62}", re.IGNORECASE | re.ASCII)
_DEBIANS_SLURM_UID = 64030
_CLOCKS_AGREE_WITHIN_S = 120  # munge's credentials last 300


def of_hosts(inventory: Inventory, cluster: Cluster, options: Options) -> Iterator[str]:
    for node in cluster.nodes:
        problems = (
            *_system(node, cluster),
            *_name_and_address(node, cluster),
            *_user(inventory.login, inventory.peers[node.destination]),
        )
        yield from (f"{node.destination}: {problem}" for problem in problems)
    yield from _mismatches(cluster)
    yield from _membership(cluster, options)


def of_files(node: Facts, wanted: Mapping[str, File], munge_key: bytes) -> Iterator[str]:
    for path in wanted:
        if (found := node.files.get(path)) is None or found.is_ours:
            continue
        if not found.was_ours:
            problem = "was not written by Nodeglass. To have it replaced, move it away."
        elif path == files.SLURM_CONF:
            problem = (
                f"has been edited. Put your lines in {files.LOCAL_CONF} on the first host, "
                "and move this file away."
            )
        else:
            problem = "has been edited. Undo that, or move it away to have it written anew."
        yield f"{node.destination}: {path} {problem}"
    key = node.files.get(files.MUNGE_KEY)
    if key and key.data != munge_key and not node.record:
        yield (
            f"{node.destination}: it has a munge key of its own. "
            f"If nothing there uses it, move {files.MUNGE_KEY} away."
        )


def _system(node: Facts, cluster: Cluster) -> Iterator[str]:
    if not node.is_debian:
        yield f"it runs {node.system}. Only Debian and Ubuntu can be provisioned."
    if node.release and node.release < OLDEST:
        yield (
            f"{node.system} has Slurm {node.release}, and Nodeglass needs {OLDEST}. "
            "Upgrade it to Debian 12, Ubuntu 24.04 or later."
        )
    for program in ("slurmd", "slurmctld"):
        if program in node.programs and program not in node.packages:
            yield (
                f"{node.programs[program]} is not from the distribution's package. Remove that "
                "Slurm, or declare its cluster in nodeglass.toml instead."
            )
    if not node.record and (daemons := sorted(d for d in node.running if d.startswith("slurm"))):
        yield f"it runs a Slurm that Nodeglass did not set up. Stop {' and '.join(daemons)} first."
    if abs(apart := node.clock_ahead_s - cluster.controller.clock_ahead_s) > _CLOCKS_AGREE_WITHIN_S:
        yield f"its clock is {abs(apart):.0f} s from the first host's, too far for munge. Set both."


def _name_and_address(node: Facts, cluster: Cluster) -> Iterator[str]:
    rename = "Give it another with `sudo hostnamectl set-hostname NAME`."
    namesake = next(other for other in cluster.nodes if other.name.lower() == node.name.lower())
    if not _NODE_NAME.fullmatch(node.name) or (node.name == "localhost" and cluster.nodes[1:]):
        yield f"its name, {node.name!r}, cannot be a node's. {rename}"
    elif namesake is not node:
        yield f"its name, {node.name}, is also that of {namesake.destination}. {rename}"
    elif node.name not in cluster.addresses:
        yield "it has no IPv4 address of its own. Put the hosts on one network, or in a VPN."
    record = node.record
    if files.RECORD in node.files and not record:
        yield f"{files.RECORD} is damaged. Copy it from another node, or remove it."
    elif record and record.nodes and record.controller != cluster.controller.name:
        yield (
            f"it belongs to the cluster {record.name}, so list {record.controller} first. "
            f"To take it from there instead, remove its {files.RECORD} and {files.MUNGE_KEY}."
        )
    elif record and record.nodes and record.name != cluster.name:
        yield f"its cluster is named {record.name}, and cannot be renamed. Leave out --name."


def _user(login: Login, peers: Peers) -> Iterator[str]:
    """Slurm runs a job under the number that its user has where it was submitted."""
    if peers.uid not in (None, login.uid):
        yield (
            f"{login.user} has uid {peers.uid} here, but {login.uid} on the first host. Make them "
            f"the same: as another user, run `sudo usermod --uid NUMBER {login.user}`."
        )
    elif peers.uid is None and peers.uid_owner:
        yield (
            f"jobs of {login.user} would run as {peers.uid_owner}, who has uid {login.uid} here. "
            "Log in to the first host as a user whose uid is the same, or free, on all hosts."
        )


def _mismatches(cluster: Cluster) -> Iterator[str]:
    releases = {node.destination: node.release for node in cluster.nodes if node.release}
    if len(set(releases.values())) > 1:
        yield f"Slurm's versions differ: {_each(releases)}. Use one release of one system on all."
    uids = {node.destination: node.slurm_uid or _DEBIANS_SLURM_UID for node in cluster.nodes}
    if len(set(uids.values())) > 1:
        yield (
            f"The user slurm needs one uid, but has or would get {_each(uids)}. "
            f"Run `sudo usermod --uid {_DEBIANS_SLURM_UID} slurm` where it differs."
        )


def _membership(cluster: Cluster, options: Options) -> Iterator[str]:
    listed = {node.name for node in cluster.nodes}
    for name in cluster.before.nodes if cluster.before else ():
        if name not in listed and name not in options.forget:
            yield (
                f"The node {name} is part of {cluster.name}, but not among these hosts. "
                f"List it too, or drop it with --forget {name}."
            )
    for name in sorted(listed.intersection(options.forget)):
        yield f"{name} is both listed and to be forgotten. Leave out one."


def _each(values: Mapping[str, object]) -> str:
    return ", ".join(f"{value} on {host}" for host, value in values.items())
