"""In words: which resource the nodes are short of."""

from collections import Counter
from collections.abc import Callable, Iterable

from queues import formatting, units
from queues.forecast.node_timeline import Room, Slot
from queues.forecast.requirements import Need
from queues.units import counted


def alike(slots: Iterable[Slot], key: Callable[[Slot], object]) -> Counter[Slot]:
    """The first of those with the same key stands for them all."""
    first: dict[object, Slot] = {}
    return Counter([first.setdefault(key(slot), slot) for slot in slots])


def describe(need: Need, slots: Counter[Slot], room_of: Callable[[Slot], Room], free: str) -> str:
    """`free` is " free" where the rooms are what is free, and "" where they are whole nodes."""
    count, rooms = need.min_nodes, {slot: room_of(slot) for slot in slots}
    if slots.total() < count:
        return (
            f"It needs {counted(count, 'node')}, and {_there_are(slots.total())} that it could use."
        )
    where = "on one node" if count == 1 else f"on each of {count} nodes"

    def gpus(amount: int) -> str:
        return formatting.gpus(amount, need.model)

    writers: list[tuple[int, Callable[[int], str], float]] = [
        (2, gpus, float("inf")),
        (0, lambda amount: counted(amount, "CPU"), need.most_cpus),
        (1, units.size, need.most_memory),
    ]
    among = ""
    for at, write, cap in writers:
        wanted = {slot: need.takes(slot.node, need.least)[at] for slot in rooms}
        has = {slot: int(min(rooms[slot][at], cap)) for slot in rooms}
        enough = {slot: room for slot, room in rooms.items() if has[slot] >= wanted[slot]}
        found = sum(slots[slot] for slot in enough)
        if found < count and at == 0 and need.is_exclusive and free:
            return f"It needs {counted(count, 'whole node')}, and {_idle(found)}{among}."
        if found < count:
            best = max((slot for slot in rooms if slot not in enough), key=has.__getitem__)
            needs = f"It needs {write(wanted[best])} {where}"
            if enough:
                return f"{needs}, and only {found:,}{among} {_have(found)} that{free}."
            if not has[best]:
                return f"{needs}, and none{among} has any{free}."
            return f"{needs}, and the most{free}{among} is {write(has[best])}, on {best.node}."
        among = " of those with the GPUs" if at == 2 and len(enough) < len(rooms) else among
        rooms = enough
    each = ((need.offer(slot.node, room), slots[slot]) for slot, room in rooms.items())
    offers = [offer for offer, nodes in each if offer for _ in range(nodes)]
    most = len(offers) if need.max_nodes > len(offers) else int(need.max_nodes)
    within = f" on {counted(most, 'node')}" if most < len(offers) else ""
    tasks, found = (sum(sorted((o[at] for o in offers), reverse=True)[:most]) for at in (0, 1))
    if found < need.gpus:
        return f"It needs {gpus(need.gpus)}, and {_there_are(found)}{free}{within}."
    if tasks < (need.tasks or 0):
        return f"It has {need.tasks:,} tasks, and there is{free} room for {tasks:,}{within}."
    return f"The nodes that it needs do not have the{free} room."


def _there_are(count: int) -> str:
    return "there is 1" if count == 1 else f"there are {count or 'none'}"


def _have(count: int) -> str:
    return "has" if count == 1 else "have"


def _idle(count: int) -> str:
    return f"{count} {'is' if count == 1 else 'are'} idle" if count else "none is idle"
