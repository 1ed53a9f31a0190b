"""This module says of each node and test of a suite's run whether it passed."""

import enum
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from launcher.logs.log_result import Status
from launcher.models import Run, SuiteRun, Sweep
from launcher.node_checks.analysis import Analysis, Group
from queues.models import NodeResult
from queues.scheduler import hostlist
from queues.units import counted, with_unit

Verdict = NodeResult.Verdict


class Mark(enum.Enum):
    """Each has a label, and the style of the map's cell for it. The worst comes first."""

    FAIL = "Fail", "failing"
    WAITING = "Not yet known", "waiting"
    UNCLEAR = "Cannot tell", "unclear"
    UNTESTED = "Not tested", "untested"
    PASS = "Pass", "normal"
    SKIPPED = "Does not apply", "skipped"

    def __init__(self, label: str, style: str) -> None:
        self.label, self.style = label, style


@dataclass(frozen=True, slots=True)
class Cell:
    mark: Mark
    why: str = ""
    run: Run | None = None


@dataclass(frozen=True)
class TestOutcome:
    title: str
    sweep: Sweep | None
    cells: dict[str, Cell]  # by node

    @property
    def counts(self) -> list[tuple[Mark, int]]:
        return _counted([cell.mark for cell in self.cells.values()])

    @property
    def reasons(self) -> list[tuple[Cell, str]]:
        """Returns each reason for not passing, with its nodes."""
        found: dict[tuple[Mark, str], list[str]] = {}
        for node, cell in self.cells.items():
            if cell.mark in (Mark.FAIL, Mark.UNCLEAR, Mark.UNTESTED):
                found.setdefault((cell.mark, cell.why), []).append(node)
        ordered = sorted(found.items(), key=lambda pair: list(Mark).index(pair[0][0]))
        return [(self.cells[nodes[0]], hostlist.compress(nodes)) for _, nodes in ordered]


class Outcome:
    def __init__(self, suite_run: SuiteRun, sweeps: Sequence[Sweep], *, with_texts: bool) -> None:
        """`sweeps` are those of its tests that the viewer may see."""
        self.suite_run, self.sweeps, self._with_texts = suite_run, sweeps, with_texts
        self.nodes, by_id = hostlist.expand(suite_run.nodelist), {one.pk: one for one in sweeps}
        self.tests = []
        for test in suite_run.tests:
            sweep, gone = by_id.get(test["sweep"]), "Its results are deleted, or are not shared."
            cells = dict.fromkeys(self.nodes, Cell(Mark.UNTESTED, gone))
            cells |= self._cells(sweep) if sweep else {}
            for hosts, why in test["left_out"]:
                cell = Cell(Mark.UNTESTED, why if with_texts else "")
                cells |= dict.fromkeys(hostlist.expand(hosts), cell)
            cells |= dict.fromkeys(hostlist.expand(test["skipped"]), Cell(Mark.SKIPPED))
            self.tests.append(TestOutcome(test["title"], sweep, cells))

    @property
    def is_finished(self) -> bool:
        return all(sweep.finished_at for sweep in self.sweeps)

    @cached_property
    def lines(self) -> list[tuple[str, Mark, list[tuple[str, Cell]]]]:
        """Returns each node with its worst mark, and its cell in each test."""
        found: list[tuple[str, Mark, list[tuple[str, Cell]]]] = []
        for node in self.nodes:
            cells = [(test.title, test.cells[node]) for test in self.tests]
            worst = min((cell.mark for _, cell in cells), key=list(Mark).index)
            found.append((node, Mark.UNTESTED if worst == Mark.SKIPPED else worst, cells))
        return found

    @property
    def marks(self) -> list[Mark]:
        return [
            mark for mark, _ in _counted([c.mark for t in self.tests for c in t.cells.values()])
        ]

    @property
    def tone(self) -> str:
        marks = {mark for _, mark, _ in self.lines}
        if Mark.FAIL in marks:
            return "bad"
        return "" if not self.is_finished else "good" if marks == {Mark.PASS} else "warn"

    @property
    def verdict(self) -> str:
        failed = [node for node, mark, _ in self.lines if mark == Mark.FAIL]
        passed, count = sum(mark == Mark.PASS for _, mark, _ in self.lines), len(self.nodes)
        said = [f"{hostlist.compress(failed)} failed."] if failed else []
        if not self.is_finished:
            done = sum(bool(sweep.finished_at) for sweep in self.sweeps)
            return " ".join([*said, f"{done} of {counted(len(self.sweeps), 'test')} ended."])
        if passed == count:
            return f"All {count:,} nodes passed." if count > 1 else f"{self.nodes[0]} passed."
        said.append(f"{passed:,} of {counted(count, 'node')} passed every test.")
        if rest := count - passed - len(failed):
            said.append(f"On {counted(rest, 'node')}, a test did not run or could not tell.")
        return " ".join(said)

    def _cells(self, sweep: Sweep) -> dict[str, Cell]:
        if not sweep.finished_at:
            return dict.fromkeys(sweep.node_check.kinds, Cell(Mark.WAITING))
        analysis = Analysis(sweep.node_check)
        failed = sweep.runs.filter(is_latest=True).exclude(state=Run.State.SUCCEEDED)
        messages = dict(failed.values_list("pk", "message")) if self._with_texts else {}
        cells: dict[str, Cell] = {}
        for group in analysis.groups:
            cells |= _of_group(analysis, group, messages)
            cells |= list(_unexplained_pairs(analysis, group, cells))
        return cells


