"""This module has a running Nodeglass check a sweep's software, and waits for the findings."""

import time
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

from portal.client.session import Session

EVERY_S = 1.5
_LABELS = {"good": "OK", "bad": "Problem", "unknown": "Not tried"}


def run(api: Session, body: Mapping[str, Any], key: str, warn: Callable[[str], None]) -> Any:
    """Returns the check of the sweep's first point once it has ended. `warn` gets its progress."""
    check = api.request("POST", "/checks", json=body, headers={"Idempotency-Key": quote(key)})
    warn(f"Check {check['id']}: {check['url']}")
    said = ""
    while check["outcome"] == "going":
        if said != check["summary"]:
            warn(said := check["summary"])
        time.sleep(EVERY_S)
        check = api.request("GET", f"/checks/{check['id']}")
    return check


def lines(check: dict[str, Any]) -> list[str]:
    """Returns a check's findings as text, each with the output that shows it."""
    found = []
    for finding in check["findings"]:
        found.append(f"{_LABELS[finding['outcome']]:<10} {finding['text']}")
        found += (f"{'':<10} | {line}" for line in finding["lines"])
    return found
