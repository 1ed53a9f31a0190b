"""This module reads associations and QOS, which takes scontrol, sacctmgr and sshare."""

import contextlib

from queues.backends.slurm.text import (
    accounts,
    associations,
    priorities,
)
from queues.backends.slurm.text.runner import Runner
from queues.scheduler.backend import BackendError, ReadResult
from queues.scheduler.records import (
    AssociationRecord,
    QosRecord,
)


def read(runner: Runner) -> tuple[ReadResult[AssociationRecord], ReadResult[QosRecord]]:
    usage = runner.ask(associations.USAGE_COMMAND)
    cluster = associations.cluster_name(usage)
    listed = ""
    if cluster:
        columns = associations.ASSOCIATION_COLUMNS
        command = associations.sacctmgr_command("associations", columns, f"cluster={cluster}")
        listed = runner.ask_accounting(command)
    qos = runner.ask_accounting(
        associations.sacctmgr_command("qos", associations.qos_columns(usage))
    )
    coordinators = runner.ask_accounting(associations.COORDINATORS_COMMAND)
    found = associations.parse_associations(usage, listed, coordinators)
    if cluster and accounts.are_missing(found):
        found = accounts.added(found, runner.ask_accounting(accounts.command(cluster)))
    if any(one.fair_share for one in found.records):
        with contextlib.suppress(BackendError):  # two decimals are better than no allocations
            shares = runner.ask_accounting(priorities.SHARES_COMMAND)
            found = priorities.with_exact_shares(found, shares)
    return found, associations.parse_qos(usage, qos)
