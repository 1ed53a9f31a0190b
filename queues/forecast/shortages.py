"""This module says in words which resource the nodes are short of."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from queues import formatting, units
from queues.forecast.generic_resources import PARTS
from queues.forecast.node_table import Capacity, Hardware, NodePool, NodeTable
from queues.forecast.node_timeline import Timeline
from queues.forecast.requirements import NodeShare, Requirements
from queues.scheduler import hostlist
from queues.scheduler.records import UNLIMITED, GresRequest
from queues.snapshot.columns import Ints, group_by
from queues.units import counted

_CPUS, _MEMORY, _GPUS, _GRES = range(4)


def of_idle_nodes(needs: Requirements, table: NodeTable, rows: Ints) -> str:
    """Explains why these nodes would not do even if no job ran on them."""
    lacks = table.columns.layout.recode(needs.cores.lacks).take(rows)
    if (found := int(lacks.isin([""]).sum())) < min(needs.min_nodes, len(rows)):
        some = f"only {found:,} {_have(found)}" if found else "none has"
        return f"It needs nodes with {lacks.values[-1]}, and {some} that."
    rows = rows[lacks.isin([""])]
    amounts = table.by_hardware(lambda one: _amounts(needs.whole(one)), int)[rows].T
    text, rows = _of_each(needs, table, rows, amounts, "")
    if text:
        return text
    first, kinds = group_by(table.hardware_codes[rows])
    offers = [needs.offer(one, needs.whole(one)) for one in map(table.hardware, rows[first])]
    gpus = table.by_hardware(lambda one: one.gpus_of(needs.model), int)[rows]
    return _of_all(needs, table, rows, _shares(offers)[kinds], gpus, "")


def of_busy_nodes(needs: Requirements, pool: NodePool, timeline: Timeline) -> str:
    """Explains why the pool's nodes do not have room at present."""
    table, room = pool.table, timeline.room(needs)
    rows = pool.available[~table.columns.layout.map(needs.cores.lacks)[pool.available]]
    steps = room.steps.first[rows]
    amounts = np.array([free[steps] for free in (room.cpus, room.memory, room.gpus, *room.gres)])
    is_named = table.columns.name.isin(needs.required)[rows]
    if np.count_nonzero(is_named) == needs.min_nodes:  # it may add others, but needs these
        text, _ = _of_each(needs, table, rows[is_named], amounts[:, is_named], " free")
        if text:
            return text
    text, rows = _of_each(needs, table, rows, amounts, " free")
    if text:
        return text
    for reason, is_barred in room.barred.items():
        barred = is_barred[room.steps.first[rows]]
        if np.count_nonzero(~barred) < needs.min_nodes:
            return f"There is room on {_names(table, rows[barred])}, but {reason}."
        rows = rows[~barred]
    steps = room.steps.first[rows]
    is_own_kind = needs.cores.minds_sockets or needs.gres
    alike = [rows] if is_own_kind else [free[steps] for free in room.usable]
    first, kinds = group_by(table.hardware_codes[rows], *alike)
    offers = [
        needs.offer(one, room.capacity(one, step))
        for one, step in zip(map(table.hardware, rows[first]), steps[first].tolist(), strict=True)
    ]
    return _of_all(needs, table, rows, _shares(offers)[kinds], room.gpus[steps], " free")


def _shares(offers: Iterable[NodeShare | None]) -> Ints:
    return np.array([offer or (0, 0) for offer in offers])


def _of_each(
    needs: Requirements, table: NodeTable, rows: Ints, amounts: Ints, free: str
) -> tuple[str, Ints]:
    """Names the first resource that too few nodes have, or returns the nodes that have them all.

    `free` is " free" if the amounts are what is free now, and "" if they are of whole nodes.
    """
    count = needs.min_nodes
    if len(rows) < count:
        there_are = _there_are(len(rows))
        return f"It needs {counted(count, 'node')}, and {there_are} that it could use.", rows
    where = "on one node" if count == 1 else f"on each of {count} nodes"
    writers: list[tuple[int, Callable[[int], str]]] = [
        (_GPUS, lambda amount: formatting.gpus(amount, needs.model)),
        *((_GRES + at, partial(_gres, one)) for at, one in enumerate(needs.gres)),
        (_CPUS, lambda amount: counted(amount, "CPU")),
        (_MEMORY, units.size),
    ]
    taken, among = table.by_hardware(partial(_wanted, needs, bool(free)), int), ""
    caps = table.by_hardware(lambda one: needs.cores.with_idle_threads(one, needs.max_cpus), float)
    for at, write in writers:
        cap = caps[rows] if at == _CPUS else np.inf
        wanted, has = taken[rows, at], np.minimum(amounts[at], cap).astype(int)
        enough = has >= wanted
        found = int(np.count_nonzero(enough))
        if found < count and at == _CPUS and needs.is_exclusive and free:
            text = f"It needs {counted(count, 'whole node')}, and {_idle(found)}{among}."
            return " ".join((text, *_causes(needs, at, None))), rows
        if found < count:
            best = np.flatnonzero(~enough)[has[~enough].argmax()]
            node = table[rows.item(best)]
            if at == _MEMORY and write(wanted.item(best)) == write(has.item(best)):
                write = "{:,} MiB".format
            rest = f"the most{free}{among} is {write(has.item(best))}, on {node}"
            if found:
                rest = f"only {found:,}{among} {_have(found)} that{free}"
            elif not has[best]:
                rest = f"none{among} has any{free}"
            text = f"It needs {write(wanted.item(best))} {where}, and {rest}."
            if at == _CPUS and amounts[at, best] > has[best]:
                text += f" Partition {needs.partition} may use only so many of a node's CPUs."
            causes = _causes(needs, at, node.hardware) if at < _GRES or has[best] else ()
            return " ".join((text, *causes)), rows
        among = " of those with the GPUs" if at == _GPUS and found < len(rows) else among
        rows, amounts = rows[enough], amounts[:, enough]
    return "", rows


