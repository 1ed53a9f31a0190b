"""This module reads settings by their slurm.conf names. Partitions and the cluster share many."""

import re
from collections.abc import Mapping

from queues.backends.slurm.values import preemption, scheduler_parameters
from queues.backends.slurm.values.numbers import is_count
from queues.scheduler import parsing, settings_table
from queues.scheduler.parsing import names
from queues.scheduler.records import UNLIMITED, ClusterRecord
from queues.scheduler.settings import AdmissionRecord, PolicyRecord, SchedulingRecord, Weights

_FACTORS = ("Age", "Assoc", "FairShare", "JobSize", "Partition", "QOS")
_SUBMIT_PLUGINS = {"job_submit": "JobSubmitPlugins", "cli_filter": "CliFilterPlugins"}
_PER_MIB = {"k": 1024.0, "m": 1.0, "g": 1 / 1024, "t": 1 / 1024**2, "p": 1 / 1024**3}


def cluster(
    settings: Mapping[str, str], user: str, groups: tuple[str, ...] = (), home: str = ""
) -> ClusterRecord:
    version = settings["SLURM_VERSION"]
    return ClusterRecord(
        version=version,
        login_user=user,
        login_groups=groups,
        login_home=home,
        has_accounting="slurmdbd" in settings.get("AccountingStorageType", ""),
        enforces=options(settings.get("AccountingStorageEnforce", "")),
        private_data=options(settings.get("PrivateData", "")),
        usage_half_life_s=seconds(settings.get("PriorityDecayHalfLife", "")),
        counts_usage="multifactor" in settings.get("PriorityType", ""),
        usage_reset="".join(options(settings.get("PriorityUsageResetPeriod", ""))),
        access_is_inherited=version >= "23.02",
        accounts_for_gpus="gres/gpu" in options(settings.get("AccountingStorageTRES", "")),
        scheduling=scheduling(settings),
    )


def short_host_name(host: str) -> str:
    """A numeric address stays whole."""
    return host if re.fullmatch(r"[0-9.]+", host) else host.lower().partition(".")[0]


def other_names(node: str, *hosts: str) -> tuple[str, ...]:
    return tuple(sorted({host for host in map(parsing.present, hosts) if host and host != node}))


def options(text: str) -> tuple[str, ...]:
    return tuple(name for name in names(text.lower()) if name != "none")


def policy(fields: Mapping[str, str]) -> PolicyRecord:
    every = {**fields, **dict(re.findall(r"(\w+)=(\d+)", fields.get("JobDefaults", "")))}

    def number(key: str) -> int | None:
        return int(every[key]) or None if is_count(every.get(key, "")) else None

    mode, _, jobs = fields.get("OverSubscribe", "").partition(":")
    topology = fields.get("Topology") or fields.get("TopologyPlugin", "")
    return PolicyRecord(
        memory_per_cpu_mib=number("DefMemPerCPU"),
        memory_per_node_mib=number("DefMemPerNode"),
        memory_per_gpu_mib=number("DefMemPerGPU"),
        cpus_per_gpu=number("DefCpuPerGPU"),
        most_memory_per_cpu_mib=number("MaxMemPerCPU"),
        most_memory_per_node_mib=number("MaxMemPerNode"),
        whole_nodes=(
            fields.get("OverSubscribe") == "EXCLUSIVE"
            or fields.get("Exclusive") in ("NODE", "TOPO")
            or fields.get("SelectType") == "select/linear"
        ),
        over_time_s=_over_time_s(fields.get("OverTimeLimit", "").removesuffix(" min")),
        preemption=preemption.parse(fields),
        topology=parsing.present(topology).removeprefix("topology/"),
        exclusive_topo=fields.get("ExclusiveTopo") == "YES" or fields.get("Exclusive") == "TOPO",
        least_loaded=fields.get("LLN") == "YES",
        exclusive_user=fields.get("ExclusiveUser") == "YES" or fields.get("Exclusive") == "USER",
        jobs_per_core=max(1, int(jobs)) if is_count(jobs) else 1,
        forces_oversubscribe=mode == "FORCE",
        max_cpus_per_socket=number("MaxCPUsPerSocket"),
        select_options=options(fields.get("SelectTypeParameters", "")),
        billing=_weights(fields.get("TRESBillingWeights", "")),
        not_modelled=settings_table.not_modelled(fields),
    )


