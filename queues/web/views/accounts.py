"""These views report on an account for its leader, as a page and as CSV."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse

from queues.access import visibility
from queues.access.permissions import Access
from queues.collector.freshness import freshness
from queues.limits import account_report, budgets, periods
from queues.limits.account_report import AccountReport, Line
from queues.limits.budget import Budget
from queues.models import Cluster
from queues.past import coverage
from queues.web import spreadsheets
from queues.web.charts import steps
from queues.web.charts.chart import Chart
from queues.web.period_forms import PeriodForm
from queues.web.views.pages import access_to, collected_page, page, render_page

_DEFAULT = "12mo"
_COLUMNS = (
    *("by", "name", "gpu_hours", "cpu_hours", "node_hours", "billing_hours", "jobs_started"),
    *("mean_wait_hours", "started_within_an_hour", "measured_gpu_hours", "used_gpu_hours"),
    *("measured_cpu_hours", "used_cpu_hours", "incomplete"),
)


def _access(request: HttpRequest, name: str, account: str) -> Access:
    """An account that Slurm no longer has can still be in the history."""
    access = access_to(request, name)
    if not account_report.may_see(access.identity, account):
        raise PermissionDenied(
            f"{name} keeps what others use private. Only the account’s coordinators and admins "
            "can see this report."
        )
    cluster = access.cluster
    if "\0" in account or not any(
        rows.filter(account=account).exists() for rows in (cluster.associations, cluster.jobs)
    ):
        raise Http404
    return access


@collected_page
def account_detail(request: HttpRequest, name: str, account: str) -> HttpResponse:
    access, options = _access(request, name, account), PeriodForm(request.GET, _DEFAULT)
    cluster = access.cluster
    context = {
        "cluster": cluster,
        "freshness": freshness(cluster, ["jobs"]),
        "account": account,
        "me": access.identity,
        "options": options,
    }
    if not options.errors:  # any other period would mislead
        report = AccountReport(cluster, account, *options.span)
        context |= {
            "report": report,
            "partitions": _partitions(access, report),
            "chart": _chart(report) if report.by_member else None,
            "budgets": list(_budgets(access, account, report, options)),
        }
    return render_page(request, "queues/account.html", context)


def _budgets(
    access: Access, account: str, report: AccountReport, options: PeriodForm
) -> Iterator[Budget]:
    """Yields the grants of the period. Slurm's own budgets are known only as they are now."""
    first, last = options.days
    for one in budgets.visible(access, granted_to=report.accounts):
        if grant := one.grant:
            if grant.first_day <= last and grant.last_day >= first:
                yield one
        elif one.account == account and last == options.today:
            yield one


def _partitions(access: Access, report: AccountReport) -> list[Line]:
    if access.identity.sees_all:
        return report.by_partition
    visible = {one.name for one in visibility.partitions_in_sinfo(access)}
    return [one for one in report.by_partition if one.name in visible]


def _chart(report: AccountReport) -> Chart:
    figure, unit = ("gpu_s", "GPU") if report.total.usage.gpu_s else ("cpu_s", "CPU")
    amounts = defaultdict[str, list[float]](lambda: [0.0] * len(report.spans))
    for at, month in enumerate(report.each_month):
        for (_, user, _), usage in month.items():
            amounts[user][at] += getattr(usage, figure) / 3600
    title = f"{unit}-hours by month and member"
    return steps.stacked_bars(title, report.spans, amounts, steps.largest(amounts), is_monthly=True)


@page
def account_csv(request: HttpRequest, name: str, account: str) -> HttpResponse:
    access, options = _access(request, name, account), PeriodForm(request.GET, _DEFAULT)
    if options.errors:
        return spreadsheets.bad_request(options)
    report = AccountReport(access.cluster, account, *options.span)
    parts = {
        "total": [report.total],
        "month": report.by_month,
        "member": report.by_member,
        "account": report.by_account,
        "partition": _partitions(access, report),
        "model": report.by_model,
    }
    first, last = options.days
    rows = (
        [*_row(by, line), _lacking(access.cluster, line.name if by == "month" else first)]
        for by, lines in parts.items()
        for line in lines
    )
    return spreadsheets.response(f"{account} {first} to {last}.csv", _COLUMNS, rows)


def _lacking(cluster: Cluster, first_day: Any) -> str:
    """A file is passed on without the page's notices, so each row says what it leaves out."""
    start, whole = periods.midnight(first_day), coverage.of_all_jobs(cluster)
    if whole is None:
        return "The history does not have all users' jobs."
    if start < whole[0]:
        return f"Jobs before {whole[0]:%Y-%m-%d %H:%M} UTC are missing."
    if cluster.has_untracked_gpus or start < (coverage.gpus_since(cluster) or start):
        return "Accounting did not count GPUs."
    return ""


def _row(by: str, line: Line) -> list[str | float | None]:
    one, is_whole = line.usage, by != "model"
    held = [seconds / 3600 for seconds in (one.cpu_s, one.node_s, one.billing_s)]
    wait_h = line.mean_wait_s and line.mean_wait_s / 3600
    return [
        by,
        line.name if isinstance(line.name, str) else f"{line.name:%Y-%m}",
        line.gpu_hours,
        *([*held, one.started, wait_h, one.prompt_starts] if is_whole else [None] * 6),
        *_measured(one.measured_gpu_s, one.used_gpu_s),
        *_measured(one.measured_cpu_s, one.measured_cpu_s - one.idle_cpu_s),
    ]


def _measured(measured_s: int, used_s: int) -> list[float | None]:
    return [measured_s / 3600, used_s / 3600] if measured_s else [None, None]
