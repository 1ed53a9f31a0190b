from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from launcher.models import NodeCheck, Run
from launcher.node_checks.analysis import Analysis, Group
from launcher.node_checks.matrix import Matrix
from launcher.node_checks.outliers import MAX_TOLERANCE, Purpose
from queues.models import NodeResult
from queues.scheduler import hostlist

Verdict = NodeResult.Verdict
# Beyond so many nodes, those without a fault are folded away.
MAX_UNFOLDED = 24


@dataclass(frozen=True, slots=True)
class Line:
    result: NodeResult
    runs: list[tuple[str, Run]]  # the node's own runs, each with a label


@dataclass(frozen=True, slots=True)
class Section:
    group: Group
    lines: list[Line]
    folded: list[Line]
    matrix: Matrix | None

    @property
    def threshold(self) -> float:
        return 1 - self.group.comparison.tolerance

    @property
    def is_noisy(self) -> bool:
        return self.group.comparison.tolerance == MAX_TOLERANCE


class Report:
    def __init__(self, node_check: NodeCheck) -> None:
        self.node_check, self._analysis = node_check, Analysis(node_check)
        self.figure = self._analysis.figure
        self.sections = [self._section(group) for group in self._analysis.groups]
        self._results = [line.result for s in self.sections for line in (*s.lines, *s.folded)]
        self._counts = Counter(result.verdict for result in self._results)
        self.untested = _hosts(list(set(node_check.kinds) - {one.node for one in self._results}))

    @property
    def tone(self) -> str:
        if not self.node_check.sweep.finished_at:
            return ""
        if any(result.is_blamed for result in self._results):
            return "bad"
        is_noisy = any(section.is_noisy for section in self.sections)
        return "warn" if self._counts[Verdict.UNCLEAR] or self.untested or is_noisy else "good"

    @property
    def verdict(self) -> str:
        if not self.node_check.sweep.finished_at:
            return (
                "No verdict yet: retests are under way."
                if self.node_check.later
                else "No verdict yet."
            )
        said = [*self._blame(Verdict.SLOW, "is slow", "are slow")]
        said += self._blame(Verdict.FAILING, "keeps failing", "keep failing")
        if said:
            return f"{', and '.join(said)}."
        if not (passed := self._counts[Verdict.NORMAL] + self._counts[Verdict.CLEARED]):
            return "Cannot tell whether a node is slow."
        is_all = passed == len(self.node_check.kinds)
        return f"None of the {passed:,} nodes{'' if is_all else ' that could be judged'} is slow."

    @property
    def remarks(self) -> list[str]:
        if not self.node_check.sweep.finished_at:
            return []
        counted = {
            Verdict.CLEARED: "had a slow or failed run, but passed a retest",
            Verdict.UNCLEAR: "could not be judged",
        }
        return [
            f"{count:,} node{'s' * (count > 1)} {words}."
            for verdict, words in counted.items()
            if (count := self._counts[verdict])
        ]

    def _blame(self, verdict: str, of_one: str, of_several: str) -> list[str]:
        found = [result for result in self._results if result.verdict == verdict]
        if len(found) == 1:
            speed = found[0].speed
            pace = "" if speed is None else f", at {speed:.0%} of the speed of like nodes"
            return [f"{found[0].node} {of_one}{pace}"]
        return [f"{_hosts([one.node for one in found])} {of_several}"] if found else []

    def _section(self, group: Group) -> Section:
        own = defaultdict(list)
        for test, run in group.tests:
            node, *partner = test.nodes
            if test.purpose == Purpose.RETEST:
                own[node].append((f"Retest with {partner[0]}" if partner else "Retest", run))
            elif not partner:
                own[node].append((f"{test.purpose.capitalize()} run", run))
        results = sorted(self._analysis.results(group), key=_worst_first)
        lines = [Line(result, own[result.node]) for result in results]
        doubtful = sum(one.is_blamed or one.verdict == Verdict.UNCLEAR for one in results)
        shown = len(lines) if len(lines) <= MAX_UNFOLDED else max(doubtful, MAX_UNFOLDED // 2)
        blamed = {result.node for result in results if result.is_blamed}
        in_pairs = len(group.tests[0][0].nodes) > 1
        matrix = Matrix(group, self.figure, blamed) if in_pairs and len(group.nodes) > 2 else None
        return Section(group, lines[:shown], lines[shown:], matrix)


def _worst_first(result: NodeResult) -> tuple[int, float]:
    return Verdict.values.index(result.verdict), result.speed or 0


def _hosts(names: Sequence[str]) -> str:
    return hostlist.compress(sorted(names, key=hostlist.natural_order))
