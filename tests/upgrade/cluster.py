"""The cluster that a release's fixtures were collected from, and that today's code goes on with."""

import hashlib
import logging
from dataclasses import replace

import django
from django.conf import settings

from tests.support.fake import FakeSlurm, now

# What only accounting remembers when the fixtures are written, and has purged by the upgrade.
PAST_JOB, ARRAY = 11, 20


def start_django():
    """With the home's own settings. Tasks run at once, and their failures end the program."""
    django.setup()
    from celery.signals import task_failure

    from portal import celery

    celery.app.conf["CELERY_TASK_ALWAYS_EAGER"] = True
    failures = []
    task_failure.connect(lambda exception, **_: failures.append(exception), weak=False)
    logging.getLogger("django.request").setLevel(logging.ERROR)
    return failures


def connect():
    """The same cluster whenever it is made at the same moment."""
    slurm = FakeSlurm()
    vars(settings.CLUSTERS["alpha"])["backend"] = slurm
    if not settings.PERSONAL:
        slurm.about = replace(slurm.about, login_user="portal")
    slurm.add_account("ml")
    for name in ("ines", "bob", "carol"):
        slurm.add_user(name)
    slurm.add_association("ml", user="bob", is_default=True)
    for number in range(1, 5):
        slurm.add_node(f"n{number}", gpus=2)
    slurm.add_node("n5", state="DOWN", reason="A fan is broken")
    slurm.add_reservation("repairs", "n5", flags=("MAINT",))
    slurm.add_past_job(job_id=PAST_JOB, hours_ago=50, name="größe\t✓", gpus=2)
    slurm.add_past_job(job_id=12, hours_ago=3, state="FAILED", exit_code=2)
    slurm.add_past_job(job_id=13, hours_ago=2, user="bob")
    slurm.add_task(ARRAY, 1, past=True, job_id=21)
    slurm.add_task(ARRAY, 2, past=True, job_id=22, state="FAILED", exit_code=1)
    slurm.add_task(ARRAY, 3, job_id=23, on="n1", gpu_indices=[0])
    slurm.add_task(ARRAY, "[4-6]", job_id=ARRAY, task_count=3, reason="Resources")
    slurm.add_job(job_id=30, on="n2", user="bob")
    slurm.last_id = 100
    return slurm


def tick(clock):
    """Lets time pass, and the collector and the workers do all that is due."""
    from launcher import tasks
    from queues.collector import cycle
    from queues.models import Cluster

    clock.shift(20)
    cycle.collect(Cluster.objects.get(name="alpha"))
    tasks.follow_runs()


def end(slurm, run, log, state="COMPLETED"):
    node = run.values["nodelist"] or "n3"
    times = {"started_at": run.sent_at.replace(microsecond=0), "ended_at": now()}
    code = int(state != "COMPLETED")
    slurm.change_job(run.job_id, state=state, nodelist=node, exit_code=code, **times)
    slurm.files[run.log_path] = f"{log}\n" + "nodeglass: done\n" * (not code)


def finish(slurm, clock, sweep, log):
    """Runs a sweep to its end. `log` gives each run's output."""
    for _ in range(20):
        tick(clock)
        sweep.refresh_from_db()
        if sweep.finished_at:
            return
        for run in sweep.runs.filter(state__in=("queued", "running")):
            end(slurm, run, log(run))
    raise AssertionError(list(sweep.runs.values_list("state", "message", "trouble")))


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()
