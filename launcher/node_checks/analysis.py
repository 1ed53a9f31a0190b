"""This module groups a node check's runs by hardware, and compares the nodes within each group."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from django.db.models import F

from launcher.logs.log_result import Status
from launcher.models import NodeCheck, Run
from launcher.verdicts.findings import Finding, Grade
from launcher.verdicts.outliers import Assessment, NodeTest, PeerComparison, Purpose, Verdict
from launcher.verdicts.target_checks import against_targets
from queues.models import NodeResult
from queues.scheduler import hostlist

_NEEDED = ("sweep", "point", "state", "cause", "figures", "hardware", "gpu_model", "ended_at")


@dataclass(frozen=True)
class Group:
    """A group holds the tests of nodes that have the same hardware."""

    name: str
    tests: list[tuple[NodeTest, Run]]
    comparison: PeerComparison

    @property
    def nodes(self) -> list[str]:
        return sorted(self.comparison.nodes, key=hostlist.natural_order)

    def tests_of(self, node: str) -> list[NodeTest]:
        return self._by_node[node]

    @cached_property
    def _by_node(self) -> dict[str, list[NodeTest]]:
        found = defaultdict(list)
        for test, _ in self.tests:
            for node in test.nodes:
                found[node].append(test)
        return found


class Analysis:
    def __init__(self, node_check: NodeCheck) -> None:
        self.node_check, sweep = node_check, node_check.sweep
        needed = (*_NEEDED, "cancel_asked_at", *(("values", "system") if sweep.targets else ()))
        latest = sweep.runs.filter(is_latest=True).only(*needed).order_by("point")
        runs = list(latest.annotate(named=F("values__nodelist")))
        reported = {key for run in runs if run.state == Run.State.SUCCEEDED for key in run.figures}
        comparable = [key for key, figure in sweep.figures.items() if figure.better != "neither"]
        self._key = node_check.figure or next(
            (key for key in comparable if key in reported), comparable[0]
        )
        self.figure = sweep.figures[self._key]
        tests: list[tuple[NodeTest, Run]] = [(self._node_test(run, run.named), run) for run in runs]
        kinds, by_kind = _split_by_model(node_check.kinds, tests), defaultdict(list)
        for test, run in tests:
            by_kind[kinds[test.nodes[0]]].append((test, run))
        is_lower = self.figure.better == "lower"
        self.groups = [
            Group(name, own, PeerComparison([test for test, _ in own], lower_is_better=is_lower))
            for name, own in by_kind.items()
        ]

    def results(self, group: Group) -> list[NodeResult]:
        """Returns an unsaved result for each node on which something ran."""
        ended: dict[str, datetime] = {}
        for test, run in group.tests:
            if test.has_failed or test.figure is not None:
                at = run.ended_at or self.node_check.sweep.created_at
                ended |= {node: max(at, ended.get(node, at)) for node in test.nodes}
        by_node = {node: group.comparison.assessment(node) for node in group.nodes if node in ended}
        checked = self.target_findings(group)
        met = {node for node, own in checked.items() if _worst(own) == Grade.GOOD}
        by_node = {
            node: _with_targets(one, checked[node], group.tests_of(node), node, met)
            for node, one in by_node.items()
        }
        return [
            NodeResult(
                node_check=self.node_check,
                node=node,
                measured_at=ended[node],
                verdict=found.verdict.value,
                why=found.why,
                label=self.figure.label,
                unit=self.figure.unit,
                figure=found.figure,
                speed=found.speed,
            )
            for node, found in by_node.items()
        ]

    def target_findings(self, group: Group) -> dict[str, list[Finding]]:
        """Returns each node's best finding for each target, since a slow partner spoils a pair."""
        sweep, best = self.node_check.sweep, defaultdict[str, dict[int, Finding]](dict)
        for test, run in group.tests:
            if run.state != Run.State.SUCCEEDED or not sweep.targets:
                continue
            for number, found in enumerate(against_targets(sweep, run, run.figures)):
                for node in test.nodes:
                    earlier = best[node].setdefault(number, found)
                    if found.grade == Grade.GOOD and earlier.grade != Grade.GOOD:
                        best[node][number] = found
        return {node: list(best[node].values()) for node in group.nodes}

    def fault_of(self, group: Group, test: NodeTest, run: Run) -> str:
        """Says how a run fell short, or returns "" if it did not."""
        sweep = self.node_check.sweep
        if test.has_failed:
            return "failed"
        if run.state == Run.State.SUCCEEDED and sweep.targets:
            findings = against_targets(sweep, run, run.figures)
            if any(one.grade == Grade.BAD for one in findings):
                return "missed a target"
        return "was slow" if group.comparison.is_bad(test) else ""

    def _node_test(self, run: Run, named: str) -> NodeTest:
        later = self.node_check.later.get(str(run.point))
        purpose, nodes = later or (Purpose.FIRST, hostlist.expand(named))
        has_failed = run.state in (Run.State.FAILED, Run.State.INVALID)
        return NodeTest(
            tuple(nodes),
            Purpose(purpose),
            run.figures.get(self._key) if run.state == Run.State.SUCCEEDED else None,
            has_failed and run.cause != Status.PREEMPTED,
        )


