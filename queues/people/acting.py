"""All that is done for a person is done as their own Unix user."""

from django.conf import settings

from queues.models import Cluster, Person
from queues.people import keys
from queues.people.identities import Viewer, identity
from queues.slurm.backend import Backend, BackendError


def obstacle(viewer: Viewer, cluster: Cluster) -> str:
    """Why nothing can be done for them there, or "" if it can."""
    if not isinstance(viewer, Person) or not viewer.is_active:
        return "This login has been disabled."
    if not viewer.may_change:
        return "You may look, but not change anything."
    if cluster.settings.read_only:
        return f"{cluster} is read-only through slurmrestd: actions need a local or ssh route."
    if settings.PERSONAL:
        return ""
    if not cluster.settings.acts_for_users:
        return f"Nodeglass is not set up to act for the users of {cluster}."
    if why := identity(viewer, cluster).why_nobody:
        return why
    own = cluster.unix_users.filter(person_id=viewer.pk)
    if cluster.settings.needs_user_keys and own.filter(sealed_key="").exists():
        return f"First make your key for {cluster}, on your profile page."
    return ""


def backend_for(person: Person, cluster: Cluster, unix_user: str) -> Backend:
    """Workers ask again each time, so a right that was taken away holds for work under way."""
    if why := obstacle(person, cluster):
        raise BackendError(why)
    if unix_user != identity(person, cluster).user:
        raise BackendError(f"Your login is no longer linked to {unix_user} on {cluster}.")
    backend = cluster.settings.backend
    if settings.PERSONAL:
        return backend
    if not cluster.settings.needs_user_keys:
        return backend.as_user(unix_user)
    return backend.as_user(unix_user, keys.private_key(cluster.unix_users.get(person_id=person.pk)))
