"""This module groups a node check's runs by hardware, and compares the nodes within each group."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime

from django.db.models import F

from launcher.logs.log_result import Status
from launcher.models import NodeCheck, Run
from launcher.node_checks.outliers import NodeTest, PeerComparison, Purpose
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


class Analysis:
    def __init__(self, node_check: NodeCheck) -> None:
        self.node_check, sweep = node_check, node_check.sweep
        latest = (
            sweep.runs.filter(is_latest=True).only(*_NEEDED, "cancel_asked_at").order_by("point")
        )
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
