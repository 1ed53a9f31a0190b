"""This module parses `scontrol show config`, and asks a cluster for our Unix user and its time."""

import re
from datetime import UTC, datetime

from queues.backends.slurm.values import slurm_conf
from queues.backends.slurm.values.numbers import is_count
from queues.scheduler.backend import BackendError
from queues.scheduler.records import ClusterRecord, IdentityRecord

COMMAND = ("scontrol", "show", "config")
ACCOUNTING_COMMAND = ("sacctmgr", "show", "configuration")
# `id -Gn` fails on a group without a name, having printed the rest.
IDENTITY_COMMAND = ("sh", "-c", 'id -un && printf "%s\\n" "$HOME" && { id -Gn || true; }')
# munge keeps a login node within five minutes of the controller.
CLOCK_COMMAND = ("sh", "-c", "date +%s")
ZONE_COMMAND = ("sh", "-c", "unset TZ; date +%z; readlink /etc/localtime || true")


def clock(text: str) -> datetime:
    if not re.fullmatch(r"[0-9]{1,10}\s*", text):
        raise BackendError("The answer of `date` made no sense.")
    return datetime.fromtimestamp(int(text), UTC)


def _settings(config: str) -> dict[str, str]:
    return dict(re.findall(r"^(\w+) *= *(.*?) *$", config, flags=re.MULTILINE))


def identify(config: str) -> IdentityRecord:
    settings = _settings(config)
    if not settings.get("ClusterName"):
        raise BackendError("The answer of `scontrol show config` has no ClusterName.")
    hosts = re.findall(r"^SlurmctldHost\[\d+\] *= *([^\s(]+)", config, flags=re.MULTILINE)
    next_id = settings.get("NEXT_JOB_ID", "")
    return IdentityRecord(
        name=settings["ClusterName"].lower(),
        hosts=tuple(map(slurm_conf.short_host_name, hosts)),
        port=settings.get("SlurmctldPort", ""),
        booted_at=settings.get("BOOT_TIME", ""),
        next_job_id=int(next_id) if is_count(next_id) else None,
    )


def parse(config: str, identity: str) -> ClusterRecord:
    settings = _settings(config)
    try:
        user, home, groups = identity.splitlines()
        return slurm_conf.cluster(settings, user, tuple(groups.split()), home)
    except (KeyError, ValueError) as error:
        raise BackendError("The answer of `scontrol show config` or `id` made no sense.") from error


def utc_offset_s(text: str) -> int | None:
    found = re.match(r"([+-])([01][0-9])([0-5][0-9])$", text, re.MULTILINE)
    return int(f"{found[1]}60") * (60 * int(found[2]) + int(found[3])) if found else None


def time_zone(text: str) -> str:
    found = re.search(r"/zoneinfo/(?:posix/)?([\w/+-]{1,60})$", text, re.ASCII)
    return found[1] if found else ""


def accounting_private_data(text: str) -> tuple[str, ...]:
    """The reply starts with slurm.conf's setting of the same name."""
    found = re.search(r"SlurmDBD configuration.*?^PrivateData *= *(\S*)", text, re.M | re.S)
    if not found:
        raise BackendError("sacctmgr did not tell slurmdbd's PrivateData.")
    return slurm_conf.options(found[1])


def limits_calls(text: str) -> bool:
    """Says whether the controller rate-limits a client that asks often."""
    return bool(re.search(r"^SlurmctldParameters *=.*\brl_enable", text, re.M | re.I))