def _of_group(
    analysis: Analysis, group: Group, messages: dict[int, str]
) -> Iterator[tuple[str, Cell]]:
    results = {result.node: result for result in analysis.results(group)}
    runs: dict[str, list[Run]] = {node: [] for node in group.nodes}
    for test, run in group.tests:
        for node in test.nodes:
            runs[node].append(run)
    for node, own in runs.items():
        result, good = results.get(node), [r for r in own if r.state == Run.State.SUCCEEDED]
        wrong = [run for run in own if run.cause == Status.WRONG_RESULT]
        is_alone = len(group.tests[0][0].nodes) == 1
        # A wrong answer from a node that ran alone is a fault, even if it does not come again.
        if wrong and (is_alone or not good):
            yield node, Cell(Mark.FAIL, _failure(wrong[0], messages), wrong[0])
        elif not good:
            mark = Mark.UNTESTED if not result else Mark.FAIL if result.is_blamed else Mark.UNCLEAR
            yield node, Cell(mark, _failure(own[-1], messages), own[-1])
        elif result:
            marks = {Verdict.UNCLEAR.value: Mark.UNCLEAR} | dict.fromkeys(result.BLAMED, Mark.FAIL)
            yield node, Cell(marks.get(result.verdict, Mark.PASS), _measured(result), good[-1])


def _unexplained_pairs(
    analysis: Analysis, group: Group, cells: dict[str, Cell]
) -> Iterator[tuple[str, Cell]]:
    """Two nodes that pass with other partners have still not passed with each other."""
    ended = (one for one in group.tests if one[0].has_failed or one[0].figure is not None)
    latest = {frozenset(test.nodes): (test, run) for test, run in ended if len(test.nodes) > 1}
    for pair, (test, run) in latest.items():
        have_passed = all(cells[node].mark == Mark.PASS for node in pair)
        if have_passed and (fault := analysis.fault_of(group, test, run)):
            why = (
                f"The pair {hostlist.compress(sorted(pair))} {fault}, though each of them passed "
                "with another partner. Check the link between them, or run that pair again."
            )
            yield from ((node, Cell(Mark.UNCLEAR, why, run)) for node in pair)


def _failure(run: Run, messages: dict[int, str]) -> str:
    return f"{run.status}. {messages.get(run.pk, '')}".strip()


def _measured(result: NodeResult) -> str:
    if result.figure is None or result.speed is None or result.verdict == Verdict.MISSED:
        return result.why
    value = with_unit(result.figure, result.unit)
    pace = f"{result.speed:.0%} of the speed of similar nodes"
    return f"{result.label} is {value}, {pace}. {result.why}".strip()


def _counted(marks: list[Mark]) -> list[tuple[Mark, int]]:
    counts = Counter(marks)
    return [(mark, counts[mark]) for mark in Mark if counts[mark]]
