"""These views show a user's limits, fair share and budgets."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse

from queues.access.permissions import Access
from queues.access.visibility import jobs_on, visible_partitions, visible_qos
from queues.collector.freshness import freshness
from queues.limits import budgets, descriptions, fair_share, gpu_hours, precedence
from queues.web.charts import burn_down
from queues.web.views.pages import access_to, collected_page, render_page


@collected_page
def allocations(request: HttpRequest, name: str) -> HttpResponse:
    access = access_to(request, name)
    cluster, of_all = access.cluster, request.GET.get("budgets") == "all"
    members, mine = request.GET.get("members", "").replace("\0", ""), _my_limits(request, access)
    context = {
        "cluster": cluster,
        "freshness": freshness(cluster, ["allocations"]),
        "me": access.identity,
        "budgets": list(budgets.visible(access, only_mine=not of_all)),
        "of_all": of_all,
        "tree": fair_share.tree(access, members),
        "all_qos": [(qos, list(descriptions.of_qos(qos))) for qos in visible_qos(access)],
        **mine,
    }
    if (account := members or (mine and mine["own"].account)) and not cluster.lacks_gpus:
        context["gpu_hours"] = account, gpu_hours.DAYS, *gpu_hours.of_account(access, str(account))
    return render_page(request, "queues/allocations.html", context)


def _pick(wanted: str | None, offered: list[str]) -> str:
    return wanted if wanted and wanted in offered else next(iter(offered), "")


def _my_limits(request: HttpRequest, access: Access) -> dict[str, Any]:
    """Returns the limits for the chosen partition, account and QOS, each narrowing the next."""
    partitions = {
        one.name: one for one in access.open_partitions if access.usable_associations(one)
    }
    if not partitions:
        return {}
    partition = partitions[_pick(request.GET.get("partition"), list(partitions))]
    by_account = {
        choice.account: (own, choice.qos) for own, choice in access.usable_associations(partition)
    }
    own, all_qos = by_account[_pick(request.GET.get("account"), list(by_account))]
    qos = _pick(request.GET.get("qos"), list(all_qos))
    rules, is_shown = precedence.Limits(access), partition in visible_partitions(access)
    resolved = rules.of(own, qos, partition, with_caps=is_shown)
    return {
        "choices": [
            ("partition", "Partition", list(partitions) if is_shown else [], partition.name),
            ("account", "Account", list(by_account), own.account),
            ("qos", "QOS", all_qos, qos),
        ],
        "own": own,
        "standing": "" if own.fair_share is None else fair_share.standing(own.fair_share),
        "topics": precedence.by_topic(own, resolved.in_force),
        "overridden": resolved.overridden,
        "has_hidden_parents": rules.has_hidden_parents(own),
    }


@collected_page
def budget_detail(request: HttpRequest, name: str, key: str) -> HttpResponse:
    access = access_to(request, name)
    budget = budgets.find(access, key)
    if budget is None:
        raise Http404
    members = budgets.members(access, budget, jobs_on(access))
    is_drawn = not budget.is_private and (
        budget.grant.has_begun if budget.grant else budget.has_pace
    )
    most = max((hours for _, hours in members), default=0) or 1
    context = {
        "cluster": access.cluster,
        "freshness": freshness(access.cluster, ["allocations"]),
        "budget": budget,
        "chart": burn_down.chart(budget) if is_drawn else None,
        "members": [(user, hours, hours / most) for user, hours in members],
    }
    return render_page(request, "queues/budget.html", context)
