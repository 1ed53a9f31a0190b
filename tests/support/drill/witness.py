"""Watches the database all through the drill, and holds it against Slurm's own accounting."""

import json
import sqlite3
import threading
import time
from collections import Counter, defaultdict

import psycopg

from tests.support.drill.submitter import MAY_EXIST, NO_JOB, SCRIPT

_OVER = "SELECT job_id FROM queues_job WHERE left_queue_at IS NOT NULL OR ended_at IS NOT NULL"
_RUNS = "SELECT tag, state, job_id, point, figures, sends, message FROM launcher_run"
_SUBMISSIONS = "SELECT id, state, arguments FROM launcher_scriptsubmission"
_OPEN = ("planned", "ready", "unconfirmed", "queued", "running", "ending")


class Witness:
    def __init__(self, rig):
        self._rig, self._done = rig, threading.Event()
        self.node_counts, self.over_since = set(), {}
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()

    def _watch(self):
        while not self._done.wait(1):
            try:
                self.node_counts.add(self._rig.rows("SELECT count(*) FROM queues_node")[0][0])
                for (job_id,) in self._rig.rows(_OVER):
                    self.over_since.setdefault(job_id, time.time())
            except (psycopg.OperationalError, sqlite3.OperationalError):  # one of the faults
                continue

    def runs(self, *states):
        return [run for run in self._rig.rows(_RUNS) if not states or run[1] in states]

    def open_runs(self):
        return self.runs(*_OPEN)

    def submissions(self, *states):
        """Returns the number of the form that each submission came from, by its id."""
        rows = self._rig.rows(_SUBMISSIONS)
        return {
            pk: int(_read(arguments)[0])
            for pk, state, arguments in rows
            if not states or state in states
        }

    def open_submissions(self):
        return self.submissions("waiting", "sent")

    def own_jobs(self):
        """Returns the ids of the jobs that each form led to, by the form's number."""
        command = "sacct", "-XnP", "--user=alice", "--starttime=now-1day", "-oJobID,SubmitLine"
        jobs = defaultdict(list)
        for line in self._rig.lab.run(*command, f"--name={SCRIPT}").splitlines():
            jobs[int(line.split()[-1])].append(int(line.partition("|")[0]))
        return jobs

    def wrongs_of_scripts(self, told):
        """A form is submitted anew after a refusal, so it can have several submissions."""
        jobs, forms = self.own_jobs(), self.submissions()
        not_denied = {form for pk, form in forms.items() if NO_JOB not in told[pk]}
        return {
            "scripts submitted twice": [ids for ids in jobs.values() if len(ids) > 1],
            "jobs that a page denied": [jobs[form] for form in jobs.keys() - not_denied],
            "pages that named a wrong job": [
                (pk, told[pk], jobs[form])
                for pk, form in forms.items()
                if set(told[pk]) - {NO_JOB, MAY_EXIST, *jobs[form]}
            ],
            "stuck submissions": sorted(self.open_submissions()),
        }

    def accounted(self):
        """Each job's name, state and end, by its id."""
        command = (
            "sacct",
            "-XnP",
            "--user=alice",
            "--starttime=now-1day",
            "-oJobID,JobName,State,End",
        )
        text = self._rig.lab.run("env", "SLURM_TIME_FORMAT=%s", *command)
        rows = (line.split("|") for line in text.splitlines())
        return {
            int(job_id): (name, state.split()[0], int(end) if end.isdecimal() else None)
            for job_id, name, state, end in rows
        }

    def unaccounted(self, others):
        """Accounting can be the oracle only once it has caught up on these and on the runs."""
        ended = {job_id for job_id, (_, _, end) in self.accounted().items() if end}
        return {*others, *(run[2] for run in self.runs("succeeded"))} - ended

    def holes(self):
        """The ended jobs that Nodeglass lacks, or has another outcome for."""
        ended = {(job_id, state) for job_id, (_, state, end) in self.accounted().items() if end}
        return sorted(ended - set(self._rig.rows("SELECT job_id, state FROM queues_job")))

    def wrongs(self):
        jobs, runs = self.accounted(), self.runs()
        names = Counter(name for name, _, _ in jobs.values() if name.startswith("custom-"))
        ids = {name: job_id for job_id, (name, _, _) in jobs.items()}
        return {
            "duplicate jobs": [name for name, count in names.items() if count > 1],
            "jobs without a run": sorted(set(names) - {f"custom-{run[0]}" for run in runs}),
            "lost or stuck runs": [
                (tag, state, message)
                for tag, state, job_id, point, figures, _, message in runs
                if (state, job_id) != ("succeeded", ids.get(f"custom-{tag}"))
                or _read(figures) != {"answer": point}
            ],
            "jobs wrongly marked ended": [
                job_id for job_id, at in self.over_since.items() if (jobs[job_id][2] or 2e9) > at
            ],
            "holes in history": self.holes(),
            "smaller clusters": sorted(self.node_counts)[:-1],
        }


def _read(figures):
    return json.loads(figures) if isinstance(figures, str) else figures
