"""`scontrol show licenses`."""

from queues.slurm.records import LicenseRecord
from queues.slurm.text import layouts

COMMAND = ("scontrol", "show", "licenses")


def parse(text: str) -> list[LicenseRecord]:
    """Those of 25.05 and later that belong to nodes are left out."""
    blocks = map(layouts.pairs, layouts.blocks(text, "LicenseName"))
    return [
        LicenseRecord(name=one["LicenseName"], total=int(one["Total"]), free=int(one["Free"]))
        for one in blocks
        if one.get("Total", "").isdecimal() and one.get("Free", "").isdecimal()
        if one.get("Nodes", "(null)") == "(null)"
    ]
