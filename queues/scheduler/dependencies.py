"""This module parses dependencies, such as `afterok:12(unfulfilled),after:13_*+10(failed)`."""

import re
from dataclasses import dataclass

_ENTRY = re.compile(
    r"(?P<kind>[a-z]+)"
    r"(?::(?P<job>[0-9]{1,10})(?:_(?P<task>[0-9]{1,10}|\*))?(?:\+(?P<delay>[0-9]{1,10}))?)?"
    r"(?:\((?P<status>\w+)\))?"
)


@dataclass(frozen=True, slots=True)
class Dependency:
    kind: str  # afterok, singleton, ...; the whole entry if it made no sense
    job_id: int | None = None
    task: str = ""  # a number, or * for all of an array
    delay_min: int = 0
    has_failed: bool = False

    @property
    def display_id(self) -> str:
        return f"{self.job_id}_{self.task}" if self.task.isdecimal() else str(self.job_id)


def parse(text: str) -> list[Dependency]:
    return [_entry(entry) for entry in re.split("[,?]", text) if entry]


def one_is_enough(text: str) -> bool:
    return "?" in text


def _entry(text: str) -> Dependency:
    match = _ENTRY.fullmatch(text)
    if not match:
        return Dependency(text)
    return Dependency(
        kind=match["kind"],
        job_id=int(match["job"]) if match["job"] else None,
        task=match["task"] or "",
        delay_min=int(match["delay"] or 0),
        has_failed=match["status"] == "failed",
    )
