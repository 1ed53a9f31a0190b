"""This module charts how much of a budget is left over time, with a projection."""

from datetime import timedelta

from queues import formatting
from queues.limits.budget import Budget, Point
from queues.web.charts import axes
from queues.web.charts.chart import Chart, Layer, Tip

_AT_MOST_AHEAD, _USUALLY_AHEAD = timedelta(days=730), timedelta(days=14)
_UNBROKEN = timedelta(days=2)
_FORECAST_POINTS = 24


def chart(budget: Budget) -> Chart:
    start, now = budget.history[0][0], budget.history[-1][0]
    end = budget.runs_out_at or (budget.grant.period[1] if budget.grant else now + _USUALLY_AHEAD)
    end = max(min(end, now + _AT_MOST_AHEAD), start + timedelta(days=1))
    axis = axes.TimeAxis(start, end + (end - start) / 20)
    scale = axes.up_to(budget.allocated)

    def left(used: float) -> float:
        return max(0, budget.allocated - used)

    def path(points: list[Point], *, gaps: bool) -> str:
        parts: list[str] = []
        before = points[0][0]
        for at, used in points:
            is_joined = bool(parts) and (not gaps or at - before <= _UNBROKEN)
            place = f"{axis.place(at)} {scale.place(left(used))}"
            parts.append(f"L{place}" if is_joined else f"M{place}h0")
            before = at
        return "".join(parts)

    past = list(budget.history)
    layers = [Layer("line left", "Unspent", path(past, gaps=True))]
    if (budget.has_pace or budget.runs_out_at) and end > now and budget.is_current:
        spans = ((end - now) * n / _FORECAST_POINTS for n in range(_FORECAST_POINTS + 1))
        ahead = [(now + span, budget.used_after(span.total_seconds())) for span in spans]
        is_by_jobs = budget.runs_out_at and budget.ends_by_running_jobs
        label = "By running jobs" if is_by_jobs else "At the recent pace"
        layers.insert(0, Layer("line ahead", label, path(ahead, gaps=False)))
    width = max(0.3, axis.place(start + timedelta(days=1)) / 2)
    tips = []
    for at, used in past:
        text = f"{formatting.clock(at)}\n{left(used):,.0f} {budget.unit} unspent"
        tips.append(Tip(axis.place(at), width, text))
    return Chart("Burn-down", budget.unit, axis, scale.ticks, layers, tips)
