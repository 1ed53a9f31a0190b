"""Every page starts here, with what a person may see: by default, what Slurm would show them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import or_

import numpy as np
from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from queues.access.identities import Identity, Viewer, identity
from queues.access.permissions import Access
from queues.db import bulk
from queues.models import (
    Association,
    Cluster,
    Job,
    JobUsage,
    Node,
    NodeEvent,
    Partition,
    Person,
    Qos,
    Reservation,
)
from queues.past import moment, node_history
from queues.scheduler.records import Unreported
from queues.snapshot import store
from queues.snapshot.columns import Mask
from queues.snapshot.tables import Snapshot
from queues.snapshot.usage import MeasuredUsage

_NOTHING = Q(pk__in=())
HIDING_USE = frozenset({"usage", "users", "accounts"})  # each of these hides others' associations


def visible_clusters(viewer: Viewer) -> QuerySet[Cluster]:
    if isinstance(viewer, Person) and viewer.clusters is not None:
        return viewer.clusters
    return Cluster.objects.filter(name__in=settings.CLUSTERS if viewer.is_authenticated else ())


def accesses(viewer: Viewer) -> list[Access]:
    """Returns the viewer's access to each cluster that they may see."""
    return [Access(cluster, identity(viewer, cluster)) for cluster in visible_clusters(viewer)]


def job_q(access: Access, *, only_own: bool = False) -> Q:
    """Selects the cluster's jobs that the viewer may see. `job_mask` must agree with it."""
    me, here = access.identity, Q(cluster=access.cluster)
    if not only_own and "jobs" not in me.filtered:
        return here
    if not me.user:
        return _NOTHING
    return here & (Q(user=me.user) | Q(account__in=() if only_own else sorted(me.coordinates)))


def job_mask(access: Access, snapshot: Snapshot, *, only_own: bool = False) -> Mask:
    """Marks the snapshot's jobs that the viewer may see. `job_q` must agree with it."""
    me, jobs = access.identity, snapshot.jobs
    if not only_own and "jobs" not in me.filtered:
        return np.ones(len(jobs), np.bool_)
    if not me.user:
        return np.zeros(len(jobs), np.bool_)
    own: Mask = jobs.user.codes == jobs.user.code(me.user)
    return own | jobs.account.isin(me.coordinates) if me.coordinates and not only_own else own


def jobs_on(*clusters: Access, only_own: bool = False) -> QuerySet[Job]:
    allowed = (job_q(access, only_own=only_own) for access in clusters)
    return Job.objects.filter(reduce(or_, allowed, _NOTHING))


def visible_jobs(viewer: Viewer, *, only_own: bool = False) -> QuerySet[Job]:
    return jobs_on(*accesses(viewer), only_own=only_own)


def live_jobs(access: Access, *, only_own: bool = False) -> tuple[Snapshot, Mask]:
    """Returns the whole snapshot and the viewer's mask, which is cheaper than restricting it."""
    snapshot = store.get(access.cluster)
    return snapshot, job_mask(access, snapshot, only_own=only_own)


def visible_snapshot(access: Access) -> Snapshot:
    """Returns the cluster's snapshot without the jobs and nodes that this viewer may not see."""
    hidden, past = access.identity.filtered, access.past
    snapshot = past.snapshot if past else store.get(access.cluster)
    if past and "events" in hidden:
        snapshot = snapshot.cached("without states", partial(moment.without_states, snapshot))
    if "jobs" in hidden:
        return snapshot.restrict(job_mask(access, snapshot), with_nodes="nodes" not in hidden)
    if "nodes" in hidden:  # this copies every job, so all such viewers share it
        restrict = partial(snapshot.restrict, job_mask(access, snapshot), with_nodes=False)
        return snapshot.cached("without nodes", restrict)
    return snapshot


def sees_all_usage(me: Identity) -> bool:
    """Says whether the viewer may see every job's measured usage.

    Telemetry does not pass through Slurm, so even a personal instance has to hide it by itself.
    """
    return me.private.isdisjoint({"jobs", "usage"})


def sees_usage_of(me: Identity, user: str, account: str) -> bool:
    """Says whether they may see what a job was measured to use. The next two must agree with it."""
    return sees_all_usage(me) or (bool(me.user) and user == me.user) or account in me.coordinates


def usage_q(*clusters: Access) -> Q:
    """Selects the jobs whose measured usage the viewer may see."""

    def allowed(access: Access) -> Q:
        me, here = access.identity, Q(cluster=access.cluster)
        if sees_all_usage(me):
            return here
        return (
            here & (Q(user=me.user) | Q(account__in=sorted(me.coordinates)))
            if me.user
            else _NOTHING
        )

    return reduce(or_, map(allowed, clusters), _NOTHING)


