"""This module parses `scontrol show partitions`."""

import re

from queues.backends.slurm.text import formats
from queues.backends.slurm.values import numbers, slurm_conf
from queues.scheduler import hostlist, parsing
from queues.scheduler.backend import ReadResult, read_each
from queues.scheduler.parsing import names, present
from queues.scheduler.records import PartitionRecord

COMMAND = ("scontrol", "--all", "show", "partitions")


def parse(text: str) -> ReadResult[PartitionRecord]:
    return read_each(formats.blocks(text, "PartitionName"), _partition, formats.block_name)


def _partition(block: str) -> PartitionRecord:
    fields = formats.pairs(block)
    if groups := re.search(r" AllowGroups=(.*?) (?:Allow|Deny)Accounts=", block):
        fields["AllowGroups"] = groups[1]  # a group's name may hold spaces

    def listed(key: str) -> tuple[str, ...]:
        return () if fields.get(key) == "ALL" else names(fields.get(key, ""))

    return PartitionRecord(
        name=fields["PartitionName"],
        state=fields["State"],
        is_default=fields["Default"] == "YES",
        hidden=fields["Hidden"] == "YES",
        nodelist=hostlist.checked(fields["Nodes"]),
        default_time_s=parsing.duration_s(fields["DefaultTime"]),
        max_time_s=parsing.duration_s(fields["MaxTime"]),
        min_nodes=numbers.small(fields["MinNodes"]),
        max_nodes=numbers.limit(fields["MaxNodes"]),
        max_cpus_per_node=numbers.limit(fields["MaxCPUsPerNode"]),
        # Slurm prints only the one of these two that applies.
        max_memory_per_node_mib=numbers.limit(fields.get("MaxMemPerNode", "UNLIMITED")),
        max_memory_per_cpu_mib=numbers.limit(fields.get("MaxMemPerCPU", "UNLIMITED")),
        priority_tier=numbers.small(fields["PriorityTier"]),
        qos=present(fields.get("QoS", "")),
        allow_groups=listed("AllowGroups"),
        allow_accounts=listed("AllowAccounts"),
        deny_accounts=listed("DenyAccounts"),
        allow_qos=listed("AllowQos"),
        deny_qos=listed("DenyQos"),
        root_only=fields["RootOnly"] == "YES",
        needs_reservation=fields["ReqResv"] == "YES",
        priority_factor=numbers.small(fields["PriorityJobFactor"]),
        policy=slurm_conf.policy(fields),
    )
