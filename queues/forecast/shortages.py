"""In words: which resource the nodes are short of."""

from collections import Counter
from collections.abc import Callable, Iterable

from queues import formatting, units
from queues.forecast.node_timeline import Capacity, NodeTimeline
from queues.forecast.requirements import Requirements
from queues.units import counted


def alike(
    slots: Iterable[NodeTimeline], key: Callable[[NodeTimeline], object]
) -> Counter[NodeTimeline]:
    """The first of those with the same key stands for them all."""
    first: dict[object, NodeTimeline] = {}
    return Counter([first.setdefault(key(slot), slot) for slot in slots])


def describe(
    needs: Requirements,
    slots: Counter[NodeTimeline],
    room_of: Callable[[NodeTimeline], Capacity],
    free: str,
) -> str:
    """`free` is " free" where the rooms are what is free, and "" where they are whole nodes."""
    count, rooms = needs.min_nodes, {slot: room_of(slot) for slot in slots}
    if slots.total() < count:
        return (
            f"It needs {counted(count, 'node')}, and {_there_are(slots.total())} that it could use."
        )
    where = "on one node" if count == 1 else f"on each of {count} nodes"

    def gpus(amount: int) -> str:
        return formatting.gpus(amount, needs.model)

    writers: list[tuple[int, Callable[[int], str], float]] = [
        (2, gpus, float("inf")),
        (0, lambda amount: counted(amount, "CPU"), needs.most_cpus),
        (1, units.size, needs.most_memory),
    ]
    among = ""
    for at, write, cap in writers:
        wanted = {slot: needs.takes(slot.node, needs.least)[at] for slot in rooms}
        has = {slot: int(min(rooms[slot][at], cap)) for slot in rooms}
        enough = {slot: room for slot, room in rooms.items() if has[slot] >= wanted[slot]}
        found = sum(slots[slot] for slot in enough)
        if found < count and at == 0 and needs.is_exclusive and free:
            return f"It needs {counted(count, 'whole node')}, and {_idle(found)}{among}."
        if found < count:
            best = max((slot for slot in rooms if slot not in enough), key=has.__getitem__)
            opening = f"It needs {write(wanted[best])} {where}"
            if enough:
                return f"{opening}, and only {found:,}{among} {_have(found)} that{free}."
            if not has[best]:
                return f"{opening}, and none{among} has any{free}."
            return f"{opening}, and the most{free}{among} is {write(has[best])}, on {best.node}."
        among = " of those with the GPUs" if at == 2 and len(enough) < len(rooms) else among
        rooms = enough
    each = ((needs.offer(slot.node, room), slots[slot]) for slot, room in rooms.items())
    offers = [offer for offer, nodes in each if offer for _ in range(nodes)]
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