def visible_usage(access: Access, snapshot: Snapshot) -> MeasuredUsage:
    """Returns the usage in a snapshot, whole or restricted, that the viewer may see."""
    me, jobs, now_s = access.identity, snapshot.jobs, timezone.now().timestamp()
    if sees_all_usage(me):
        return MeasuredUsage(snapshot, now_s)
    own = job_mask(access, snapshot, only_own=True)
    return MeasuredUsage(snapshot, now_s, own | jobs.account.isin(me.coordinates))


def attach_usage(clusters: Iterable[Access], jobs: Sequence[Job]) -> None:
    """Sets `visible_usage` on each of these jobs that has any which the viewer may see."""
    identities = {access.cluster.pk: access.identity for access in clusters}
    allowed = {
        job.pk: job
        for job in jobs
        if job.started_at and sees_usage_of(identities[job.cluster_id], job.user, job.account)
    }
    for found in bulk.in_batches(JobUsage.objects.defer("gpus_now"), allowed):
        for usage in found:
            usage.job = allowed[usage.pk]
            usage.job.visible_usage = usage


def visible_nodes(access: Access) -> QuerySet[Node]:
    return access.cluster.nodes.filter(_NOTHING if "nodes" in access.identity.filtered else Q())


def visible_node_history(access: Access, nodes: Sequence[str]) -> dict[str, list[NodeEvent]]:
    if access.identity.filtered & {"nodes", "events"}:
        return {}
    seen, accounted = access.cluster.node_events, access.cluster.events
    return node_history.by_node(seen.filter(node__in=nodes), accounted.filter(nodelist__in=nodes))


def visible_partitions(access: Access) -> list[Partition]:
    if access.identity.sees_all:
        return access.partitions
    return [] if "partitions" in access.identity.filtered else access.open_partitions


def partitions_in_sinfo(access: Access) -> list[Partition]:
    """Returns the partitions that sinfo lists for the user, including any they may not use."""
    me = access.identity
    if me.sees_all or not me.user or "partitions" in me.filtered:
        return visible_partitions(access)
    return [
        one
        for one in access.partitions
        if one.hidden is False and (not one.allow_groups or {*one.allow_groups} & {*me.groups})
    ]


def visible_reservations(access: Access) -> list[Reservation]:
    is_private = "reservations" in access.identity.filtered
    return [one for one in access.reservations if not is_private or access.may_use(one)]


def visible_maintenance(access: Access) -> list[Reservation]:
    """Returns the maintenance that is in progress or to come, the earliest first."""
    return [one for one in visible_reservations(access) if one.is_maintenance and not one.is_over]


def visible_associations(access: Access) -> QuerySet[Association]:
    """Returns the associations that the viewer may see.

    Where usage is private, Slurm hides even the accounts above one's own.
    """
    me, associations = access.identity, access.cluster.associations.all()
    if not me.filtered & HIDING_USE:
        return associations
    return associations.filter(
        Q(user=me.user) | Q(account__in=me.coordinates) if me.user else _NOTHING
    )


def visible_accounts(access: Access) -> list[Association]:
    """Returns the accounts whose limits the viewer may see, each with its use if they may see that.

    sacctmgr shows the limits of all, unless slurmdbd keeps its users private.
    """
    cluster, me = access.cluster, access.identity
    shown = list(visible_associations(access).filter(user=""))
    if not me.filtered & HIDING_USE or not me.user or HIDING_USE & set(settings.PRIVATE_DATA):
        return shown
    theirs = cluster.accounting_private_data
    if theirs is None or "users" in theirs or Unreported.PRIVACY in cluster.untold:
        return shown
    return shown + [
        Association(
            cluster=cluster,
            pk=one.pk,
            account=one.account,
            ancestors=one.ancestors,
            limits=tuple(replace(limit, used=None, committed=None) for limit in one.limits),
        )
        for one in cluster.associations.filter(user="").exclude(account__in=me.coordinates)
    ]


def sees_account_totals(me: Identity, account: str) -> bool:
    """Returns whether they may know what others' jobs in this account use, even as a total."""
    is_private = "jobs" in me.private or me.filtered & HIDING_USE
    return not is_private or account in me.coordinates


def visible_holders(access: Access) -> Callable[[str, str], bool]:
    """Returns a test of whether one user's or account's use of a QOS limit may be seen."""
    me = access.identity
    if not me.filtered & HIDING_USE:
        return lambda limit, holder: True
    return lambda limit, holder: holder in ((me.user,) if limit.endswith("PU") else me.coordinates)


def visible_qos(access: Access) -> QuerySet[Qos]:
    me = access.identity
    return access.cluster.qos.filter(Q() if me.user or me.sees_all else _NOTHING)
