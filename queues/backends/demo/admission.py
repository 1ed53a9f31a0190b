"""This module decides whether a submission is a node check small enough to run on this machine."""

import re

from queues.backends.demo import accounts, site
from queues.backends.demo.nodes import NodePool
from queues.backends.demo.world import GIB, MINUTE, Job, Refusal, Shape, World
from queues.scheduler.submissions import Submission

MAX_QUEUED = 12

_OPTION = re.compile(r"^#SBATCH[ \t]+--([\w-]+)=(\S*)", re.MULTILINE)
# The script's own variables, which decide what it really uses.
_CEILINGS = {
    "cpus": (4, "CPUs"),
    "memory_mib": (2 * GIB, "MiB of memory"),
    "seconds": (10, "seconds per test"),
    "disk_mib": (512, "MiB for the disk test file"),
}


def admit(world: World, submission: Submission, now: int) -> Job:
    if not submission.name.startswith("node-check-"):
        raise Refusal(
            "The demo has no real cluster behind it, so this template can only be previewed. "
            "Launch Node check, which runs on this machine, or connect a cluster."
        )
    options = dict(_OPTION.findall(submission.script))
    shape = _shape(options)
    _check_size(submission.script, shape)
    account, qos = charged_to(options.get("account", ""), options.get("qos", ""))
    limit_s = _number("--time", options.get("time", "5")) * MINUTE
    if limit_s > 60 * MINUTE:
        raise Refusal("The demo runs a job for at most 60 minutes. Lower the time limit.")
    _check_place(world, shape, account)
    ahead = tuple(job.id for job in world.jobs if job.script and not job.ended_at)
    if len(ahead) >= MAX_QUEUED:
        raise Refusal(f"The demo already has {MAX_QUEUED} node checks to run. Let some finish.")
    return Job(
        id=world.new_id(),
        name=submission.name,
        user=accounts.VIEWER,
        account=account,
        qos=qos,
        shape=shape,
        limit_s=limit_s,
        submitted_at=now,
        runs_s=limit_s,  # unless the real process ends first
        fate="TIMEOUT",
        after=ahead,
    )


def _number(label: str, text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,11}", text):
        raise Refusal(f"The demo cannot read {text!r} for {label}. Give a whole number above 0.")
    return int(text)


def _shape(options: dict[str, str]) -> Shape:
    if any(name.startswith(("gpus", "gres")) and value != "0" for name, value in options.items()):
        raise Refusal("The demo's GPUs are simulated, so no job can use them. Ask for no GPU.")
    counts = {options.get(name, "1") for name in ("nodes", "ntasks", "ntasks-per-node")}
    if "array" in options or counts != {"1"}:
        raise Refusal("The demo runs jobs on this machine alone. Ask for one node and one task.")
    return Shape(
        options.get("partition") or "cpu",
        _number("--cpus-per-task", options.get("cpus-per-task", "1")),
        _number("--mem, in MiB", options.get("mem", "1024M").removesuffix("M")),
        reservation=options.get("reservation", ""),
        named_node=options.get("nodelist", ""),
    )


def _check_size(script: str, shape: Shape) -> None:
    requested = {"cpus": shape.cpus, "memory_mib": shape.memory_mib}
    for name, (ceiling, unit) in _CEILINGS.items():
        values = re.findall(rf"^{name}=(.*)$", script, re.MULTILINE)
        if not values:
            raise Refusal(f"This script does not set {name}. Use the built-in Node check.")
        asked = max(requested.get(name, 0), *(_number(name, value) for value in values))
        if asked > ceiling:
            raise Refusal(
                f"The demo runs this job on your own machine, so it allows {ceiling} {unit} "
                f"and you asked for {asked}. Ask for {ceiling} or less."
            )


def charged_to(account: str, qos: str) -> tuple[str, str]:
    """Fills in the viewer's defaults, and refuses what is not theirs."""
    own, allowed = accounts.USERS[accounts.VIEWER][0], accounts.qos_of(accounts.VIEWER)
    account, qos = account or own, qos or allowed[0]
    if account != own:
        raise Refusal(f"You are not a member of account {account}. Choose {own}.")
    if qos not in allowed:
        raise Refusal(f"You may not use QOS {qos}. Choose {' or '.join(allowed)}.")
    return account, qos


def check_reservation(world: World, name: str, account: str) -> None:
    usable = [held.name for held in site.reservations(world) if account in held.accounts]
    if name and name not in usable:
        raise Refusal(f"Account {account} has no reservation {name}. Leave it out.")


def _check_place(world: World, shape: Shape, account: str) -> None:
    partition = site.PARTITIONS.get(shape.partition)
    if partition is None or account not in (partition.allow_accounts or [account]):
        raise Refusal(f"Account {account} has no partition {shape.partition}. Choose cpu.")
    check_reservation(world, shape.reservation, account)
    if not NodePool(world).place(shape):
        where = f"node {shape.named_node}" if shape.named_node else "any node"
        raise Refusal(
            f"This job cannot start now on {where} of partition {shape.partition}, and the demo "
            "does not keep you waiting for simulated jobs. Choose another node or partition."
        )
