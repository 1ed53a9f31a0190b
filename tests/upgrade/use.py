"""Uses an upgraded home with today's code, and prints what it finds for test_upgrade.py.

It is a program, since it needs the home's own settings. Its clock is set to the day on which the
home was written, so that nothing in it expires as the years go by.

    python use.py FOLDER_OF_THE_FIXTURE FILE_FOR_THE_ROWS
"""

import json
import os
import sys
from datetime import datetime, timedelta
from pathlib import Path

import cluster
import time_machine
from bs4 import BeautifulSoup

PAGES = (
    *("/", "/jobs/", "/jobs.csv", "/fit/?gpus=1", "/benchmarks/", "/benchmarks/compress/"),
    *("/profile/", "/profile/tokens/", "/admin/", "/admin/audit/", "/admin/outages/"),
    *(f"/clusters/alpha/{path}" for path in ("", "nodes/n2/", "allocations/", "trends/")),
    *(f"/clusters/alpha/jobs/{job_id}/" for job_id in (cluster.PAST_JOB, cluster.ARRAY)),
)


def main(folder, rows_file):
    notes = json.loads((folder / "notes.json").read_text())
    clock = time_machine.travel(datetime.fromisoformat(notes["began"]), tick=False).start()
    os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
    failures = cluster.start_django()
    from portal.backup import rows
    from queues.management.base import NodeglassCommand

    slurm = cluster.connect()
    slurm.forgotten.clear()  # so what is lost from here on cannot be read again
    for job_id, name, at in notes["queued"]:
        slurm.add_job(job_id=job_id, name=name, submitted_at=datetime.fromisoformat(at))
    slurm.last_id = 1000
    clock.move_to(datetime.fromisoformat(notes["ended"]) + timedelta(hours=2))
    NodeglassCommand().prepare_database()
    rows.dump(rows_file)
    web, found = log_in(notes)
    found["pages"] = open_pages(web)
    found |= go_on(slurm, clock, web)
    assert not failures, failures
    print(json.dumps(found))


def log_in(notes):
    from django.test import Client

    from queues.access import keys
    from queues.models import UnixUser

    def status(token):
        headers = {"Authorization": f"Bearer {token}"}
        return Client(SERVER_NAME="localhost").get("/api/v1/sweeps", headers=headers).status_code

    web = Client(SERVER_NAME="localhost")
    found = {
        "tokens": {key: status(notes[key]) for key in ("token", "disabled_token") if key in notes}
    }
    if "password" in notes:
        web.post("/login/", {"way": "local", "name": "ines", "password": notes["password"]})
        key = keys.private_key(UnixUser.objects.get(name="ines"))
        found["private_key_digest"] = cluster.digest(key)
    else:
        web.get("/login/", {"token": notes["login_token"]})
    return web, found


def open_pages(web):
    """The status and the text of each."""
    from launcher.models import Run, Sweep

    paths = list(PAGES)
    for sweep in Sweep.objects.all():
        paths += [sweep.get_absolute_url(), f"/results.csv?sweep={sweep.pk}"]
        paths.append(Run.objects.filter(sweep=sweep).first().get_absolute_url())
    found = {}
    for path in paths:
        response = web.get(path)
        text = BeautifulSoup(response.getvalue(), "html.parser").get_text(" ")
        found[path] = [response.status_code, " ".join(text.split())]
    return found


def go_on(slurm, clock, web):
    """Finishes the sweep that was under way, and waits for a turn of the one that recurs."""
    from launcher.models import Run, Sweep
    from queues.models import Job, SourceStatus

    going, pinned = (Sweep.objects.get(title=title) for title in ("Under way", "Pinned"))
    found = {"sweeps": dict(Sweep.objects.values_list("title", "pk"))}
    for _ in range(4):
        cluster.tick(clock)
    for run in going.runs.filter(state=Run.State.QUEUED):
        cluster.end(slurm, run, f"answer: {run.point}")
    cluster.tick(clock)
    web.post(f"/sweeps/{going.pk}/change/", {"action": "resume"})
    cluster.finish(slurm, clock, going, lambda run: f"answer: {run.point}")
    found["answers"] = [run.figures.get("answer") for run in going.runs.all()]
    found["staged"] = [
        [file.data.hex() for file in one.files if file.path == "data.bin"]
        for one in slurm.submissions
    ]

    clock.shift(timedelta(days=7))
    cluster.tick(clock)
    turn = pinned.recurrences.get()
    cluster.finish(
        slurm, clock, turn, lambda run: f"size: {9000 if run.values['level'] == 1 else 666}"
    )
    found["regressions"] = turn.regressions
    found["last_script"] = slurm.submissions[-1].script
    found["errors"] = list(SourceStatus.objects.exclude(error="").values_list("name", "error"))
    found["job_ids"] = list(Job.objects.values_list("job_id", flat=True))
    return found


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
