"""This module parses an item of `/slurm/partitions`. Versions after v0.0.38 nest its names."""

from queues.backends.slurm.rest import fields
from queues.backends.slurm.rest.fields import Json
from queues.backends.slurm.values import slurm_conf
from queues.scheduler import hostlist
from queues.scheduler.parsing import present
from queues.scheduler.records import UNLIMITED, PartitionRecord
from queues.scheduler.settings import PolicyRecord

_PER_CPU = 2**63  # the top bit of an amount of memory
_FORCE = 2**15  # the top bit of OverSubscribe


def parse(one: Json) -> PartitionRecord:
    flags = {flag.upper() for flag in fields.words(one, "flags")}

    def has(*spellings: str) -> bool | None:
        return None if fields.at(one, "flags") is None else not flags.isdisjoint(spellings)

    def listed(*paths: str) -> tuple[str, ...]:
        return () if (found := fields.words(one, *paths)) == ("ALL",) else found

    per_cpu, per_node = _memory(one, "maximums", "maximum")
    otherwise = UNLIMITED if {"maximums", "maximum_memory_per_node"} & one.keys() else None
    return PartitionRecord(
        name=fields.name(one, "name"),
        state=next(iter(fields.words(one, "partition.state", "state")), "UNKNOWN"),
        is_default=has("DEFAULT"),
        hidden=has("HIDDEN"),
        nodelist=hostlist.checked(fields.text(one, "nodes.configured", "nodes")),
        default_time_s=fields.minutes_s(one, "defaults.time", "default_time_limit"),
        max_time_s=fields.minutes_s(one, "maximums.time", "max_time_limit"),
        min_nodes=fields.count_or_zero(one, "minimums.nodes", "min nodes per job"),
        max_nodes=fields.limit(one, "maximums.nodes", "maximum_nodes_per_job"),
        max_cpus_per_node=fields.limit(one, "maximums.cpus_per_node", "maximum_cpus_per_node"),
        max_memory_per_node_mib=per_node or otherwise,
        max_memory_per_cpu_mib=per_cpu or otherwise,
        priority_tier=fields.required_count(one, "priority.tier", "priority_tier"),
        qos=present(fields.text(one, "qos.assigned", "qos")),
        allow_groups=listed("groups.allowed", "allowed_groups"),
        allow_accounts=listed("accounts.allowed", "allowed_accounts"),
        deny_accounts=listed("accounts.deny", "denied_accounts"),
        allow_qos=listed("qos.allowed", "allowed_qos"),
        deny_qos=listed("qos.deny", "denied_qos"),
        root_only=has("ROOT_ONLY"),
        needs_reservation=has("REQ_RESV", "RESERVATION_REQUIRED"),
        priority_factor=fields.required_count(one, "priority.job_factor", "priority_job_factor"),
        policy=_policy(one),
    )


def _memory(one: Json, group: str, prefix: str) -> tuple[int | None, int | None]:
    """Returns the memory per CPU and per node. v0.0.39 has one raw number for both."""
    per_cpu, per_node = (
        fields.count(one, f"{group}.partition_memory_per_{per}", f"{prefix}_memory_per_{per}")
        for per in ("cpu", "node")
    )
    raw = fields.at(one, f"{group}.memory_per_cpu")
    if per_cpu or per_node or not isinstance(raw, int):
        return per_cpu, per_node
    amount = fields.count({"raw": raw % _PER_CPU}, "raw")
    return (amount, None) if raw % 2**64 >= _PER_CPU else (None, amount)


def _policy(one: Json) -> PolicyRecord:
    select = "_".join(fields.words(one, "select_type")).removeprefix("CR_")  # once CORE and MEMORY
    modes = ",".join(fields.words(one, "preempt_mode"))
    settings = {
        "JobDefaults": fields.text(one, "defaults.job"),
        "TRESBillingWeights": fields.text(one, "tres.billing_weights", "billing_weights"),
        "Exclusive": fields.text(one, "partition.exclusive"),
        "AllocNodes": fields.text(one, "nodes.allowed_allocation", "allowed_allocation_nodes"),
        "Alternate": fields.text(one, "alternate", "alternative"),
        "PreemptMode": modes.replace("CLUSTER_GLOBAL", ""),
        "GraceTime": str(fields.count(one, "grace_time", "preemption_grace_time")),
        "LLN": "YES" if "LLN" in fields.words(one, "flags") else "NO",
        "Topology": fields.text(one, "topology"),
        "OverTimeLimit": str(fields.count(one, "maximums.over_time_limit", "over_time_limit")),
        "OverSubscribe": fields.text(one, "partition.oversubscribe"),
        "MaxCPUsPerSocket": str(fields.count(one, "maximums.cpus_per_socket")),
        "SelectTypeParameters": "" if select in ("", "NONE") else f"CR_{select}",
    }
    if not settings["Exclusive"] and fields.count(one, "maximums.shares") == 0:
        settings["OverSubscribe"] = "EXCLUSIVE"
    elif jobs := fields.count(one, "maximums.shares"):
        settings["OverSubscribe"] = f"{'FORCE' if jobs & _FORCE else 'YES'}:{jobs % _FORCE}"
    if "exclusive_user" in fields.words(one, "flags"):
        settings["ExclusiveUser"] = "YES"
    for names, amounts in (
        (("DefMemPerCPU", "DefMemPerNode"), _memory(one, "defaults", "default")),
        (("MaxMemPerCPU", "MaxMemPerNode"), _memory(one, "maximums", "maximum")),
    ):
        settings |= {name: str(amount or "") for name, amount in zip(names, amounts, strict=True)}
    return slurm_conf.policy(settings)
