"""This module checks that a name still leads to the cluster whose history is stored under it.

ClusterName decides if it differs. Many clusters share a default one, and a controller can move, so
where the controller or the way to it has changed, its jobs and nodes decide.
"""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from queues.backends.settings import ClusterSettings
from queues.models import Cluster
from queues.scheduler.backend import Backend, Denied, NotConnected, Unreachable
from queues.scheduler.records import IdentityRecord

JOBS_COMPARED = 50
TRUSTED_FOR = timedelta(minutes=2)


class OtherCluster(NotConnected):
    """The name leads to another cluster, so nothing is read from it or sent to it."""


def verify(cluster: Cluster, found: IdentityRecord) -> None:
    """Raises OtherCluster if this is another cluster, and otherwise stores any changed details."""
    declared = cluster.settings
    if not is_same(cluster, found, declared, in_doubt=True):
        _change(cluster, mismatch=mismatch(cluster, found))
        raise OtherCluster(cluster.mismatch)
    if (cluster.slurm_identity, cluster.address, cluster.mismatch) != (found, declared.address, ""):
        accept(cluster, declared, found)


def verify_before_acting(cluster: Cluster) -> None:
    """Verifies the cluster, unless it is too busy to answer and was recognised just before."""
    declared, now = cluster.settings, timezone.now()
    try:
        found = declared.backend.identify()
    except Unreachable as error:
        read_lately = cluster.sources.filter(name="jobs", read_at__range=(now - TRUSTED_FOR, now))
        is_known = cluster.address == declared.address and read_lately.exists()
        if isinstance(error, NotConnected) or not is_known:
            raise
    else:
        verify(cluster, found)


def accept(cluster: Cluster, declared: ClusterSettings, found: IdentityRecord) -> None:
    _change(cluster, slurm_identity=found, address=declared.address, mismatch="")
    declared.keep_name()
    cluster.sources.filter(name="settings").update(tried_at=None)  # the login may be another


def is_same(
    cluster: Cluster, found: IdentityRecord, declared: ClusterSettings, *, in_doubt: bool
) -> bool:
    """Returns `in_doubt` where there is no evidence either way."""
    known, backend, address = cluster.slurm_identity, declared.backend, declared.address
    if known and known.name and found.name and known.name != found.name:
        return False
    if known == found and (found.booted_at or address == cluster.address):
        return True
    has_same_controller = known is not None and _share_a_controller(known, found)
    has_other_nodes = _has_other_nodes(cluster, backend)
    # A cluster that is installed anew in the same place knows none of its old jobs.
    is_unmoved = has_same_controller and address == cluster.address
    if (is_unmoved or (declared.simulated and in_doubt)) and not has_other_nodes:
        return True
    if (knows := _knows_its_jobs(cluster, found, backend)) is not None:
        return knows
    return not has_other_nodes and (has_same_controller or in_doubt)


def _share_a_controller(one: IdentityRecord, other: IdentityRecord) -> bool:
    has_other_port = one.port and other.port and one.port != other.port
    return not has_other_port and not set(one.hosts).isdisjoint(other.hosts)


def _has_other_nodes(cluster: Cluster, backend: Backend) -> bool:
    """Says whether the shorter of the stored and the listed nodes is mostly not in the other."""
    if not (stored := set(cluster.nodes.values_list("name", flat=True))):
        return False
    try:
        listed = {node.name for node in backend.nodes().records}
    except Denied:
        return False
    return len(stored & listed) < min(len(stored), len(listed)) / 2


def _knows_its_jobs(cluster: Cluster, found: IdentityRecord, backend: Backend) -> bool | None:
    """Says whether Slurm knows the stored jobs, or returns None if it may have purged them all."""
    jobs = cluster.jobs.values_list("job_id", "submitted_at", "user")
    ended = jobs.exclude(over_at=None).order_by("-over_at")
    stored = {*jobs.filter(left_queue_at=None), *ended[:JOBS_COMPARED]}
    if not stored:
        return None
    queue = backend.jobs().records
    if any((job.job_id, job.submitted_at, job.user) in stored for job in queue):
        return True
    about = backend.describe()
    # PrivateData can hide any but the login's own.
    own = {*ended.filter(user=about.login_user)[:JOBS_COMPARED]}
    own |= {job for job in stored if job[2] == about.login_user or not settings.PERSONAL}
    if about.has_accounting:
        asked = {*sorted(own)[-JOBS_COMPARED:], *sorted(stored)[-JOBS_COMPARED:]}
        recalled = backend.recall(sorted({job_id for job_id, _, _ in asked})).records
        if any((job.job_id, job.submitted_at, job.user) in asked for job in recalled):
            return True
        if own:
            return False
    ids = {job_id for job_id, _, _ in stored}
    gave_an_id_again = any(job.job_id in ids and not job.restarts for job in queue)
    counts_anew = found.next_job_id is not None and found.next_job_id <= max(ids)
    return False if gave_an_id_again or counts_anew else None


def mismatch(cluster: Cluster, found: IdentityRecord) -> str:
    known = cluster.slurm_identity
    was = f"{cluster} was {known}, and is now" if known else f"{cluster} is now"
    has_other_name = known and known.name and found.name and known.name != found.name
    why = "" if has_other_name else ", which does not have the jobs or the nodes that are stored"
    taken = {*Cluster.objects.values_list("name", flat=True), *settings.CLUSTERS}
    names = (f"{cluster.name[:56]}-old{number or ''}" for number in range(len(taken) + 1))
    return (
        f"{was} {found}{why}. So nothing is read from it or sent to it. "
        "To keep the stored history under another name and begin anew, run "
        f"`nodeglass cluster rename {cluster} {next(n for n in names if n not in taken)}`. "
        "If it is the same cluster after all, that command's help says what to do."
    )


def _change(cluster: Cluster, **fields: object) -> None:
    vars(cluster).update(fields)
    cluster.save(update_fields=fields)
