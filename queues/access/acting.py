"""Everything that Nodeglass does for a person runs as that person's own Unix user."""

from typing import Any, cast

from django.conf import settings

from queues.access import keys
from queues.access.identities import Viewer, identity
from queues.clusters import identity_check
from queues.models import Cluster, Person
from queues.scheduler.backend import Backend, BackendError, NotConnected
from queues.scheduler.files import FileSystem


def why_denied(viewer: Viewer, cluster: Cluster) -> str:
    """Returns why Nodeglass cannot act for the viewer on this cluster, or "" if it can."""
    if not isinstance(viewer, Person) or not viewer.is_active:
        return "This login has been disabled."
    if not viewer.may_change:
        return "You may look, but not change anything."
    if cluster.mismatch:
        return _mismatch_message(cluster)
    if cluster.settings.read_only:
        return f"{cluster} is read-only through slurmrestd: actions need a local or ssh route."
    if settings.PERSONAL:
        return ""
    if not cluster.settings.acts_for_users:
        return f"Nodeglass is not set up to act for the users of {cluster}."
    if why := identity(viewer, cluster).why_no_user:
        return why
    own = cluster.unix_users.filter(person_id=viewer.pk)
    if cluster.settings.needs_user_keys and own.filter(sealed_key="").exists():
        return f"First make your key for {cluster}, on your profile page."
    return ""


def may_administer(viewer: Person, cluster: Cluster) -> bool:
    """Says whether to offer an admin's actions. Slurm still decides whether each is allowed.

    The owner of a personal instance is its admin, but often an ordinary user of the cluster.
    """
    return viewer.may_administer and (not settings.PERSONAL or cluster.is_read_by_operator)


def backend_for(person: Person, cluster: Cluster, unix_user: str) -> Backend:
    """Returns a backend that runs commands as the person's Unix user.

    Workers call this before each step, so a revoked right also stops work that is under way.
    """
    if cluster.mismatch:  # work waits, as in an outage
        raise identity_check.OtherCluster(_mismatch_message(cluster))
    if why := why_denied(person, cluster):
        raise BackendError(why)
    if unix_user != identity(person, cluster).user:
        raise BackendError(f"Your login is no longer linked to {unix_user} on {cluster}.")
    if settings.PERSONAL:
        backend = cluster.settings.backend
    elif cluster.settings.needs_user_keys:
        backend = keys.backend_with(cluster.unix_users.get(person_id=person.pk))
    else:
        backend = cluster.settings.backend.as_user(unix_user)
    return cast(Backend, _VerifyingBackend(backend, cluster))


class _VerifyingBackend:
    """This wrapper checks, before the first command, that the backend reaches the right cluster."""

    def __init__(self, backend: Backend, cluster: Cluster) -> None:
        self._backend, self._cluster, self._is_verified = backend, cluster, False

    def __getattr__(self, name: str) -> Any:
        cluster = self._cluster
        # Logs are read every few seconds, and also while the controller is down.
        is_of_files = name in vars(FileSystem) and cluster.address == cluster.settings.address
        if not (self._is_verified or is_of_files):
            try:
                identity_check.verify_before_acting(cluster)
            except identity_check.OtherCluster as error:
                raise identity_check.OtherCluster(_mismatch_message(cluster)) from error
            except BackendError as error:
                raise NotConnected(str(error)) from error
            self._is_verified = True
        return getattr(self._backend, name)


def _mismatch_message(cluster: Cluster) -> str:
    return f"The name {cluster} leads to another cluster than before, so nothing is sent there."
