"""This module parses `scontrol show topology`."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

from queues.backends.slurm.text import formats
from queues.backends.slurm.values import numbers
from queues.scheduler import hostlist
from queues.scheduler.backend import ReadResult, read_each
from queues.scheduler.records import SwitchRecord

COMMAND = ("scontrol", "show", "topology")


def named_by(partitions: str) -> list[str]:
    """Lists the topologies that partitions have of their own, which they can from 25.05."""
    return sorted(set(re.findall(r"^ +Topology=(\w\S*)$", partitions, re.MULTILINE)))


def parse(replies: Mapping[str, str]) -> ReadResult[SwitchRecord]:
    """Parses the replies, which are keyed by topology. The default topology's name is blank."""
    parents, sizes = defaultdict[tuple[str, str], list[str]](list), defaultdict[str, set[int]](set)
    lines = [(name, line) for name, text in replies.items() for line in text.splitlines()]
    for topology, line in lines:
        fields = formats.pairs(line)
        with suppress(ValueError):
            sizes[topology] |= {numbers.small(fields.get("BlockSize", 0))} - {0}
            for child in hostlist.expand(fields.get("Switches", "")):
                parents[topology, child].append(formats.block_name(line))

    def tops(topology: str, switch: str) -> tuple[str, ...]:
        above = [switch]
        for one in above:
            above += [parent for parent in parents[topology, one] if parent not in above]
        return tuple(sorted(one for one in above if not parents[topology, one]))

    def name(leaf: tuple[str, str]) -> str:
        return f"{leaf[0]}/" * bool(leaf[0]) + formats.block_name(leaf[1])

    def read(leaf: tuple[str, str]) -> SwitchRecord:
        topology, line = leaf
        fields, kind = formats.pairs(line), line.partition("Name=")[0].lower()
        return SwitchRecord(
            name=name(leaf),
            nodelist=hostlist.checked(fields.get("Nodes", "")),
            topology=topology,
            kind=kind,
            top_switches=tops(topology, formats.block_name(line)) if kind == "switch" else (),
            block_index=numbers.small(fields.get("BlockIndex", "0")),
            block_sizes=tuple(sorted(sizes[topology])),
        )

    return read_each((one for one in lines if _is_leaf(one[1])), read, name)


def _is_leaf(line: str) -> bool:
    if line.startswith("SwitchName="):
        return formats.pairs(line).get("Level") == "0"
    return line.startswith(("BlockName=", "RingName=", "TorusName="))
