"""This module says in words which resource the nodes are short of."""

from collections.abc import Callable

import numpy as np

from queues import formatting, units
from queues.forecast.node_table import Capacity, NodeTable
from queues.forecast.requirements import Requirements
from queues.snapshot.columns import Ints
from queues.units import counted

_CPUS, _MEMORY, _GPUS = range(3)


def describe(needs: Requirements, table: NodeTable, rows: Ints, amounts: Ints, free: str) -> str:
    """Explains why these nodes will not do. `amounts` has a row each of CPUs, memory and GPUs.

    `free` is " free" if the amounts are what is free now, and "" if they are of whole nodes.
    """
    count = needs.min_nodes
    if len(rows) < count:
        return f"It needs {counted(count, 'node')}, and {_there_are(len(rows))} that it could use."
    where = "on one node" if count == 1 else f"on each of {count} nodes"
    writers: list[tuple[int, Callable[[int], str], float]] = [
        (_GPUS, lambda amount: formatting.gpus(amount, needs.model), np.inf),
        (_CPUS, lambda amount: counted(amount, "CPU"), needs.max_cpus),
        (_MEMORY, units.size, needs.max_memory),
    ]
    taken, among = table.by_hardware(lambda one: needs.takes(one, needs.least), int), ""
    for at, write, cap in writers:
        wanted, has = taken[rows, at], np.minimum(amounts[at], cap).astype(int)
        enough = has >= wanted
        found = int(np.count_nonzero(enough))
        if found < count and at == _CPUS and needs.is_exclusive and free:
            return f"It needs {counted(count, 'whole node')}, and {_idle(found)}{among}."
        if found < count:
            best = np.flatnonzero(~enough)[has[~enough].argmax()]
            opening = f"It needs {write(wanted.item(best))} {where}"
            if found:
                return f"{opening}, and only {found:,}{among} {_have(found)} that{free}."
            if not has[best]:
                return f"{opening}, and none{among} has any{free}."
            node = table[rows.item(best)]
            return f"{opening}, and the most{free}{among} is {write(has.item(best))}, on {node}."
        among = " of those with the GPUs" if at == _GPUS and found < len(rows) else among
        rows, amounts = rows[enough], amounts[:, enough]
    return _of_totals(needs, table, rows, amounts, free)


def _of_totals(needs: Requirements, table: NodeTable, rows: Ints, amounts: Ints, free: str) -> str:
    """Explains why nodes that could each take a part of the job cannot take all of it."""
    offers = []
    for row, (cpus, memory, gpus) in zip(rows.tolist(), amounts.T.tolist(), strict=True):
        hardware = table.hardware(row)
        if offer := needs.offer(hardware, Capacity(cpus, memory, gpus, cpus >= hardware.cpus)):
            offers.append(offer)
    most = len(offers) if needs.max_nodes > len(offers) else int(needs.max_nodes)
    within = f" on {counted(most, 'node')}" if most < len(offers) else ""
    tasks, found = (sum(sorted((o[at] for o in offers), reverse=True)[:most]) for at in (0, 1))
    if found < needs.gpus:
        wanted = formatting.gpus(needs.gpus, needs.model)
        return f"It needs {wanted}, and {_there_are(found)}{free}{within}."
    if tasks < (needs.tasks or 0):
        return f"It has {needs.tasks:,} tasks, and there is{free} room for {tasks:,}{within}."
    return f"The nodes that it needs do not have the{free} room."


def _there_are(count: int) -> str:
    return "there is 1" if count == 1 else f"there are {count or 'none'}"


def _have(count: int) -> str:
    return "has" if count == 1 else "have"


def _idle(count: int) -> str:
    return f"{count} {'is' if count == 1 else 'are'} idle" if count else "none is idle"
