"""This module finds which nodes stand together: on one switch, or by their names in one rack."""

import itertools
import re
import statistics
from collections import Counter, defaultdict
from functools import lru_cache

from queues.models import Cluster
from queues.scheduler import hostlist
from queues.snapshot.columns import Categorical

NONE = "-"  # in an address, for the nodes that are in no rack
_FEWEST_NODES = 8  # Smaller groups are chassis or blades, and would be too many to draw apart.
_NUMBER = re.compile("[0-9]+")

Switches = tuple[tuple[str, str], ...]  # each with its list of nodes


def leaf_switches(cluster: Cluster) -> Switches:
    switches = cluster.switches.filter(topology="").values_list("name", "nodelist")
    return cluster.shared(leaf_switches, lambda: tuple(switches))


@lru_cache(maxsize=8)
def switch_names(switches: Switches) -> dict[str, str]:
    """Returns, for each node, the names of the switches that it is on."""
    found = defaultdict(list)
    for name, nodelist in switches:
        for node in hostlist.expand(nodelist):
            found[node].append(name)
    return {node: " + ".join(names) for node, names in found.items()}


def of_nodes(names: Categorical[str], switches: Switches) -> Categorical[str]:
    """Returns the switch or rack of each node, which is blank where there is none."""
    racks = _racks(tuple(names.values), switches)
    return Categorical(racks.codes[names.codes], racks.values)


@lru_cache(maxsize=8)
def _racks(names: tuple[str, ...], switches: Switches) -> Categorical[str]:
    """Returns each node's rack, which is its switch if the switches divide the nodes.

    Otherwise a rack is the longest prefix of a name that enough nodes share.
    """
    on_switch = switch_names(switches)
    if _divides(racks := [on_switch.get(name, "") for name in names]):
        return Categorical.of(racks)
    ends = [[number.end() for number in _NUMBER.finditer(name)][:-1] for name in names]
    best = [""] * len(names)
    for depth in itertools.count():
        if all(len(own) <= depth for own in ends):
            break
        pairs = zip(names, ends, strict=True)
        racks = [name[: own[: depth + 1][-1]] if own else "" for name, own in pairs]
        best = racks if _divides(racks) else best
    return Categorical.of(best)


def _divides(racks: list[str]) -> bool:
    sizes = Counter(filter(None, racks))
    return len(sizes) > 1 and statistics.median(sizes.values()) >= _FEWEST_NODES
