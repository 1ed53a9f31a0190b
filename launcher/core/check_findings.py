"""This module reads the findings that a check's job writes to its log."""

import re
from dataclasses import dataclass, field

MAX_LINES = 40
_LINE = re.compile(r"^nodeglass: (good|bad|unknown|trying|\|) (.{1,1000}).*\n", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Finding:
    outcome: str  # good, bad or unknown
    text: str
    lines: list[str] = field(default_factory=list)  # the output that shows it


def read(log: str) -> tuple[list[Finding], str]:
    """Returns the findings, and what the job was trying after the last of them."""
    findings: list[Finding] = []
    trying = ""
    for kind, text in _LINE.findall(log):
        if kind == "trying":
            trying = text
        elif kind != "|":
            findings.append(Finding(kind, text))
            trying = ""
        elif findings and len(findings[-1].lines) < MAX_LINES:
            findings[-1].lines.append(text)
    return findings, trying
