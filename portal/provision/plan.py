"""This module works out what has to change on each host, without touching any."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from portal.provision import Options, ProvisionError, checks, containers, files, render
from portal.provision.cluster import Cluster, Secrets, from_inventory
from portal.provision.facts import Facts, Peers
from portal.provision.files import File
from portal.provision.probing import Inventory

HOSTS_MARK = "# nodeglass provision"


@dataclass(frozen=True, slots=True, kw_only=True)
class Changes:
    node: Facts
    packages: Sequence[str]
    container_parts: Sequence[str]
    adds_user: bool
    names: Sequence[str] | None  # our lines of /etc/hosts, if they are to change
    files: Mapping[str, File]
    daemons: Sequence[str]  # all that it runs, in the order in which they start

    @property
    def installs(self) -> bool:
        return bool(self.packages or self.container_parts)

    @property
    def stopped(self) -> list[str]:
        return [name for name in self.daemons if name not in self.node.running]


@dataclass(frozen=True, slots=True)
class Plan:
    inventory: Inventory
    cluster: Cluster
    secrets: Secrets
    changes: Sequence[Changes]

    @property
    def restarts(self) -> bool:
        """All daemons must read one slurm.conf, and a package may restart one by itself."""
        return any(one.installs or set(one.files) - {files.RECORD} for one in self.changes)

    @property
    def is_empty(self) -> bool:
        return not any(
            one.installs or one.files or one.stopped or one.adds_user or one.names is not None
            for one in self.changes
        )

    def to_stop(self, one: Changes) -> list[str]:
        """Lists the daemons to stop, in order. MariaDB stays up, since it may serve others too."""
        kept = {"mariadb"} if files.MUNGE_KEY in one.files else {"mariadb", "munge"}
        return [name for name in reversed(one.daemons) if self.restarts and name not in kept]


def make(inventory: Inventory, options: Options, secrets: Secrets | None = None) -> Plan:
    cluster = from_inventory(inventory, options)
    if problems := list(checks.of_hosts(inventory, cluster, options)):
        raise ProvisionError(*problems)
    secrets = secrets or Secrets.of(cluster.controller)
    changes = []
    for node in cluster.nodes:
        wanted = render.configuration(cluster, node, secrets)
        problems += checks.of_files(node, wanted, secrets.munge_key)
        wanted[files.MUNGE_KEY] = File(secrets.munge_key, "munge", "600")
        wanted[files.RECORD] = cluster.record.file
        changes.append(_changes(cluster, node, inventory.peers[node.destination], wanted))
    if problems:
        raise ProvisionError(*problems)
    return Plan(inventory, cluster, secrets, changes)


def _changes(cluster: Cluster, node: Facts, peers: Peers, wanted: Mapping[str, File]) -> Changes:
    packages = ["munge", "slurmd", "slurm-client", "python3"]  # node-check is in Python
    daemons = ["munge"]
    if node is cluster.controller:
        packages.append("slurmctld")
        if cluster.accounting:
            packages += ["slurmdbd", "mariadb-server"]
            packages += ["slurm-wlm-mysql-plugin"] if node.has_mysql_package else []
            daemons += ["mariadb", "slurmdbd"]
        daemons.append("slurmctld")
    if cluster.is_confined and node.cgroups == "v2":
        packages.append("dbus")  # slurmd needs it to ask systemd for its cgroup.
    parts = containers.missing(node) if cluster.containers else ()
    packages += containers.PACKAGES if parts else ()
    return Changes(
        node=node,
        packages=[name for name in packages if name not in node.packages],
        container_parts=parts,
        adds_user=peers.uid is None,
        names=_names(cluster, node, peers),
        files={path: file for path, file in wanted.items() if node.files.get(path) != file},
        daemons=[*daemons, "slurmd"],
    )


def _names(cluster: Cluster, node: Facts, peers: Peers) -> list[str] | None:
    """Slurm goes by addresses, but MPI and torchrun look their peers up by name."""
    hosts = node.files.get(files.HOSTS, File(b""))
    ours = [line for line in hosts.text.splitlines() if line.endswith(HOSTS_MARK)]
    named = {word for line in ours for word in line.split()[1:2]}
    wanted = [
        f"{address} {name} {HOSTS_MARK}"
        for name, address in cluster.addresses.items()
        if name in named or name not in peers.resolves
    ]
    return None if wanted == ours else wanted
