"""This module parses `scontrol show nodes`."""

import re
from dataclasses import replace
from functools import partial

from queues.backends.slurm.text import formats
from queues.backends.slurm.values import gpus, gres, numbers, printed_states, slurm_conf
from queues.scheduler import parsing
from queues.scheduler.backend import BackendError, ReadResult, read_each
from queues.scheduler.parsing import names, present
from queues.scheduler.records import LayoutRecord, NodeRecord
from queues.scheduler.usage import NodeLoadRecord

COMMAND = ("scontrol", "--all", "--details", "show", "nodes")

_NUMBER = re.compile(r"[0-9]{1,20}(\.[0-9]+)?")
_FREE_TEXT = re.compile(r"\n   (?:Reason|Comment|Extra)=")
# Further lines of a reason are indented past the keys.
_REASON = re.compile(r"^   Reason=(.*?)(?: \[([^\[\]]*)@([^\[\]@]*)\])?$((?:\n {10}.*)*)", re.M)


def parse(text: str) -> ReadResult[NodeRecord]:
    blocks = formats.blocks(text, "NodeName")
    if not blocks and "No nodes in the system" not in text:
        raise BackendError("scontrol listed no nodes, and did not say that there are none.")
    loads: dict[str, NodeLoadRecord] = {}
    return replace(read_each(blocks, partial(_node, loads), formats.block_name), loads=loads)


def _node(loads: dict[str, NodeLoadRecord], block: str) -> NodeRecord:
    fields = formats.pairs(_FREE_TEXT.split(block, maxsplit=1)[0])
    told = (_NUMBER.fullmatch(fields.get(key, "")) for key in ("CPULoad", "FreeMem"))
    loads[fields["NodeName"]] = numbers.node_load(*(float(one[0]) if one else None for one in told))
    state = printed_states.node_state(fields["State"])
    reason = _REASON.search(block)
    features = names(fields.get("AvailableFeatures", ""))
    active = names(fields["ActiveFeatures"]) if "ActiveFeatures" in fields else features
    return NodeRecord(
        name=fields["NodeName"],
        state=state.base or "UNKNOWN",
        flags=state.flags,
        reason=reason[1] + reason[4].replace("\n" + " " * 10, "\n") if reason else "",
        reason_user=(reason[2] or "") if reason else "",
        reason_at=numbers.timestamp(reason[3] or "") if reason else None,
        resumes_at=numbers.timestamp(fields.get("ResumeAfterTime", "")),
        cpus=numbers.small(fields.get("CPUEfctv") or fields["CPUTot"]),
        cpus_allocated=numbers.small(fields["CPUAlloc"]),
        memory_mib=parsing.whole(int(fields["RealMemory"]) - int(fields.get("MemSpecLimit", 0))),
        memory_allocated_mib=parsing.whole(fields["AllocMem"]),
        threads_per_core=numbers.counted_threads(
            int(fields["CPUTot"]),
            int(fields["Sockets"]) * int(fields["CoresPerSocket"]),
            int(fields["ThreadsPerCore"]),
        ),
        gpus=gpus.devices(fields["Gres"], fields.get("GresUsed", "")),
        gres=present(fields["Gres"]),
        features=features,
        partitions=names(fields.get("Partitions", "")),
        inactive_features=tuple(one for one in features if one not in active),
        other_gres=gres.others(fields["Gres"], fields.get("GresUsed", "")),
        layout=LayoutRecord(
            sockets=numbers.small(fields["Sockets"]),
            cores_per_socket=numbers.small(fields["CoresPerSocket"]),
            threads_per_core=numbers.small(fields["ThreadsPerCore"]),
            cores_per_gpu=numbers.small(fields.get("RestrictedCoresPerGPU", "0").partition("(")[0]),
            tmp_disk_mib=parsing.whole(fields.get("TmpDisk", 0)),
        ),
        weight=parsing.whole(fields.get("Weight", 1)),
        topology=fields.get("Topology", ""),
        owner=present(fields.get("Owner", "")).partition("(")[0],
        mcs_label=present(fields.get("MCS_label", "")),
        host_names=slurm_conf.other_names(
            *(fields.get(key, "") for key in ("NodeName", "NodeHostName", "NodeAddr"))
        ),
    )
