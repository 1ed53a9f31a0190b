from django.urls import path

from launcher.views import (
    checks,
    history,
    imports,
    job_scripts,
    node_checks,
    reports,
    results,
    runs,
    script_form,
    script_list,
    suites,
    sweep_form,
    sweeps,
)

urlpatterns = [
    path("submit/", script_list.start, name="submit"),
    path("clusters/<name>/submit/", script_form.script_form, name="submit_script"),
    path("clusters/<name>/jobs/<int:job_id>/script/", job_scripts.job_script, name="job_script"),
    path("clusters/<name>/jobs/<int:job_id>/again/", job_scripts.run_again, name="run_again"),
    path("submissions/<int:pk>/", script_list.submission_detail, name="submission"),
    path("submissions/<int:pk>/pin/", script_list.pin, name="pin_script"),
    path("benchmarks/", sweeps.sweep_list, name="sweeps"),
    path("benchmarks/<slug:name>/", sweep_form.new_sweep, name="new_sweep"),
    path("benchmarks/<slug:name>/slow-nodes/", node_checks.new_node_check, name="new_survey"),
    path("sweeps/<int:pk>/", sweeps.sweep_detail, name="sweep"),
    path("sweeps/<int:pk>/change/", sweeps.change_sweep, name="change_sweep"),
    path("sweeps/<int:pk>/settings/", sweeps.sweep_settings, name="sweep_settings"),
    path("sweeps/<int:pk>/history/", history.sweep_history, name="sweep_history"),
    path("suites/<slug:name>/", suites.new_suite_run, name="new_suite_run"),
    path("suite-runs/<int:pk>/", suites.suite_run_detail, name="suite_run"),
    path("suite-runs/<int:pk>/change/", suites.change_suite_run, name="change_suite_run"),
    path("suite-runs/<int:pk>/report.html", suites.suite_run_report, name="suite_run_report"),
    path("runs/<int:pk>/", runs.run_detail, name="run"),
    path("runs/<int:pk>/log.txt", runs.run_log, name="run_log"),
    path("runs/<int:pk>/change/", runs.change_run, name="change_run"),
    path("checks/<int:pk>/", checks.check_detail, name="check"),
    path("results/", results.compare, name="compare"),
    path("results.html", reports.results_report, name="results_report"),
    path("results/import/", imports.import_logs, name="import_logs"),
    *(
        path(f"results.{kind}", results.download, {"kind": kind}, name=f"results_{kind}")
        for kind in ("csv", "json", "zip")
    ),
]
