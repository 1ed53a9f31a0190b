"""This module reads the settings of a cluster that is reached through slurmrestd."""

import ipaddress
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from portal.config.tables import Table, split_http_url
from queues.scheduler.records import PRIVATE_KINDS

KEYS = ("rest", "token_file", "ca_file", "private_data", "groups")

_FIX = 'Write it like "https://slurm.example.org:6820" or "unix:/run/slurmrestd.socket".'
_MAX_SOCKET_PATH = 107


def options(table: Table, local_path: Callable[[str], str | None]) -> dict[str, Any]:
    """Returns the backend's options, which are empty for a cluster without `rest`."""
    typed = table.text("rest")
    if typed is None:
        for key in filter(table.has, KEYS):
            table.fail(key, 'has no use without slurmrestd. Add rest = "https://...".')
        return {}
    address = _address(table, typed)
    token_file = table.local_path("token_file", must_exist=False)  # it may be made later
    if token_file is None:
        table.fail("rest", 'needs a token. Add token_file = "/path/to/token".')
    if (table.text("token_file") or "").startswith(("eyJ", "SLURM_JWT=")):
        table.fail("token_file", "holds a token. Put that in a file, and name the file here.")
    if table.has("ca_file") and not address.startswith("https:"):
        table.fail("ca_file", "has no use without https. Change rest, or remove this.")
    private = table.choices("private_data", PRIVATE_KINDS)
    return {
        "rest": address,
        "token_file": token_file,
        "ca_file": local_path("ca_file"),
        "private_data": private if table.has("private_data") else None,
        "groups": table.texts("groups"),
    }


def is_unencrypted(address: str) -> bool:
    """Says whether the token would cross a network without encryption."""
    parts = urlsplit(address)
    if parts.scheme != "http" or parts.hostname == "localhost":
        return False
    try:
        return not ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        return True


def _address(table: Table, typed: str) -> str:
    if typed.lower().startswith(("unix:", "/")):
        path = "/" + (typed if typed[0] == "/" else typed[5:]).lstrip("/")
        if "/" not in typed[:6] or len(path.encode()) > _MAX_SOCKET_PATH:
            table.fail("rest", f"needs the socket's full path, of up to {_MAX_SOCKET_PATH} bytes.")
        return f"unix:{path}"
    if not (parts := split_http_url(typed)):
        table.fail("rest", f"is not an address. {_FIX}")
    if "@" in parts.netloc or parts.query or parts.fragment:
        table.fail("rest", f"may hold no user, password or query. {_FIX}")
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
