from django.urls import path

from launcher.views import imports, node_checks, results, runs, sweep_form, sweeps

urlpatterns = [
    path("benchmarks/", sweeps.sweep_list, name="sweeps"),
    path("benchmarks/<slug:name>/", sweep_form.new_sweep, name="new_sweep"),
    path("benchmarks/<slug:name>/slow-nodes/", node_checks.new_node_check, name="new_survey"),
    path("sweeps/<int:pk>/", sweeps.sweep_detail, name="sweep"),
    path("sweeps/<int:pk>/change/", sweeps.change_sweep, name="change_sweep"),
    path("runs/<int:pk>/", runs.run_detail, name="run"),
    path("runs/<int:pk>/log.txt", runs.run_log, name="run_log"),
    path("runs/<int:pk>/change/", runs.change_run, name="change_run"),
    path("results/", results.compare, name="compare"),
    path("results/import/", imports.import_logs, name="import_logs"),
    *(
        path(f"results.{kind}", results.download, {"kind": kind}, name=f"results_{kind}")
        for kind in ("csv", "json", "zip")
    ),
]
