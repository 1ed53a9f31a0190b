"""This module finds the slow nodes among those of the same hardware, and plans their retests."""

import enum
import functools
import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from queues.models import NodeResult

Verdict = NodeResult.Verdict

MIN_SAMPLES = 3  # A verdict needs this many nodes, and this many runs with a figure.
DEVIATIONS = 3
MIN_TOLERANCE, MAX_TOLERANCE = 0.10, 0.50
RETESTS = 2
_MAD_TO_DEVIATION = 1.4826


class Purpose(enum.StrEnum):
    FIRST = "first"
    RETEST = "retest"  # tests the first of its nodes again
    CONTROL = "control"  # good nodes, run among the retests to see whether everything has slowed


@dataclass(frozen=True, slots=True)
class NodeTest:
    """A test is one run's result. One with no figure and no failure (cancelled) is ignored."""

    nodes: tuple[str, ...]
    purpose: Purpose = Purpose.FIRST
    figure: float | None = None
    has_failed: bool = False


@dataclass(frozen=True, slots=True)
class Assessment:
    verdict: Verdict
    why: str
    figure: float | None  # the median of its runs
    speed: float | None  # that, as a share of the usual speed


class PeerComparison:
    """Nodes of the same hardware are compared. Speed is 1 at the usual figure, less if worse."""

    def __init__(self, tests: Sequence[NodeTest], *, lower_is_better: bool = False) -> None:
        self._lower_is_better = lower_is_better
        self._first: dict[str, list[NodeTest]] = defaultdict(list)
        self._retests: dict[str, list[NodeTest]] = defaultdict(list)
        self._controls = [test for test in tests if test.purpose == Purpose.CONTROL]
        self._all_first = [test for test in tests if test.purpose == Purpose.FIRST]
        for test in tests:
            if test.purpose == Purpose.RETEST:
                self._retests[test.nodes[0]].append(test)
        for test in self._all_first:
            for node in test.nodes:
                self._first[node].append(test)
        self.nodes = list(self._first)
        self.usual: float | None = None
        self.tolerance = MIN_TOLERANCE
        self.obstacle = self._calibrate()
        self._bad = {n: list(filter(self.is_bad, own)) for n, own in self._first.items()}
        self._good = {n: list(filter(self._is_good, own)) for n, own in self._first.items()}

    @functools.cached_property
    def _verdicts(self) -> dict[str, tuple[Verdict, str]]:
        return {node: self._verdict(node) for node in self.nodes}

    def speed(self, figure: float | None) -> float | None:
        rate, usual = self._rate(figure), self._rate(self.usual)
        return rate / usual if rate is not None and usual else None

    def is_bad(self, test: NodeTest, against: float = 1) -> bool:
        speed = self.speed(test.figure)
        return test.has_failed or (speed is not None and speed < against * (1 - self.tolerance))

    def assessment(self, node: str) -> Assessment:
        (verdict, why), retests = self._verdicts[node], self._retests[node]
        partners = {other for test in self._bad[node] for other in test.nodes} - {node}
        is_explained = partners and all(
            self._verdicts[other][0] in NodeResult.BLAMED for other in partners
        )
        own = retests if verdict == Verdict.FAILING else [*self._first[node], *retests]
        if verdict == Verdict.CLEARED:
            own = list(filter(self._is_good, own))
            if is_explained and not any(map(self.is_bad, retests)):
                verdict, why = Verdict.NORMAL, "Only its pairs with a blamed node were bad."
        elif verdict == Verdict.SLOW:
            own = list(filter(self.is_bad, own))
        figures = [test.figure for test in own if test.figure is not None]
        figure = statistics.median(figures) if figures else None
        return Assessment(verdict, why, figure, self.speed(figure))

    def next_tests(self, absent: Collection[str] = ()) -> list[NodeTest]:
        """Returns what to run once all runs have ended. After a few rounds it returns nothing."""
        if self.obstacle:
            return []
        partners = [node for node in self.nodes if self._is_trusted(node) and node not in absent]
        retests = list(self._next_retests(partners, absent))
        is_confirming = any(self._retests[test.nodes[0]] for test in retests)
        if self._controls or not is_confirming:
            return retests
        trusted = set(partners)
        good = [t for t in self._all_first if self._is_good(t) and trusted.issuperset(t.nodes)]
        middling = sorted(good, key=lambda test: abs((self.speed(test.figure) or 0) - 1))
        return [*(NodeTest(test.nodes, Purpose.CONTROL) for test in middling[:1]), *retests]

    def _calibrate(self) -> str:
        """Sets the usual figure and the tolerance, or returns why they cannot be known.

        It takes medians over nodes, not runs, since one slow node of four spoils half of all pairs.
        """
        if len(self.nodes) < MIN_SAMPLES:
            return f"Fewer than {MIN_SAMPLES} similar nodes were tested."
        rates = self._rates_by_node(self._all_first)
        failed = {node for test in self._all_first if test.has_failed for node in test.nodes}
        if len(failed - set(rates)) > len(rates):
            return "Most nodes failed, so the benchmark may be at fault."
        if sum(self._rate(test.figure) is not None for test in self._all_first) < MIN_SAMPLES:
            return f"Fewer than {MIN_SAMPLES} runs on similar nodes gave a result."
        usual = statistics.median(statistics.median_high(own) for own in rates.values())
        if usual <= 0:
            return "The usual result is not above zero."
        if len(self._all_first[0].nodes) > 1:  # or a slow node's pairs would pass for noise
            worst = min(rates, key=lambda node: statistics.mean(rates[node]))
            rates = self._rates_by_node(t for t in self._all_first if worst not in t.nodes) or rates
        mad = statistics.median(
            statistics.median(abs(rate - usual) for rate in own) for own in rates.values()
        )
        noise = DEVIATIONS * _MAD_TO_DEVIATION * mad / usual
        self.usual = self._rate(usual)
        self.tolerance = min(MAX_TOLERANCE, max(MIN_TOLERANCE, noise))
        return ""

    def _rates_by_node(self, tests: Iterable[NodeTest]) -> dict[str, list[float]]:
        found = defaultdict(list)
        for test in tests:
            if (rate := self._rate(test.figure)) is not None:
                for node in test.nodes:
                    found[node].append(rate)
        return found

    def _rate(self, figure: float | None) -> float | None:
        """Converts a figure to a value of which more is better, or such a value back."""
        if figure is None or not self._lower_is_better:
            return figure
        return 1 / figure if figure > 0 else None

    def _is_good(self, test: NodeTest) -> bool:
        return self.speed(test.figure) is not None and not self.is_bad(test)

    def _is_trusted(self, node: str) -> bool:
        is_mostly_good = len(self._good[node]) >= max(1, len(self._bad[node]))
        return is_mostly_good and not any(map(self.is_bad, self._retests[node]))

    def _next_retests(self, partners: Sequence[str], absent: Collection[str]) -> Iterator[NodeTest]:
        uses = Counter[str]()
        for node in self.nodes:
            bad, done = self._bad[node], self._retests[node]
            if not bad or node in absent or len(done) >= RETESTS or not all(map(self.is_bad, done)):
                continue
            if len(bad[0].nodes) == 1:
                yield NodeTest((node,), Purpose.RETEST)
                continue
            tried = {node, *(test.nodes[1] for test in done)}
            # A bad link to a good node would be held against this one.
            bad_with = {other for test in bad for other in test.nodes}
            ranks = [
                (other in bad_with, uses[other], len(self._bad[other]), other)
                for other in partners
                if other not in tried
            ]
            if ranks:
                uses[partner := min(ranks)[-1]] += 1
                yield NodeTest((node, partner), Purpose.RETEST)

    def _verdict(self, node: str) -> tuple[Verdict, str]:
        bad, good, retests = self._bad[node], self._good[node], self._retests[node]
        if self.obstacle:
            return Verdict.UNCLEAR, self.obstacle
        if not bad:
            return (Verdict.NORMAL, "") if good else (Verdict.UNCLEAR, "No run gave a result.")
        is_pair = len(bad[0].nodes) > 1
        what = _what(bad)
        first = f"{what} in {len(bad)} of {len(bad) + len(good)} pairs" if is_pair else what
        first = first.capitalize() if is_pair else f"{first.capitalize()} at first"
        if any(map(self._is_good, retests)):
            return Verdict.CLEARED, f"{first}, but normal in a retest."
        if sum(map(self.is_bad, retests)) < RETESTS:
            return Verdict.UNCLEAR, f"{first}, which retests have not confirmed."
        again = f"{first}, and {_what(retests)} in {RETESTS} retests"
        again += " with good partners" if is_pair else ""
        if len(good) > len(bad):
            return Verdict.UNCLEAR, f"{again}. Yet most of its pairs were normal."
        control = next(filter(None, (self.speed(t.figure) for t in self._controls)), None)
        if control is None:
            return Verdict.UNCLEAR, f"{again}, but no control run gave a result."
        if not all(self.is_bad(test, against=min(1, control)) for test in retests):
            return Verdict.UNCLEAR, f"{again}, but good nodes had slowed too by then."
        is_failing = all(test.has_failed for test in retests)
        return Verdict.FAILING if is_failing else Verdict.SLOW, f"{again}."


def _what(bad: Sequence[NodeTest]) -> str:
    words = {"failed" if test.has_failed else "slow" for test in bad}
    return " or ".join(sorted(words, reverse=True))
