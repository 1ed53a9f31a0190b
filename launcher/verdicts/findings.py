"""A verdict on a point is made of findings, each of which is one sentence with a grade."""

import enum
from dataclasses import dataclass
from typing import Literal

Basis = Literal["target", "baseline", "peers", "ceiling", "curve", "repeats", "scaling", "none"]


class Grade(enum.StrEnum):
    """The worst comes first."""

    BAD = "bad"
    DOUBTFUL = "doubtful"
    GOOD = "good"
    UNKNOWN = "unknown"  # a fact that says neither good nor bad


@dataclass(frozen=True, slots=True)
class Finding:
    basis: Basis
    grade: Grade
    text: str

    @property
    def tone(self) -> str:
        return {Grade.DOUBTFUL: "waiting", Grade.UNKNOWN: "quiet"}.get(self.grade, str(self.grade))

    @property
    def label(self) -> str:
        if self.grade == Grade.BAD:
            return {"target": "Missed target", "baseline": "Regressed"}.get(self.basis, "Slow")
        return "Not judged" if self.grade == Grade.UNKNOWN else self.grade.capitalize()


NOTHING_TO_COMPARE = Finding(
    "none",
    Grade.UNKNOWN,
    "There is no target, baseline, similar node or known peak to compare with.",
)


@dataclass(frozen=True, slots=True)
class Verdict:
    findings: list[Finding]  # the worst first, and never empty

    @property
    def worst(self) -> Finding:
        return self.findings[0]

    @property
    def has_basis(self) -> bool:
        return self.findings != [NOTHING_TO_COMPARE]

    @property
    def text(self) -> str:
        return " ".join(finding.text for finding in self.findings)

    @property
    def meets_targets(self) -> bool | None:
        """Returns None if it has no target. One that could not be checked is not met."""
        grades = {one.grade for one in self.findings if one.basis == "target"}
        return grades == {Grade.GOOD} if grades else None
