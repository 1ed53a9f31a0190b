from django.urls import get_script_prefix

from launcher.models import NodeCheck, Sweep
from launcher.node_checks.plan import NodeCheckPlan
from launcher.planning.plan import Plan


def attach(sweep: Sweep, plan: Plan) -> None:
    """Creates the NodeCheck of a new sweep, if the sweep was planned as a node check."""
    if not isinstance(plan, NodeCheckPlan):
        return
    benchmark = plan.template.spec.title
    title = sweep.typed["title"].strip() or f"Slow-node search {sweep.pk}"
    sweep.change(title=title, is_single=False)
    NodeCheck.objects.create(
        sweep=sweep,
        cluster=plan.destinations[0].access.cluster,
        owner_id=sweep.owner_id,
        benchmark=benchmark,
        path=sweep.get_absolute_url().removeprefix(get_script_prefix()),
        figure=plan.figure,
        kinds={node: kind.name for kind in plan.kinds for node in kind.nodes},
        left_out=plan.left_out,
    )
