"""A search's runs as trials, compared kind by kind."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime

from django.db.models import F

from launcher.core.outliers import Comparison, Purpose, Trial
from launcher.logs.findings import Status
from launcher.models import Run, Survey
from queues.models import NodeResult
from queues.scheduler import hostlist
from queues.snapshot import census

_NEEDED = ("sweep", "point", "state", "cause", "figures", "hardware", "gpu_model", "ended_at")


@dataclass(frozen=True)
class Group:
    """Like nodes."""

    name: str
    trials: list[tuple[Trial, Run]]
    comparison: Comparison

    @property
    def nodes(self) -> list[str]:
        return sorted(self.comparison.nodes, key=census.natural_order)


class Analysis:
    def __init__(self, survey: Survey) -> None:
        self.survey, sweep = survey, survey.sweep
        latest = (
            sweep.runs.filter(is_latest=True).only(*_NEEDED, "cancel_asked_at").order_by("point")
        )
        runs = list(latest.annotate(named=F("values__nodelist")))
        reported = {key for run in runs if run.state == Run.State.SUCCEEDED for key in run.figures}
        judged = [key for key, figure in sweep.figures.items() if figure.better != "neither"]
        self._key = survey.figure or next((key for key in judged if key in reported), judged[0])
        self.figure = sweep.figures[self._key]
        trials: list[tuple[Trial, Run]] = [(self._trial(run, run.named), run) for run in runs]
        kinds, by_kind = _refined(survey.kinds, trials), defaultdict(list)
        for trial, run in trials:
            by_kind[kinds[trial.nodes[0]]].append((trial, run))
        is_lower = self.figure.better == "lower"
        self.groups = [
            Group(name, own, Comparison([trial for trial, _ in own], lower_is_better=is_lower))
            for name, own in by_kind.items()
        ]

    def results(self, group: Group) -> list[NodeResult]:
        """Not saved. A node on which nothing ran has none."""
        ended: dict[str, datetime] = {}
        for trial, run in group.trials:
            if trial.has_failed or trial.figure is not None:
                at = run.ended_at or self.survey.sweep.created_at
                ended |= {node: max(at, ended.get(node, at)) for node in trial.nodes}
        findings = {node: group.comparison.finding(node) for node in group.nodes if node in ended}
        return [
            NodeResult(
                survey=self.survey,
                node=node,
                measured_at=ended[node],
                verdict=finding.verdict.value,
                why=finding.why,
                label=self.figure.label,
                unit=self.figure.unit,
                figure=finding.figure,
                speed=finding.speed,
            )
            for node, finding in findings.items()
        ]

    def _trial(self, run: Run, named: str) -> Trial:
        later = self.survey.later.get(str(run.point))
        purpose, nodes = later or (Purpose.FIRST, hostlist.expand(named))
        has_failed = run.state in (Run.State.FAILED, Run.State.INVALID)
        return Trial(
            tuple(nodes),
            Purpose(purpose),
            run.figures.get(self._key) if run.state == Run.State.SUCCEEDED else None,
            has_failed and run.cause != Status.PREEMPTED,
        )


def _refined(kinds: dict[str, str], trials: list[tuple[Trial, Run]]) -> dict[str, str]:
    """Slurm does not know a node's CPU model, or PCIe from SXM, but a run on it alone does."""
    models = {}
    for trial, run in trials:
        if len(trial.nodes) == 1 and trial.purpose == Purpose.FIRST and trial.figure is not None:
            cpu = re.findall(r"CPUs \((.*)\)$", run.hardware)
            models[trial.nodes[0]] = ", ".join(filter(None, [run.gpu_model, *cpu]))
    seen: dict[str, Counter[str]] = defaultdict(Counter)
    for node, model in models.items():
        seen[kinds[node]][model] += 1
    return {
        node: f"{kind}, {models.get(node, seen[kind].most_common(1)[0][0]) or 'unknown model'}"
        if len(seen[kind]) > 1
        else kind
        for node, kind in kinds.items()
    }
