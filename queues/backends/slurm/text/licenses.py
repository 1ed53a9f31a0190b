"""This module parses `scontrol show licenses`."""

from queues.backends.slurm.text import formats
from queues.backends.slurm.values.numbers import is_count
from queues.scheduler.records import LicenseRecord

COMMAND = ("scontrol", "show", "licenses")


def parse(text: str) -> list[LicenseRecord]:
    """Licenses that belong to nodes (from 25.05) are left out."""
    blocks = map(formats.pairs, formats.blocks(text, "LicenseName"))
    return [
        LicenseRecord(name=one["LicenseName"], total=int(one["Total"]), free=int(one["Free"]))
        for one in blocks
        if is_count(one.get("Total", "")) and is_count(one.get("Free", ""))
        if one.get("Nodes", "(null)") == "(null)"
    ]
