"""This module reads a cluster's settings from `/slurm/conf` (v0.0.45), or assumes usual ones."""

from dataclasses import replace

from queues.backends.slurm.rest import fields
from queues.backends.slurm.rest.replies import Reply
from queues.backends.slurm.values import scheduler_parameters, slurm_conf
from queues.scheduler.backend import BackendError
from queues.scheduler.records import ClusterRecord, Unreported
from queues.scheduler.settings import SchedulingRecord

_NEVER_REPORTED = (Unreported.GPU_DEFAULTS, Unreported.GROUPS, Unreported.USE, Unreported.TOPOLOGY)


def parse(reply: Reply, user: str) -> ClusterRecord:
    conf = reply.part("slurm_conf")
    if not isinstance(conf, dict) or "PrivateData" not in conf:
        raise BackendError("slurmrestd's answer has no settings.")
    try:
        settings = {key: _as_printed(conf, key) for key in conf}
        about = slurm_conf.cluster({**settings, **_respelled(conf, settings, reply.release)}, user)
    except ValueError as error:
        raise BackendError(f"slurmrestd's settings made no sense: {error}") from error
    if settings.get("DefMemPerCPU"):
        return replace(about, untold=_NEVER_REPORTED)
    # DefMemPerNode is not listed, so no default does not mean all of a node.
    scheduling = replace(about.scheduling, counts_memory=False)
    return replace(
        about, scheduling=scheduling, untold=(*_NEVER_REPORTED, Unreported.DEFAULT_MEMORY)
    )


def assumed(ping: Reply, user: str, *, tracks_gpus: bool) -> ClusterRecord:
    """Limits that somebody has set are taken to be enforced."""
    storage = fields.at(ping.part("meta"), "plugin.accounting_storage")  # from v0.0.40
    version, has_accounting = ping.release, storage is None or "slurmdbd" in str(storage)
    return ClusterRecord(
        version=version,
        login_user=user,
        login_groups=(),
        login_home="",
        has_accounting=has_accounting,
        enforces=("associations", "limits", "qos") if has_accounting else (),
        access_is_inherited=version >= "23.02",
        accounts_for_gpus=tracks_gpus,
        scheduling=SchedulingRecord(
            counts_memory=False,
            picks_among_named=version >= "23.02",
            backfill=scheduler_parameters.backfill("", version),
        ),
        untold=(
            *_NEVER_REPORTED,
            Unreported.DEFAULT_MEMORY,
            Unreported.SETTINGS,
            Unreported.PRIVACY,
        ),
    )


def _as_printed(conf: fields.Json, key: str) -> str:
    if isinstance(conf[key], bool):
        return "yes" if conf[key] else "no"
    number = fields.count(conf, key)
    return ",".join(fields.words(conf, key)) if number is None else str(number)


def _respelled(conf: fields.Json, settings: dict[str, str], release: str) -> dict[str, str]:
    defaults = (
        f"{''.join(fields.words(one, 'type'))}={fields.count(one, 'value')}"
        for one in fields.each(conf, "JobDefaults")
    )
    flags = (flag for flag in fields.words(conf, "PriorityFlags") if flag != "FAIR_TREE")
    return {
        "SLURM_VERSION": release,
        "JobDefaults": ",".join(defaults),
        "PreemptMode": settings.get("PreemptMode", "").replace("DISABLED", "OFF") or "OFF",
        "PriorityFlags": ",".join(flags),
        "PriorityWeightFairShare": settings.get("PriorityWeightFairshare", ""),
        # 26.05 gives the limit per node under the other's name, and drops the one per CPU.
        "MaxMemPerNode": settings.get("MaxMemPerNode", settings.get("MaxMemPerCPU", "")),
        "MaxMemPerCPU": settings.get("MaxMemPerCPU", "") if "MaxMemPerNode" in settings else "",
    }
