"""This module parses `scontrol show topology`."""

from queues.backends.slurm.text import formats
from queues.scheduler import hostlist
from queues.scheduler.backend import ReadResult, read_each
from queues.scheduler.records import SwitchRecord

COMMAND = ("scontrol", "show", "topology")


def parse(text: str) -> ReadResult[SwitchRecord]:
    lines = (line for line in text.splitlines() if _is_leaf(line))
    return read_each(lines, _switch, formats.block_name)


def _is_leaf(line: str) -> bool:
    if line.startswith("SwitchName="):
        return formats.pairs(line).get("Level") == "0"
    return line.startswith(("BlockName=", "RingName=", "TorusName="))


def _switch(line: str) -> SwitchRecord:
    nodelist = hostlist.checked(formats.pairs(line).get("Nodes", ""))
    return SwitchRecord(name=formats.block_name(line), nodelist=nodelist)
