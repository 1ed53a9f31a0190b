"""This module chooses the addresses by which the hosts reach each other, without trusting names."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from ipaddress import IPv4Interface

LOOPBACK = "127.0.0.1"
_OWN_BRIDGES = ("docker", "br-", "virbr", "lxcbr", "lxdbr", "cni", "podman")


def read(ip_addresses: str, ip_route: str, bare: str) -> tuple[IPv4Interface, ...]:
    """Returns a host's addresses, with that of the default route first."""
    outward = re.findall(r"\bdev (\S+)", ip_route)[:1]
    found = re.findall(r"^\d+: (\S+)\s+inet ([\d./]+)", ip_addresses, re.MULTILINE)
    found.sort(key=lambda pair: pair[0] not in outward)
    kept = [a for device, a in found if device in outward or not device.startswith(_OWN_BRIDGES)]
    return tuple(map(IPv4Interface, kept or re.findall(r"\b\d+(?:\.\d+){3}\b", bare)))


def choose(
    interfaces: Mapping[str, Sequence[IPv4Interface]], preferred: Mapping[str, Sequence[str]]
) -> dict[str, str]:
    """Picks an address for each host that has one. A host's `preferred` ones are tried in order."""
    if len(interfaces) == 1:
        return dict.fromkeys(interfaces, LOOPBACK)  # It outlasts any change of network.
    holders = Counter(ip for own in interfaces.values() for ip in {one.ip for one in own})
    usable = {name: [i for i in own if holders[i.ip] == 1] for name, own in interfaces.items()}

    def rank(name: str, one: IPv4Interface) -> tuple[int, int, bool]:
        wanted = [*preferred[name], str(one.ip)].index(str(one.ip))
        neighbours = sum(any(i.ip in one.network for i in own) for own in usable.values())
        return wanted, -neighbours, neighbours > 1 and not one.ip.is_private

    return {
        name: str(min((rank(name, one), place, one.ip) for place, one in enumerate(own))[2])
        for name, own in usable.items()
        if own
    }


def host_of(destination: str) -> str:
    return destination.removeprefix("ssh://").rpartition("@")[2].partition(":")[0]
