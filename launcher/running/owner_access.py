"""A run reaches Slurm as its owner, and is bound by that person's limits."""

from launcher.models import Run
from queues.access import acting
from queues.access.identities import identity
from queues.access.permissions import Access
from queues.limits.descriptions import Quota
from queues.limits.precedence import Limits
from queues.scheduler.backend import Backend


def backend(run: Run) -> Backend:
    return acting.backend_for(run.sweep.owner, run.required_cluster, run.unix_user)


def quotas(run: Run) -> list[Quota]:
    """Returns the limits that apply to the run's job today."""
    access = Access(run.required_cluster, identity(run.sweep.owner, run.required_cluster))
    named = (one for one in access.partitions if one.name == run.partition)
    return [q for one in named for q in Limits(access).enforced(run.account, run.qos, one)]
