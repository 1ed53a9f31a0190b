"""This module works out how much data a node's network links carry, from what its kernel says."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

# The kernel gives InfiniBand's signalling rate. Up to FDR, the line code takes a part of that.
# These are data rates per lane in Gb/s, from the InfiniBand Architecture Specification, volume 2.
LANE_GBIT_S = {"SDR": 2, "DDR": 4, "QDR": 8, "FDR10": 10, "FDR": 13.64}
_PORT = re.compile(r"(\w+)/ports/([0-9]+) (\w+) ([0-9.]{1,7}) Gb/sec(?: \(([0-9]+)X ?(\w*)\))?")
_KINDS = {"InfiniBand": "InfiniBand", "Ethernet": "RoCE"}


def fastest(markers: Mapping[str, Sequence[str]], used: Collection[str]) -> dict[str, Any] | None:
    """Returns the `kind`, `count` and `gbit_s` of the links that carry the most together.

    If `used` names RDMA ports, like mlx5_0:1, only those count. Plain Ethernet counts only on a
    node without RDMA ports.
    """
    ports = {}
    for found in filter(None, map(_PORT.fullmatch, markers.get("link", ()))):
        device, number, layer, rate, lanes, generation = found.groups()
        per_lane = LANE_GBIT_S.get(generation or "SDR") if layer == "InfiniBand" and lanes else None
        gbit_s = int(lanes) * per_lane if per_lane else float(rate)
        ports[f"{device}:{number}"] = _KINDS.get(layer, "RDMA"), gbit_s
    # NCCL joins the two ports of an adapter under a name of its own.
    is_named = used and all(name in ports for name in used)
    counts = Counter(link for name, link in ports.items() if not is_named or name in used)
    speeds = (word for line in markers.get("ethernet", ()) for word in line.split())
    counts = counts or Counter(("Ethernet", int(n) / 1000) for n in speeds if n.isdecimal())
    if not (counts := Counter({link: n for link, n in counts.items() if link[1] > 0})):
        return None
    kind, gbit_s = max(counts, key=lambda link: counts[link] * link[1])
    return {"kind": kind, "count": counts[kind, gbit_s], "gbit_s": gbit_s}
