"""Plays the fake cluster's part in a search for slow nodes."""

from django.utils import timezone

from launcher.models import Run, Sweep
from launcher.running import dispatch
from queues.scheduler import hostlist

SEARCH = "/benchmarks/custom/slow-nodes/"


def nodes_of(run):
    return hostlist.expand(run.values["nodelist"])


def settle(slow=""):
    """Ends the newest search at once, without Slurm."""
    sweep = Sweep.objects.first()
    while runs := list(sweep.runs.filter(state__in=Run.OPEN)):
        for run in runs:
            figures = {"answer": 40 if slow in nodes_of(run) else 100}
            run.change(state="succeeded", figures=figures, ended_at=timezone.now())
        dispatch.release_runs(sweep.pk)
    return Sweep.objects.first()


def end_jobs(slurm, slow="", failing=""):
    """Returns the nodes of the jobs that were in the queue."""
    runs = list(Run.objects.filter(state__in=("queued", "running"), cancel_asked_at=None))
    for run in runs:
        state = "FAILED" if failing in nodes_of(run) else "COMPLETED"
        slurm.change_job(run.job_id, state=state, nodelist=run.values["nodelist"])
        figure = 40 if slow in nodes_of(run) else 100
        slurm.files[run.log_path] = f"answer: {figure}\nnodeglass: done\n"
    return [node for run in runs for node in nodes_of(run)]