def _of_all(
    needs: Requirements, table: NodeTable, rows: Ints, offers: Ints, gpus: Ints, free: str
) -> str:
    """Explains why nodes that each have enough for a part of the job cannot take all of it."""
    shares, refusing = offers[offers.any(axis=1)], rows[~offers.any(axis=1)]
    if len(shares) < needs.min_nodes and (reason := needs.cores.rule(table.hardware(refusing[0]))):
        return f"There are enough CPUs{free} on {_names(table, refusing)}, but {reason}."
    most = len(shares) if needs.max_nodes > len(shares) else int(needs.max_nodes)
    within = f" on {counted(most, 'node')}" if most < len(shares) else ""
    tasks, found = np.sort(shares, axis=0)[::-1][:most].sum(axis=0).tolist()
    if found < needs.gpus:
        wanted = formatting.gpus(needs.gpus, needs.model)
        if (present := int(np.sort(gpus)[::-1][:most].sum())) > found:
            text = f"It needs {wanted}, and {_there_are(present)}{free}{within}, "
            return f"{text}but CPUs and memory beside them for only {found}."
        return f"It needs {wanted}, and {_there_are(found)}{free}{within}."
    if tasks < (needs.tasks or 0):
        return f"It has {needs.tasks:,} tasks, and there is{free} room for {tasks:,}{within}."
    if free and needs.max_cpus != UNLIMITED:
        text = f"Partition {needs.partition} may use only {needs.max_cpus} CPUs of a node"
        return f"{text}, and its running jobs leave too few of those."
    return f"The nodes that it needs do not have the{free} room."


def _causes(needs: Requirements, at: int, node: Hardware | None) -> Iterator[str]:
    """Yields the reasons why the request takes more of a resource than it asks for."""
    asked, shape = needs.asked, needs.shape
    for_gpus = needs.memory_for_gpus(node, needs.least) if node and at == _MEMORY else 0
    if node and for_gpus > needs.takes(node, needs.least).memory_mib:
        yield "Slurm looks for the default memory per GPU, unless the job has --mem-per-gpu."
    elif at == _MEMORY and shape.memory_mib == 0:
        cause = "it names no --mem" if asked.memory_mib is None else "of --mem=0 or no --mem"
        yield f"That is all of the node's memory, because {cause}."
    elif at == _MEMORY and asked.memory_mib is None and shape.memory_mib:
        per = "node" if shape.memory_per == "node" else shape.memory_per.upper()
        yield f"It names no --mem, and the default is {units.size(shape.memory_mib)} per {per}."
    if at >= _GRES and needs.gres[at - _GRES].name in PARTS and not needs.spans_gpus:
        yield "They have to be of one GPU."
    if at != _CPUS:
        return
    if needs.is_exclusive and not asked.exclusive:
        yield f"Partition {needs.partition} gives out only whole nodes."
    if not node:
        return
    if shape.cpus_per_gpu and not (asked.cpus_per_gpu or asked.tasks_per_gpu):
        yield f"The default is {counted(shape.cpus_per_gpu, 'CPU')} per GPU."
    if needs.is_exclusive:
        if shape.cpus_per_gpu:
            yield "With a whole node, its CPUs per GPU count for all of the node's GPUs."
        return
    if (shape.cpus_per_task, shape.min_cpus_per_node) != (
        asked.cpus_per_task,
        asked.min_cpus_per_node,
    ):
        whole = " It takes a whole node's memory." if shape.memory_mib == 0 else ""
        yield f"Slurm adds CPUs to keep its memory within MaxMemPerCPU.{whole}"
    if (shape.tasks_per_node or 0) > needs.least.tasks:
        yield "Each node must have room for all of --ntasks-per-node, even if it gets fewer."
    if needs.cores.whole_sockets:
        yield "Slurm gives out whole sockets here."
    elif needs.cores.leaves_threads(node):
        yield "That counts the threads of its cores that it leaves idle."


def _wanted(needs: Requirements, is_busy: bool, node: Hardware) -> tuple[int, ...]:
    taken = needs.takes(node, needs.least)._replace(gres=needs.gres_of(needs.least))
    built_with = 0 if is_busy else needs.shape.memory_mib or 0
    memory = max(taken.memory_mib, built_with, needs.memory_for_gpus(node, needs.least))
    cpus = max(taken.cpus, needs.cores.room_wanted(node) * node.threads_per_core)
    return _amounts(taken._replace(cpus=cpus, memory_mib=memory))


def _amounts(capacity: Capacity) -> tuple[int, ...]:
    return (*capacity[:3], *(count for _, count in capacity.gres))


def _gres(wanted: GresRequest, amount: int) -> str:
    if wanted.name == "gpu":
        return formatting.gpus(amount, wanted.type)
    name = f"{wanted.type} {wanted.name}".strip()
    return counted(amount, name) if wanted.name == "shard" else f"{amount:,} {name}"


def _names(table: NodeTable, rows: Ints) -> str:
    names = hostlist.compress(table.columns.name.at(np.sort(rows))) if len(rows) < 200 else ""
    return names if 0 < len(names) < 60 else counted(len(rows), "node")


def _there_are(count: int) -> str:
    return "there is 1" if count == 1 else f"there are {count or 'none'}"


def _have(count: int) -> str:
    return "has" if count == 1 else "have"


def _idle(count: int) -> str:
    return f"{count} {'is' if count == 1 else 'are'} idle" if count else "none is idle"
