from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from launcher import visibility
from launcher.results import rows
from launcher.results.history import History, HistoryPlot
from launcher.results.table import Table
from launcher.views.results import Picker
from queues.web.views.pages import page, person, render_page

MAX_OFFERED = 500


@page
def sweep_history(request: HttpRequest, pk: int) -> HttpResponse:
    sweeps = visibility.visible_sweeps(person(request)).filter(is_check=False, is_import=False)
    sweep = get_object_or_404(sweeps, pk=pk)
    table, picker = Table([sweep], rows.succeeded([sweep])), Picker(request.GET)
    by_name = {f"{row.shown.point}{f'-{row.part}' * bool(row.part)}": row for row in table.rows}
    if not by_name:
        raise Http404
    offered = [*list(by_name)[:MAX_OFFERED], request.GET.get("point", "")]
    labels = {name: table.label(by_name[name]) or name for name in offered if name in by_name}
    row = by_name[picker.pick("point", "Configuration", labels)]
    figures = {key: one.label for key, one in table.figures.items() if key in row.figures}
    if not figures:
        raise Http404
    history = History(person(request), row, picker.pick("figure", "Metric", figures))
    context = {
        "sweep": sweep,
        "row": row,
        "label": table.label(row),
        "picker": picker,
        "history": history,
        "plot": HistoryPlot(history) if history.entries else None,
    }
    return render_page(request, "launcher/history.html", context)
