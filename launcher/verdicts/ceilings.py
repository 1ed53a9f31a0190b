"""This module finds the most that a run's hardware allows. It never guesses the hardware."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from launcher.logs import gpus
from launcher.models import Run
from queues import units

_COLLECTIVES = ("nccl-tests", "torch-collectives")
# In these, a ring enters and leaves each node once, so all of a node's links add up.
_RINGS = ("all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce")
LARGE_MESSAGE = 128 << 20


@dataclass(frozen=True, slots=True)
class Ceiling:
    key: str  # of the figure
    limit: float  # in the figure's unit
    what: str  # as in "46% of what NVLink at 450 GB/s allows"
    can_be_reached: bool = True  # so that a small share of it is a fault


def of(reader: str, run: Run, figures: Mapping[str, float]) -> list[Ceiling]:
    """Returns the ceilings of a run's figures. The first is that of its headline."""
    if reader in _COLLECTIVES:
        return _of_collective(run, figures)
    links = run.system.get("links")
    if reader == "osu" and links and run.parameters.get("nodes") == 2:
        return _of_osu(run, links)
    gpu, mfu = gpus.find(run.gpu_model), figures.get("mfu_percent")
    if gpu and mfu and (rate := figures.get("tokens_per_s_per_gpu")):
        what = f"the {gpu.name}’s {gpu.tflops:,} TFLOP/s"
        limits = {"tokens_per_s_per_gpu": 100 * rate / mfu, "mfu_percent": 100}
        return [Ceiling(key, limit, what, can_be_reached=False) for key, limit in limits.items()]
    return []


def used_sockets(run: Run) -> str:
    """Says so if NCCL went between nodes without the RDMA links that they have."""
    kind = run.system.get("links", {}).get("kind", "Ethernet")
    if run.system.get("nccl_network") != "Socket" or run.parameters.get("nodes", 1) == 1:
        return ""
    return "" if kind == "Ethernet" else f"NCCL used sockets, not {kind}"


def _of_collective(run: Run, figures: Mapping[str, float]) -> list[Ceiling]:
    values, links = run.parameters, run.system.get("links")
    nodes, per_node = values.get("nodes"), values.get("ranks_per_node", values.get("gpus_per_node"))
    if values.get("backend") == "gloo" or not nodes:
        return []
    gpu = gpus.find(run.gpu_model)
    # Slurm's names do not tell an SXM module, which has NVLink, from a PCIe card.
    is_sxm = re.search("sxm|hbm3|b200|^nvidia h200$", run.gpu_model.lower())
    limits = []
    if gpu and gpu.nvlink_gb_s and is_sxm and (nodes == 1 or per_node != 1):
        limits.append((float(gpu.nvlink_gb_s), f"NVLink at {gpu.nvlink_gb_s} GB/s"))
    is_whole = per_node == run.system.get("gpus")
    if nodes > 1:
        # GB200 racks join nodes by NVLink, and a part of a node's GPUs uses a part of its links.
        if not links or values.get("collective") not in _RINGS or (gpu and gpu.name == "GB200"):
            return []
        # Between PCIe cards, the bus may be slower than the network.
        if (not is_whole and links["count"] > 1) or (per_node != 1 and not is_sxm):
            return []
        limits.append((links["count"] * links["gbit_s"] / 8, _name(links["count"], links)))
    if not limits:
        return []
    limit, what = min(limits)
    is_large = figures.get("largest_size_bytes", values.get("max_size", 0)) >= LARGE_MESSAGE
    keys = ("busbw_gb_s", "peak_busbw_gb_s")
    return [Ceiling(key, limit, what, is_large and is_whole) for key in keys]


def _of_osu(run: Run, links: Mapping[str, Any]) -> list[Ceiling]:
    ways = {"bw": 1, "bibw": 2}.get(run.parameters.get("test", ""))
    if not ways:
        return []
    one = ways * links["gbit_s"] * 1000 / 8
    # MPI may stripe a message over any number of links, so one link is the least to expect.
    what = f"one link of {_name(1, links)}" + " in both directions" * (ways - 1)
    is_large = run.parameters.get("max_size", 0) >= 1 << 20
    return [Ceiling("bandwidth_mb_s", one, what, is_large)]


def _name(count: int, links: Mapping[str, Any]) -> str:
    many = f"{count} × " if count > 1 else ""
    return f"{many}{units.figure(links['gbit_s'])} Gb/s {links['kind']}"
