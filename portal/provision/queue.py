"""These functions keep provisioning from disturbing jobs."""

import contextlib
from collections.abc import Collection, Iterator

from portal.provision import ProvisionError
from portal.provision.hosts import Host

_ACTIVE = "RUNNING,SUSPENDED,STOPPED,CONFIGURING,COMPLETING"


def active_jobs(controller: Host, *filters: str) -> frozenset[str]:
    """Returns the ids of the jobs that are on nodes.

    If the controller is down it returns none, so that provisioning can repair it. The probes of the
    hosts still find such jobs.
    """
    squeue = ("squeue", "-ah", f"--states={_ACTIVE}", "--format=%A", *filters)
    reply = controller.attempt("command", *squeue)
    return frozenset(() if reply.status else reply.stdout.split())


def require_no_jobs(jobs: Collection[str]) -> None:
    if jobs:
        ids = sorted(jobs, key=lambda one: (len(one), one))
        listed = ", ".join(ids[:10]) + (f" and {len(ids) - 10} more" if ids[10:] else "")
        raise ProvisionError(
            f"This needs Slurm's daemons restarted, and jobs are running: {listed}. "
            "Wait for them or cancel them, then run this again."
        )


@contextlib.contextmanager
def held(controller: Host) -> Iterator[None]:
    """Jobs can be submitted inside the block, but none starts."""
    rows = controller.attempt("command", "sinfo", "-ah", "--format=%a %R").stdout.splitlines()
    partitions = {f"PartitionName={row.split()[1]}" for row in rows if row.startswith("up ")}
    try:
        for name in partitions:
            controller.run("holding the queue", "command", "scontrol", "update", name, "State=DOWN")
        yield
    finally:
        for name in partitions:  # a restart does the same, so a failure here is not final
            with contextlib.suppress(ProvisionError):
                controller.attempt("command", "scontrol", "update", name, "State=UP")
