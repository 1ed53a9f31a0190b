"""This module keeps a node check's runs from sharing nodes, adds retests and stores verdicts."""

import itertools
from collections.abc import Sequence

from django.db.models import Max, QuerySet

from launcher.models import NodeCheck, Run, Sweep
from launcher.node_checks.analysis import Analysis
from launcher.running import sweeps
from launcher.verdicts.outliers import NodeTest
from queues.models import NodeResult
from queues.scheduler import hostlist


def next_run(sweep: Sweep, planned: QuerySet[Run]) -> Run | None:
    """Returns the next planned run. A node check skips nodes that its owner's checks are using."""
    if node_check := NodeCheck.objects.filter(sweep=sweep).first():
        ours = Run.objects.filter(
            sweep__node_check__owner=node_check.owner_id,
            cluster=node_check.cluster_id,
            state__in=Run.UNDER_WAY,
        )
        busy = {node for _, named in _placed(ours) for node in hostlist.expand(named)}
        in_order = (one for some in (planned[:100], planned[100:]) for one in _placed(some))
        free = (pk for pk, named in in_order if busy.isdisjoint(hostlist.expand(named)))
        planned = planned.filter(pk__in=list(itertools.islice(free, 1)))
    return planned.select_related("cluster").first()


def review(sweep: Sweep) -> None:
    """Adds retests or stores the verdicts. Call it in the transaction that would end the sweep."""
    node_check = NodeCheck.objects.filter(sweep=sweep).first()
    if node_check is None:
        return
    nodes = node_check.cluster.nodes.only("cluster", "name", "state", "flags")
    present = {node.name for node in nodes if node.is_in_service}
    absent = set(node_check.kinds) - present
    if absent:
        _drop_runs_on(sweep, absent)
    if sweep.runs.filter(state__in=Run.OPEN).exists():
        return
    analysis = Analysis(node_check)
    next_tests = [test for group in analysis.groups for test in group.comparison.next_tests(absent)]
    if next_tests and sweep.state != Sweep.State.CANCELLED and not sweep.finished_at:
        _add(analysis, next_tests)
        return
    node_check.results.all().delete()
    results = [result for group in analysis.groups for result in analysis.results(group)]
    NodeResult.objects.bulk_create(results, 500)


def _placed(runs: QuerySet[Run]) -> list[tuple[int, str]]:
    return list(runs.values_list("pk", "values__nodelist"))


def _drop_runs_on(sweep: Sweep, absent: set[str]) -> None:
    """Cancels the runs on nodes that are out of service, which would hold up the retests."""
    unstarted = sweep.runs.filter(
        state__in=(Run.State.PLANNED, Run.State.QUEUED), cancel_asked_at=None
    )
    stuck = [pk for pk, named in _placed(unstarted) if absent.intersection(hostlist.expand(named))]
    runs = sweep.runs.filter(pk__in=stuck)
    runs.update(message="One of its nodes went out of service.")
    sweeps.cancel_runs(runs)


def _add(analysis: Analysis, tests: Sequence[NodeTest]) -> None:
    node_check = analysis.node_check
    runs = node_check.sweep.runs
    first = {
        node_check.kinds[t.nodes[0]]: run.point for g in analysis.groups for t, run in g.tests[:1]
    }
    models = {kind: runs.get(point=point, attempt=1) for kind, point in first.items()}
    last = runs.aggregate(point=Max("point"))["point"]
    for point, test in enumerate(tests, last + 1):
        model = models[node_check.kinds[test.nodes[0]]]
        values = model.values | {"nodelist": hostlist.compress(sorted(test.nodes))}
        traits = model.traits | {"nodelist": values["nodelist"]}
        sweeps.add_run_like(model, point=point, values=values, traits=traits)
        node_check.later[str(point)] = [test.purpose, test.nodes]
    node_check.save(update_fields=["later"])
