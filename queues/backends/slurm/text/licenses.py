"""`scontrol show licenses`."""

from queues.backends.slurm.text import layouts
from queues.scheduler.records import LicenseRecord
from queues.scheduler.strings import is_count

COMMAND = ("scontrol", "show", "licenses")


def parse(text: str) -> list[LicenseRecord]:
    """Those of 25.05 and later that belong to nodes are left out."""
    blocks = map(layouts.pairs, layouts.blocks(text, "LicenseName"))
    return [
        LicenseRecord(name=one["LicenseName"], total=int(one["Total"]), free=int(one["Free"]))
        for one in blocks
        if is_count(one.get("Total", "")) and is_count(one.get("Free", ""))
        if one.get("Nodes", "(null)") == "(null)"
    ]
