"""Where an account stands in the tree of accounts."""

from collections.abc import Mapping


def ancestors(account: str, lineage: str, parents: Mapping[str, str]) -> tuple[str, ...]:
    """Root first. A lineage, from 23.11, is there even where the accounts above are private."""
    if lineage:
        path = ["root", *lineage.strip("/").split("/")]
        return tuple(path[: path.index(account)])
    found: list[str] = []
    while (account := parents.get(account, "")) and account not in found:
        found.insert(0, account)
    return tuple(found)