def _worst(findings: list[Finding]) -> Grade | None:
    return min((one.grade for one in findings), key=list(Grade).index, default=None)


def _with_targets(
    found: Assessment, findings: list[Finding], tests: list[NodeTest], node: str, good: set[str]
) -> Assessment:
    """A target decides where similar nodes cannot, and also where all of them are equally slow.

    `good` are the nodes that have met the targets.
    """
    if found.verdict in NodeResult.BLAMED or not findings:
        return found
    by_grade = {grade: [one.text for one in findings if one.grade == grade] for grade in Grade}
    if missed := by_grade[Grade.BAD]:
        partners = {n for test in tests if test.figure is not None for n in test.nodes} - {node}
        if len(partners) == 1 and partners.isdisjoint(good):
            doubt = f"Its one pair, with {min(partners)}, does not tell which of them is at fault."
            return replace(found, verdict=Verdict.UNCLEAR, why=" ".join([*missed, doubt]))
        return replace(found, verdict=Verdict.MISSED, why=" ".join(missed))
    if unmeasured := by_grade[Grade.DOUBTFUL]:
        return replace(found, verdict=Verdict.UNCLEAR, why=" ".join(unmeasured))
    met, unchecked = by_grade[Grade.GOOD], by_grade[Grade.UNKNOWN]
    if met and found.verdict == Verdict.UNCLEAR and found.speed is None:
        if failed := next((t for t in tests if t.has_failed and good.issuperset(t.nodes)), None):
            where = hostlist.compress(sorted(failed.nodes))
            return replace(found, why=" ".join([*met, f"But a run on {where} failed."]))
        return replace(found, verdict=Verdict.NORMAL, why=" ".join([*met, *unchecked]))
    return replace(found, why=" ".join([found.why, *met, *unchecked]).strip())


def _split_by_model(kinds: dict[str, str], tests: list[tuple[NodeTest, Run]]) -> dict[str, str]:
    """Slurm does not know a node's CPU model, or PCIe from SXM, but a run on it alone does."""
    models = {}
    for test, run in tests:
        if len(test.nodes) == 1 and test.purpose == Purpose.FIRST and test.figure is not None:
            cpu = re.findall(r"CPUs \((.*)\)$", run.hardware)
            models[test.nodes[0]] = ", ".join(filter(None, [run.gpu_model, *cpu]))
    seen: dict[str, Counter[str]] = defaultdict(Counter)
    for node, model in models.items():
        seen[kinds[node]][model] += 1
    return {
        node: f"{kind}, {models.get(node, seen[kind].most_common(1)[0][0]) or 'unknown model'}"
        if len(seen[kind]) > 1
        else kind
        for node, kind in kinds.items()
    }
