"""This form field reads a list of a cluster's nodes."""

from collections.abc import Collection
from typing import Any

from django import forms

from queues.filter_forms import Text, node_matcher
from queues.scheduler import hostlist

MAX_LENGTH = 2000  # It has to fit into an address, and into an index.


class NodeList(Text):
    """This field takes a hostlist, prefixes like `gpu*`, or `all`, in any letter case."""

    def __init__(self, known: Collection[str]) -> None:
        super().__init__("Nodes", MAX_LENGTH, "gpu[01-04], gpu* or all")
        self._known = known

    def clean(self, value: Any) -> list[str]:
        if not (text := super().clean(value)):
            return []
        try:
            patterns = set(hostlist.expand(text.lower()))
        except ValueError as error:
            raise forms.ValidationError(f"That is not a list of nodes: {error}.") from error
        folded = {name.lower() for name in self._known}
        patterns = {"*"} if patterns == {"all"} - folded else patterns
        unknown = [one for one in patterns - folded if not one.endswith("*")]
        if unknown:
            raise forms.ValidationError(
                f"The cluster has no node {hostlist.compress_sorted(unknown)[:200]}."
            )
        if not (names := list(filter(node_matcher(patterns), self._known))):
            raise forms.ValidationError("No node’s name begins like that.")
        if len(hostlist.compress_sorted(names)) > MAX_LENGTH:
            raise forms.ValidationError("These nodes make too long a list. Take them in parts.")
        return sorted(names, key=hostlist.natural_order)
