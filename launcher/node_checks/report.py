from collections import Counter, defaultdict
from collections.abc import Iterable

from launcher.models import NodeCheck
from launcher.node_checks.analysis import Analysis, Group
from launcher.node_checks.matrix import Matrix
from launcher.verdicts.outliers import MAX_TOLERANCE, Purpose
from queues.models import NodeResult
from queues.scheduler import hostlist

Verdict = NodeResult.Verdict
# Beyond so many nodes, those without a fault are folded away.
MAX_UNFOLDED = 24


class Section:
    """A section shows one group of like nodes. A line is a node's result and its labelled runs."""

    def __init__(self, analysis: Analysis, group: Group) -> None:
        self.group, self.threshold = group, 1 - group.comparison.tolerance
        self.is_noisy = group.comparison.tolerance == MAX_TOLERANCE
        own = defaultdict(list)
        for test, run in group.tests:
            node, *partner = test.nodes
            if test.purpose == Purpose.RETEST:
                own[node].append((f"Retest with {partner[0]}" if partner else "Retest", run))
            elif not partner:
                own[node].append((f"{test.purpose.capitalize()} run", run))
        self.results = sorted(analysis.results(group), key=_worst_first)
        lines = [(result, own[result.node]) for result in self.results]
        doubtful = sum(one.is_blamed or one.verdict == Verdict.UNCLEAR for one in self.results)
        shown = len(lines) if len(lines) <= MAX_UNFOLDED else max(doubtful, MAX_UNFOLDED // 2)
        self.lines, self.folded = lines[:shown], lines[shown:]
        blamed = {result.node for result in self.results if result.is_blamed}
        has_matrix = len(group.tests[0][0].nodes) > 1 and len(group.nodes) > 2
        self.matrix = Matrix(group, analysis.figure, blamed) if has_matrix else None


class Report:
    def __init__(self, node_check: NodeCheck) -> None:
        self._node_check, analysis = node_check, Analysis(node_check)
        self.figure = analysis.figure
        self.sections = [Section(analysis, group) for group in analysis.groups]
        self._results = [result for section in self.sections for result in section.results]
        self._counts = Counter(result.verdict for result in self._results)
        self.untested = _hosts(set(node_check.kinds) - {one.node for one in self._results})

    @property
    def tone(self) -> str:
        if not self._node_check.sweep.finished_at:
            return ""
        if any(result.is_blamed for result in self._results):
            return "bad"
        is_noisy = any(section.is_noisy for section in self.sections)
        return "warn" if self._counts[Verdict.UNCLEAR] or self.untested or is_noisy else "good"

    @property
    def verdict(self) -> str:
        if not self._node_check.sweep.finished_at:
            retests = ": retests are in progress" if self._node_check.later else ""
            return f"No verdict yet{retests}."
        said = [*self._blame(Verdict.SLOW, "is slow", "are slow")]
        said += self._blame(Verdict.FAILING, "keeps failing", "keep failing")
        said += self._blame(Verdict.MISSED, "missed a target", "missed a target")
        if said:
            return f"{', and '.join(said)}."
        if not (passed := self._counts[Verdict.NORMAL] + self._counts[Verdict.CLEARED]):
            return "Cannot tell whether a node is slow."
        if passed == len(self._node_check.kinds) == 1:
            return f"{self._results[0].node} met its targets."
        is_all = passed == len(self._node_check.kinds)
        return f"None of the {passed:,} nodes{'' if is_all else ' that could be judged'} is slow."

    @property
    def remarks(self) -> list[str]:
        if not self._node_check.sweep.finished_at:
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
            speed = None if verdict == Verdict.MISSED else found[0].speed
            pace = "" if speed is None else f", at {speed:.0%} of the speed of similar nodes"
            return [f"{found[0].node} {of_one}{pace}"]
        return [f"{_hosts([one.node for one in found])} {of_several}"] if found else []


def _worst_first(result: NodeResult) -> tuple[int, float]:
    return Verdict.values.index(result.verdict), result.speed or 0


def _hosts(names: Iterable[str]) -> str:
    return hostlist.compress(sorted(names, key=hostlist.natural_order))
