"""This module builds the account tree, with each account's fair share in plain words."""

from dataclasses import dataclass

from queues.access import visibility
from queues.access.permissions import Access
from queues.limits import descriptions
from queues.limits.descriptions import Quota
from queues.models import Association

_ABOUT_FAIR = (0.8, 1.25)


@dataclass(frozen=True, slots=True)
class TreeRow:
    association: Association
    depth: int
    entitled: float | None  # its fraction of its parent's shares
    used: float | None  # its fraction of its parent's use
    quotas: list[Quota]

    @property
    def standing(self) -> str:
        if self.association.fair_share is not None:
            return standing(self.association.fair_share)
        if not self.entitled or self.used is None:
            return ""
        if self.used > self.entitled * _ABOUT_FAIR[1]:
            return "Over its share"
        return "Under its share" if self.used < self.entitled * _ABOUT_FAIR[0] else "Near its share"


def standing(fair_share: float) -> str:
    if fair_share >= 2 / 3:
        return "High: goes ahead of most"
    return "Average" if fair_share >= 1 / 3 else "Low: goes behind most"


def tree(access: Access, members_of: str = "") -> list[TreeRow]:
    """Returns the accounts, the viewer's associations, and those of all users in `members_of`."""
    visible = visibility.visible_associations(access)
    rows = list(
        visible.filter(user__in=("", access.identity.user)) | visible.filter(account=members_of)
    )
    accounts = {one.account: one for one in rows if not one.user}
    return [
        _tree_row(one, accounts)
        for one in sorted(rows, key=lambda one: ((*one.ancestors, one.account), one.user))
    ]


def _tree_row(one: Association, accounts: dict[str, Association]) -> TreeRow:
    above = (*one.ancestors, one.account) if one.user else one.ancestors
    parent, total = accounts.get(above[-1]) if above else None, one.level_shares
    has_use = parent and parent.raw_usage and one.raw_usage is not None
    return TreeRow(
        one,
        depth=sum(name in accounts for name in above),
        entitled=one.shares / total if above and one.shares and total else None,
        used=(one.raw_usage or 0) / (parent.raw_usage or 1) if parent and has_use else None,
        quotas=descriptions.of_association(one),
    )
