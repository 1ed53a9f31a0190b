"""This module says in words which resource the nodes are short of."""

from collections import Counter
from collections.abc import Callable, Mapping

from queues import formatting, units
from queues.forecast.node_table import NodeInfo
from queues.forecast.node_timeline import Capacity
from queues.forecast.requirements import Requirements
from queues.units import counted


def describe(
    needs: Requirements,
    nodes: Counter[NodeInfo],
    capacities: Mapping[NodeInfo, Capacity],
    free: str,
) -> str:
    """`free` is " free" if the capacities are what is free now, and "" if they are whole nodes."""
    count = needs.min_nodes
    if nodes.total() < count:
        return (
            f"It needs {counted(count, 'node')}, and {_there_are(nodes.total())} that it could use."
        )
    where = "on one node" if count == 1 else f"on each of {count} nodes"

    def gpus(amount: int) -> str:
        return formatting.gpus(amount, needs.model)

    writers: list[tuple[int, Callable[[int], str], float]] = [
        (2, gpus, float("inf")),
        (0, lambda amount: counted(amount, "CPU"), needs.max_cpus),
        (1, units.size, needs.max_memory),
    ]
    among = ""
    for at, write, cap in writers:
        wanted = {node: needs.takes(node.hardware, needs.least)[at] for node in capacities}
        has = {node: int(min(capacities[node][at], cap)) for node in capacities}
        enough = {
            node: capacity for node, capacity in capacities.items() if has[node] >= wanted[node]
        }
        found = sum(nodes[node] for node in enough)
        if found < count and at == 0 and needs.is_exclusive and free:
            return f"It needs {counted(count, 'whole node')}, and {_idle(found)}{among}."
        if found < count:
            best = max((node for node in capacities if node not in enough), key=has.__getitem__)
            opening = f"It needs {write(wanted[best])} {where}"
            if enough:
                return f"{opening}, and only {found:,}{among} {_have(found)} that{free}."
            if not has[best]:
                return f"{opening}, and none{among} has any{free}."
            return f"{opening}, and the most{free}{among} is {write(has[best])}, on {best}."
        among = " of those with the GPUs" if at == 2 and len(enough) < len(capacities) else among
        capacities = enough
    each = (
        (needs.offer(node.hardware, capacity), nodes[node]) for node, capacity in capacities.items()
    )
    offers = [offer for offer, alike in each if offer for _ in range(alike)]
    most = len(offers) if needs.max_nodes > len(offers) else int(needs.max_nodes)
    within = f" on {counted(most, 'node')}" if most < len(offers) else ""
    tasks, found = (sum(sorted((o[at] for o in offers), reverse=True)[:most]) for at in (0, 1))
    if found < needs.gpus:
        return f"It needs {gpus(needs.gpus)}, and {_there_are(found)}{free}{within}."
    if tasks < (needs.tasks or 0):
        return f"It has {needs.tasks:,} tasks, and there is{free} room for {tasks:,}{within}."
    return f"The nodes that it needs do not have the{free} room."


def _there_are(count: int) -> str:
    return "there is 1" if count == 1 else f"there are {count or 'none'}"


def _have(count: int) -> str:
    return "has" if count == 1 else "have"


def _idle(count: int) -> str:
    return f"{count} {'is' if count == 1 else 'are'} idle" if count else "none is idle"
