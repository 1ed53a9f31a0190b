"""This module describes the cluster that the hosts are to become."""

import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from portal.provision import Options, addresses, files
from portal.provision.facts import Facts
from portal.provision.files import Record
from portal.provision.probing import Inventory

NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")


@dataclass(frozen=True, slots=True)
class Secrets:
    munge_key: bytes = field(repr=False)
    database_password: str = field(repr=False)

    @classmethod
    def of(cls, controller: Facts) -> "Secrets":
        """Returns the secrets that the controller has, or new ones."""
        key, conf = map(controller.files.get, (files.MUNGE_KEY, files.DBD_CONF))
        password = re.search(r"^StoragePass=(\w+)$", conf.text if conf else "", re.MULTILINE)
        return cls(
            key.data if key and key.data else secrets.token_bytes(128),
            password[1] if password else secrets.token_hex(24),
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Cluster:
    name: str
    nodes: Sequence[Facts]
    addresses: Mapping[str, str]
    sharing: Sequence[str]  # the nodes that see the folder in which benchmarks run
    accounting: bool
    containers: bool
    before: Record | None

    @property
    def controller(self) -> Facts:
        return self.nodes[0]

    @property
    def release(self) -> str | None:
        return next((node.release for node in self.nodes if node.release), None)

    @property
    def is_confined(self) -> bool:
        """Slurm has one setting for all nodes, and gets its part of cgroup v2 from systemd."""
        return all(n.cgroups == "v1" or (n.cgroups == "v2" and n.systemd) for n in self.nodes)

    @property
    def record(self) -> Record:
        nodes = dict(self.addresses)
        return Record(self.name, self.controller.name, nodes, self.accounting, self.containers)


def from_inventory(inventory: Inventory, options: Options) -> Cluster:
    first = inventory.hosts[0]
    # The order of the others must not matter, or a run that lists them anew would restart them.
    nodes = [first, *sorted(inventory.hosts[1:], key=lambda node: (len(node.name), node.name))]
    records = (node.record for node in nodes)
    before = next((r for r in records if r and r.nodes and r.controller == first.name), None)
    known = before or Record(first.name.lower()[:40], first.name)
    preferred = {
        n.name: (addresses.host_of(n.destination), known.nodes.get(n.name, "")) for n in nodes
    }
    return Cluster(
        name=options.name or known.name,
        nodes=nodes,
        addresses=addresses.choose({node.name: node.interfaces for node in nodes}, preferred),
        sharing=[node.name for node in nodes if inventory.peers[node.destination].shares_runs],
        accounting=options.accounting or known.accounting,
        containers=options.containers or known.containers,
        before=before,
    )
