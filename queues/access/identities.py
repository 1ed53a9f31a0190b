"""An identity says who a person is on a cluster, and what that cluster hides from them."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.conf import settings
from django.contrib.auth.models import AnonymousUser

from queues.models import Cluster, Person, UnixUser
from queues.scheduler.records import PRIVATE_KINDS, UNKNOWN_UID, Unreported

Viewer = Person | AnonymousUser

_ONLY_IN_ACCOUNTING = frozenset({"accounts", "events", "jobs", "reservations", "usage", "users"})
_NOBODY = (65534, 65535, 4294967294, 4294967295)


@dataclass(frozen=True, slots=True)
class Identity:
    user: str = ""  # blank if the person has no Unix user on the cluster
    groups: tuple[str, ...] = ()
    home: str = ""
    why_no_user: str = ""
    coordinates: frozenset[str] = frozenset()  # accounts they coordinate, and sub-accounts
    private: frozenset[str] = frozenset()  # the kinds of PrivateData that hold for them
    sees_all: bool = True

    @property
    def filtered(self) -> frozenset[str]:
        """Returns the kinds of PrivateData that Nodeglass itself must hide from this person.

        In a personal instance there are none, since Slurm has already left those records out.
        """
        return frozenset() if self.sees_all else self.private


def identity(viewer: Viewer, cluster: Cluster) -> Identity:
    if not isinstance(viewer, Person):
        return Identity(private=PRIVATE_KINDS, sees_all=False)
    if cluster.pk not in viewer.identities:
        viewer.identities[cluster.pk] = _identity(viewer, cluster)
    found: Identity = viewer.identities[cluster.pk]
    return found


def collector_identity(cluster: Cluster) -> Identity:
    """Returns the identity of the Unix user that reads the cluster, who sees all that is stored."""
    return Identity(
        cluster.login_user, cluster.login_groups, cluster.login_home, private=cluster.withheld
    )


def _identity(person: Person, cluster: Cluster) -> Identity:
    if settings.PERSONAL:
        return collector_identity(cluster)
    unix = person.unix_user_on.get(cluster.pk)
    if why := why_unusable(unix, cluster):
        # Slurm would show them nothing, since they could not ask it.
        private = frozenset() if person.sees_all else PRIVATE_KINDS
        return Identity(why_no_user=why, private=private, sees_all=person.sees_all)
    assert unix
    return Identity(
        unix.name,
        cluster.login_groups if unix.uid == UNKNOWN_UID else unix.groups,  # groups common to all
        unix.home,
        coordinates=_coordinated(cluster, unix.name),
        private=frozenset() if person.sees_all else private_kinds(cluster),
        sees_all=person.sees_all,
    )


def why_unusable(unix: UnixUser | None, cluster: Cluster) -> str:
    """Returns why no login may be linked to this Unix user, or "" if one may."""
    if unix is None:
        return f"Your login is not linked to a user of {cluster}."
    is_untold = unix.uid == UNKNOWN_UID  # such a user may look, but never act
    if unix.checked_at is None or (is_untold and not cluster.settings.read_only):
        return f"Nodeglass is looking up {unix.name} on {cluster}."
    if unix.uid is None and cluster.settings.read_only:
        return f"Slurm on {cluster} knows no account or job of {unix.name}."
    if unix.uid is None:
        return f"{cluster} has no user {unix.name}."
    is_ours = unix.name in ("root", "slurm", cluster.login_user)
    if is_ours or (unix.uid < settings.MIN_UID and not is_untold) or unix.uid in _NOBODY:
        return f"{unix.name} is a system account on {cluster}, and nobody may use one here."
    return ""


def private_kinds(cluster: Cluster) -> frozenset[str]:
    """Returns what slurm.conf, slurmdbd.conf or the site's own setting makes private.

    Until Slurm's settings have been read, everything counts as private.
    """
    if not cluster.version or Unreported.PRIVACY in cluster.untold:
        return PRIVATE_KINDS
    kinds = {*cluster.private_data, *settings.PRIVATE_DATA}
    if cluster.has_accounting:
        theirs = cluster.accounting_private_data
        kinds.update(_ONLY_IN_ACCOUNTING if theirs is None else theirs)
    return frozenset(kinds)


def _coordinated(cluster: Cluster, user: str) -> frozenset[str]:
    """Returns the accounts that the user coordinates, and all accounts below those."""
    accounts = _account_tree(cluster)
    direct = {account for account, _, coordinators in accounts if user in coordinators}
    return accounts_under(cluster, *direct) if direct else frozenset()


def accounts_under(cluster: Cluster, *accounts: str) -> frozenset[str]:
    """Returns these accounts and all their sub-accounts."""
    tops = frozenset(accounts)
    return tops.union(name for name, above, _ in _account_tree(cluster) if tops.intersection(above))


def accounts_ever_under(cluster: Cluster, account: str) -> frozenset[str]:
    """Returns the account and its sub-accounts, with deleted ones, whose usage still counts."""
    found, former = set(accounts_under(cluster, account)), cluster.former_accounts
    while more := {name for name, parent in former.items() if parent in found} - found:
        found |= more
    return frozenset(found)


def _account_tree(cluster: Cluster) -> list[tuple[str, Sequence[str], Sequence[str]]]:
    fields = "account", "ancestors", "coordinators"
    return cluster.shared(
        "account tree", lambda: list(cluster.associations.filter(user="").values_list(*fields))
    )
