"""This module writes the boxes by which an admin selects nodes on the map."""

from collections.abc import Iterable
from html import escape

from django.utils.safestring import SafeString

from queues.db.digests import digest
from queues.scheduler import hostlist


def checkbox(names: Iterable[str], label: str) -> SafeString:
    """Returns a checkbox whose id depends on its nodes, so a refresh cannot misplace a tick."""
    nodelist = hostlist.compress(names)
    return SafeString(
        f'<input type="checkbox" class="pick" id="pick{digest((label, nodelist)):x}" name="nodes" '
        f'form="selection" value="{escape(nodelist)}" aria-label="Select {escape(label)}">'
    )
