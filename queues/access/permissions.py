"""Slurm's rules decide which partitions, accounts, QOS and reservations a Unix user may use."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from django.utils import timezone

from queues.access.identities import Identity
from queues.models import Association, Cluster, Partition, Reservation
from queues.past import moment
from queues.past.moment import Past
from queues.scheduler.records import Unreported


@dataclass(frozen=True, slots=True)
class AccountChoice:
    """A user may submit to one partition under this account and these QOS, the default first."""

    account: str  # blank where the cluster needs none
    qos: tuple[str, ...]


class Access:
    """This class applies a cluster's access rules to one identity.

    With `past`, the partitions and reservations are those of that moment. Who the viewer is, and
    what is private, are always as they are now.
    """

    def __init__(self, cluster: Cluster, identity: Identity, past: Past | None = None) -> None:
        self.cluster = cluster
        self.identity = identity
        self.past = past
        if past:
            self.partitions, self.reservations = past.partitions, past.reservations

    def at(self, when: datetime | None) -> "Access":
        """Returns this viewer's access to a past moment, or with None to the present."""
        return Access(self.cluster, self.identity, moment.at(self.cluster, when)) if when else self

    @property
    def now(self) -> datetime:
        return self.past.at if self.past else timezone.now()

    @cached_property
    def is_onlooker(self) -> bool:
        """Says whether they see the whole cluster but can use none of it, as an admin may."""
        me = self.identity
        return me.sees_all and not (me.user and (self.associations or self.open_partitions))

    def as_onlooker(self) -> "Access":
        """Returns an access that hides the same data, but counts capacity as free for any user."""
        other = Access(self.cluster, self.identity, self.past)
        other.is_onlooker = True
        return other

    def for_user(self, identity: Identity, associations: list[Association]) -> "Access":
        """Returns another user's access, which reuses the rows that this one has read."""
        other = Access(self.cluster, identity)
        other.partitions, other.reservations = self.partitions, self.reservations
        other.associations = associations
        return other

    @cached_property
    def associations(self) -> list[Association]:
        if not self.identity.user:
            return []
        return default_first(self.cluster.associations.filter(user=self.identity.user).order_by())

    @cached_property
    def partitions(self) -> list[Partition]:
        return self.cluster.shared(Partition, lambda: list(self.cluster.partitions.all()))

    @cached_property
    def reservations(self) -> list[Reservation]:
        return self.cluster.shared(Reservation, lambda: list(self.cluster.reservations.all()))

    @cached_property
    def open_partitions(self) -> list[Partition]:
        return [partition for partition in self.partitions if not self.why_denied(partition)]

    def why_denied(self, partition: Partition) -> str:
        """Returns why the user cannot use the partition, or "" if they can."""
        if not self.identity.user and not self.identity.sees_all:
            return "you have no user on this cluster"
        is_root = self.identity.user == "root"
        if partition.root_only and not is_root:
            return "only for root"
        groups = partition.allow_groups
        if groups and not is_root and set(groups).isdisjoint(self.identity.groups):
            doubt = (
                ", whose members are not known" if Unreported.GROUPS in self.cluster.untold else ""
            )
            return f"only for the group {' or '.join(groups)}{doubt}"
        if self.account_choices(partition):
            return ""
        if partition.allow_accounts and not self._accounts(partition):
            return f"only for the account {' or '.join(partition.allow_accounts)}"
        if self._accounts(partition):
            return "it allows none of your QOS"
        return "it allows none of your accounts" if self.associations else "you have no account"

    def account_choices(self, partition: Partition) -> list[AccountChoice]:
        if not self.associations:
            return [AccountChoice("", ())] if self._may_go_without_account(partition) else []
        return [choice for _, choice in self.usable_associations(partition)]

    def association(self, account: str, partition: Partition) -> Association | None:
        """Returns the association to use. One for the partition wins over the general one."""
        names = "", partition.name.lower()
        fitting = (a for a in self.associations if a.account == account)
        fitting = (one for one in fitting if one.partition.lower() in names)
        return max(fitting, key=lambda one: one.partition, default=None)

    def usable_associations(self, partition: Partition) -> list[tuple[Association, AccountChoice]]:
        """Returns the associations that the partition admits, each with its allowed QOS."""
        usable = []
        for association in self._accounts(partition):
            default = association.default_qos or "normal"
            qos = [
                name
                for name in sorted(association.qos, key=lambda name: name != default)
                if passes([name], partition.allow_qos, partition.deny_qos)
            ]
            if qos or not association.qos:
                usable.append((association, AccountChoice(association.account, tuple(qos))))
        return usable

    def may_use(self, reservation: Reservation) -> bool:
        """Returns whether every access list that the reservation sets admits the user."""
        accounts = [(*one.ancestors, one.account) for one in self.associations]
        groups = reservation.groups
        return (
            bool(self.identity.user)
            and on_list([self.identity.user], reservation.users)
            and (not groups or not set(groups).isdisjoint(self.identity.groups))
            and any(on_list(names, reservation.accounts) for names in accounts or [()])
            and _has_any((name for one in self.associations for name in one.qos), reservation.qos)
            and _has_any((one.name for one in self.open_partitions), reservation.allowed_partitions)
        )

    def _may_go_without_account(self, partition: Partition) -> bool:
        if not (self.cluster.has_accounting and self.identity.user and self._accounts_were_read):
            return True
        is_known = Unreported.SETTINGS not in self.cluster.untold
        is_needed = is_known and "associations" in self.cluster.enforces
        return not is_needed and not partition.allow_accounts

    @property
    def _accounts_were_read(self) -> bool:
        return any(
            one.name == "allocations" and one.read_at for one in self.cluster.source_statuses
        )

    def _accounts(self, partition: Partition) -> list[Association]:
        """Returns each admitted account's association for this partition, or its general one."""
        accounts = dict.fromkeys(one.account for one in self.associations)
        chosen = (self.association(account, partition) for account in accounts)
        return [one for one in chosen if one and self.takes_account(partition, one)]

    def takes_account(self, partition: Partition, association: Association) -> bool:
        above = association.ancestors if self.cluster.access_is_inherited else ()
        names = [association.account, *above]
        return passes(names, partition.allow_accounts, partition.deny_accounts)


def default_first(associations: Iterable[Association]) -> list[Association]:
    return sorted(associations, key=lambda one: (not one.is_default, one.account, one.partition))


def passes(names: Iterable[str], allowed: Collection[str], denied: Collection[str]) -> bool:
    """Applies a pair of Allow and Deny lists. As in Slurm, an Allow list disables the Deny list."""
    if allowed:
        return any(name in allowed for name in names)
    return not any(name in denied for name in names)


def on_list(names: Iterable[str], entries: Sequence[str]) -> bool:
    allowed = [entry for entry in entries if not entry.startswith("-")]
    return passes(names, allowed, [entry[1:] for entry in entries if entry.startswith("-")])


def _has_any(choices: Iterable[str], entries: Sequence[str]) -> bool:
    return not entries or any(on_list([choice], entries) for choice in choices)
