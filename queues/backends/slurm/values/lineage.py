"""This module finds the accounts above an account."""

from collections.abc import Mapping


def ancestors(account: str, lineage: str, parents: Mapping[str, str]) -> tuple[str, ...]:
    """Returns the accounts above this one, root first.

    From 23.11, the lineage names them even if they are private.
    """
    if lineage:
        path = ["root", *lineage.strip("/").split("/")]
        return tuple(path[: path.index(account)])
    found: list[str] = []
    while (account := parents.get(account, "")) and account not in found:
        found.insert(0, account)
    return tuple(found)
