"""What a person may see: by default, no more than Slurm would show them. Every page starts here."""

from collections.abc import Callable, Collection
from functools import partial

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from queues.access.identities import Identity, Viewer, identity
from queues.access.permissions import Access
from queues.models import (
    Association,
    Cluster,
    Job,
    Node,
    NodeEvent,
    Partition,
    Person,
    Qos,
    Reservation,
)
from queues.snapshot import census, roll, store
from queues.snapshot.census import Census
from queues.snapshot.frames import Frame
from queues.snapshot.tables import Snapshot

_NOTHING = Q(pk__in=())


def visible_clusters(viewer: Viewer) -> QuerySet[Cluster]:
    if isinstance(viewer, Person) and viewer.clusters is not None:
        return viewer.clusters
    return Cluster.objects.filter(name__in=settings.CLUSTERS if viewer.is_authenticated else ())


def visible_jobs(viewer: Viewer) -> QuerySet[Job]:
    allowed = _NOTHING
    for cluster in visible_clusters(viewer):
        allowed |= _jobs_open_to(identity(viewer, cluster), cluster)
    return Job.objects.filter(allowed)


def _jobs_open_to(me: Identity, cluster: Cluster) -> Q:
    if "jobs" not in me.filtered:
        return Q(cluster=cluster)
    theirs = Q(user=me.user) | Q(account__in=sorted(me.coordinates))
    return Q(theirs, cluster=cluster) if me.user else _NOTHING


def jobs_on(access: Access) -> QuerySet[Job]:
    return Job.objects.filter(_jobs_open_to(access.identity, access.cluster))


def visible_snapshot(access: Access) -> Snapshot:
    """Returns the cluster's snapshot without the jobs and nodes that this viewer may not see."""
    snapshot, me = store.get(access.cluster), access.identity
    if me.filtered.isdisjoint(("jobs", "nodes")):
        return snapshot
    jobs = snapshot.jobs
    theirs = (jobs.user.isin([me.user]) | jobs.account.isin(me.coordinates)) & bool(me.user)
    shown = theirs | ("jobs" not in me.filtered)
    return snapshot.restrict(shown, with_nodes="nodes" not in me.filtered)


def queue_on(access: Access, *which: Q) -> Frame:
    return roll.among(jobs_on(access).filter(*which), [access.cluster])


def visible_census(access: Access, only: Collection[str] | None = None) -> Census:
    """Of all nodes, or of those named."""
    found, private = census.of(access.cluster), access.identity.filtered
    if "nodes" in private:
        found = Census({}, found.jobs)
    if only is not None:
        named = sorted(filter(found.tenancies.__contains__, only), key=census.natural_order)
        found = Census({name: found.tenancies[name] for name in named}, found.jobs)
    if "jobs" in private:
        shown = frozenset(queue_on(access, Job.HOLDING).values("id"))
        return found.memo(shown, partial(found.with_only, shown))
    return found


def owned_by(viewer: Viewer) -> Q:
    """Selects the viewer's own jobs, on whichever cluster."""
    own = _NOTHING
    for cluster in visible_clusters(viewer):
        if user := identity(viewer, cluster).user:
            own |= Q(cluster=cluster, user=user)
    return own


def visible_nodes(access: Access) -> QuerySet[Node]:
    return access.cluster.nodes.filter(_NOTHING if "nodes" in access.identity.filtered else Q())


def visible_events(access: Access) -> QuerySet[NodeEvent]:
    is_private = access.identity.filtered & {"nodes", "events"}
    return access.cluster.node_events.filter(_NOTHING if is_private else Q())


def visible_partitions(access: Access) -> list[Partition]:
    if access.identity.sees_all:
        return access.partitions
    return [] if "partitions" in access.identity.filtered else access.open_partitions


def visible_reservations(access: Access) -> list[Reservation]:
    is_private = "reservations" in access.identity.filtered
    return [one for one in access.reservations if not is_private or access.may_use(one)]


def visible_maintenance(access: Access) -> list[Reservation]:
    """All that is under way, the next to come, and any later one that covers more nodes."""
    now, shown, widest = timezone.now(), [], -1
    for one in visible_reservations(access):
        if one.is_maintenance and one.is_active(now):
            shown.append(one)
        elif one.is_maintenance and one.starts_at > now and len(one.node_names) > widest:
            shown.append(one)
            widest = len(one.node_names)
    return shown


def visible_associations(access: Access) -> QuerySet[Association]:
    """Where use is private, Slurm hides even the accounts above one's own."""
    me, associations = access.identity, access.cluster.associations.all()
    if not me.filtered & {"usage", "users", "accounts"}:
        return associations
    return associations.filter(
        Q(user=me.user) | Q(account__in=me.coordinates) if me.user else _NOTHING
    )


def sees_use_of(me: Identity, account: str) -> bool:
    """Whether they may know what others' jobs in this account come to, even as a total."""
    is_private = "jobs" in me.private or me.filtered & {"usage", "users", "accounts"}
    return not is_private or account in me.coordinates


def visible_holders(access: Access) -> Callable[[str, str], bool]:
    """Says of a QOS's limit per user or per account whether this one's use of it may be seen."""
    me = access.identity
    if not me.filtered & {"usage", "users", "accounts"}:
        return lambda limit, holder: True
    return lambda limit, holder: holder in ((me.user,) if limit.endswith("PU") else me.coordinates)


def visible_qos(access: Access) -> QuerySet[Qos]:
    me = access.identity
    return access.cluster.qos.filter(Q() if me.user or me.sees_all else _NOTHING)
