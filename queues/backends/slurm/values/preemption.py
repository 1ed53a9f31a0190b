"""This module reads the settings of preemption that a cluster, a partition and a QOS share."""

from collections.abc import Mapping

from queues.scheduler import parsing
from queues.scheduler.records import UNLIMITED
from queues.scheduler.settings import PreemptionRecord


def parse(fields: Mapping[str, str]) -> PreemptionRecord:
    """Parses the settings as scontrol or sacctmgr prints them. GraceTime may be plain seconds."""
    modes = parsing.names(fields.get("PreemptMode", "").lower().replace("disabled", "off"))
    return PreemptionRecord(
        modes=tuple(sorted(mode for mode in modes if mode != "cluster")),
        grace_s=_seconds(fields.get("GraceTime", "")) or 0,
        exempt_s=_seconds(fields.get("PreemptExemptTime", "")),
        qos=tuple(sorted(parsing.names(fields.get("Preempt", "")))),
    )


def _seconds(text: str) -> int | None:
    found = parsing.duration_s(f"0:{text}" if text.isdecimal() else text)
    return None if found is None or found == UNLIMITED else int(found)