def scheduling(settings: Mapping[str, str]) -> SchedulingRecord:
    select = settings.get("SelectTypeParameters", "").upper()
    factors = ((name.lower(), settings.get(f"PriorityWeight{name}", "")) for name in _FACTORS)
    flags = names(settings.get("PriorityFlags", ""))
    favours_small = settings.get("PriorityFavorSmall", "").lower() == "yes"
    parameters = settings.get("SchedulerParameters", "")
    overrun = settings.get("ResvOverRun", "0").removesuffix(" min")
    switch_wait = re.search(r"max_switch_wait=(\d{1,9})", parameters, re.IGNORECASE)
    # Before 23.02, the parameters of preemption were among the scheduler's.
    preempt_options = (word for word in options(parameters) if word.startswith("preempt_"))
    return SchedulingRecord(
        policy=policy(settings),
        admission=_admission(settings),
        whole_cores="CR_CPU" not in select,
        counts_memory="MEMORY" in select,
        selects_by_gpu=settings.get("SelectType") not in ("select/linear", "select/cons_res"),
        gangs="GANG" in settings.get("PreemptMode", ""),
        mcs_plugin="".join(
            options(parsing.present(settings.get("MCSPlugin", "")).removeprefix("mcs/"))
        ),
        mcs_parameters=parsing.present(settings.get("MCSParameters", "")),
        backfills=settings.get("SchedulerType") != "sched/builtin"
        and "bf_interval=-1" not in parameters,
        backfill=scheduler_parameters.backfill(parameters, settings["SLURM_VERSION"]),
        reservation_overrun_s=60 * int(overrun) if is_count(overrun) else None,
        preempts=settings.get("PreemptMode", "OFF") != "OFF",
        preempt_type="".join(options(settings.get("PreemptType", "").removeprefix("preempt/"))),
        preempt_options=(
            *options(settings.get("PreemptParameters", "")),
            *(word.removeprefix("preempt_") for word in preempt_options),
        ),
        topology_options=options(settings.get("TopologyParam", "")),
        max_switch_wait_s=int(switch_wait[1]) if switch_wait else 300,
        changes_features=bool(options(settings.get("NodeFeaturesPlugins", ""))),
        picks_among_named=settings["SLURM_VERSION"] >= "23.02",
        priority_weights=(
            *((name, float(weight)) for name, weight in factors if is_count(weight)),
            *_weights(settings.get("PriorityWeightTRES", "")),
        ),
        priority_flags=(*flags, *(["FAVOR_SMALL"] if favours_small else [])),
        submit_plugins=tuple(
            f"{kind}/{name}"
            for kind, key in _SUBMIT_PLUGINS.items()
            for name in options(settings.get(key, "").replace(f"{kind}/", ""))
            if name not in ("logging", "syslog")
        ),
    )


def _admission(settings: Mapping[str, str]) -> AdmissionRecord:
    words = settings.get("SchedulerParameters", "").lower()
    every = {**settings, **dict(re.findall(r"(max_array_tasks)=(\d+)", words))}

    def number(key: str) -> int | None:
        return int(every[key]) if is_count(every.get(key, "")) else None

    return AdmissionRecord(
        partition_limits=settings.get("EnforcePartLimits"),
        max_array_size=number("MaxArraySize"),
        max_array_tasks=number("max_array_tasks"),
        max_jobs=number("MaxJobCount"),
        gres_types=names(settings["GresTypes"]) if "GresTypes" in settings else None,
        checks_features="ignore_constraint_validation" not in words,
        checks_preferred="ignore_prefer_validation" not in words,
        checks_license_counts="allow_zero_lic" not in words,
        finds_remote_licenses="remotefuzzymatch" in options(settings.get("LicenseParameters", "")),
    )


def seconds(text: str) -> int | None:
    """Reads a duration for which "unlimited" makes no sense, and so counts as unknown."""
    found = parsing.duration_s(text)
    return None if found is None or found == UNLIMITED else int(found)


def _over_time_s(minutes: str) -> int | None:
    if minutes in ("UNLIMITED", "65535"):
        return 365 * 86_400
    return 60 * int(minutes) if is_count(minutes) else None


def _weights(text: str) -> Weights:
    found = re.findall(r"([^=,]+)=(-?[0-9]{0,18}\.?[0-9]{1,18})([kmgtp]?)", text.lower())
    return tuple((name, float(weight) * _PER_MIB.get(unit, 1)) for name, weight, unit in found)
