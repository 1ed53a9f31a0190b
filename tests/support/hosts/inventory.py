"""Hosts as their answers to the probe, for planning without any."""

from dataclasses import replace

from portal.provision import Options, facts, plan
from portal.provision.facts import Login, Peers
from portal.provision.probing import Inventory

ADA = Login("ada", 1000, "ada", 1000, "/home/ada")


def host(name, number, files=None, **said):
    answers = {
        "time": "0",
        "name": f"{name}.example.org",
        "os": 'PRETTY_NAME="Ubuntu 24.04"\nID=ubuntu\nID_LIKE=debian',
        "systemd": "",
        "cgroups": "v2",
        "cpus": "# Core,Socket\n0,0\n1,0\n0,0\n1,0",
        "memory": "MemTotal: 16777216 kB",
        "addresses": f"2: eth0    inet 10.0.0.{number}/24 brd 10.0.0.255 scope global eth0",
        "slurm_offered": "23.11.4-1.2ubuntu5",
    } | said
    encoded = {key: value.encode() for key, value in answers.items() if value is not None}
    return replace(facts.read(name, encoded, 0), files=files or {})


def planned(*hosts, peers=None, **options):
    usual = Peers(ADA.uid, ADA.user, True, {one.name: "10.0.0.9" for one in hosts})
    known = {one.destination: replace(usual, **(peers or {}).get(one.name, {})) for one in hosts}
    return plan.make(Inventory(hosts, ADA, known, frozenset(), {}), Options(**options))


def after(done):
    """The hosts as this plan leaves them."""
    return [
        replace(
            one.node,
            files={**one.node.files, **one.files},
            packages=one.node.packages | set(one.packages),
            running=frozenset(one.daemons),
        )
        for one in done.changes
    ]
