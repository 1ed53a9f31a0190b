"""This module asks the controller and accounting how a job was submitted."""

import contextlib
import re
from dataclasses import replace
from datetime import datetime

from queues.backends.slurm.text import formats
from queues.backends.slurm.text.runner import Runner, refusal
from queues.backends.slurm.values import numbers
from queues.scheduler import job_ids
from queues.scheduler.backend import BackendError
from queues.scheduler.parsing import present
from queues.scheduler.scripts import JobScriptRecord

_QUEUE_COLUMNS = ("JobID", "SubmitTime", "RestartCnt", "Command")
_HEADING = re.compile(rb"^Batch Script for \S+\n-{80}\n", re.MULTILINE)


def read(
    runner: Runner, job_id: int, display_id: str, submitted_at: datetime, in_accounting: bool
) -> JobScriptRecord:
    """Reads the job's script from the controller and from accounting.

    Either source is enough, so an error is raised only if nothing was found.
    """
    found, failure = JobScriptRecord(), None
    try:
        found = _of_controller(runner, job_id, submitted_at)
    except BackendError as error:
        failure = error
    if in_accounting:
        with contextlib.suppress(BackendError) if found.script else contextlib.nullcontext():
            found = _with_accounting(runner, found, display_id, submitted_at)
    if failure and found == JobScriptRecord():
        raise failure
    return found


def _of_controller(runner: Runner, job_id: int, submitted_at: datetime) -> JobScriptRecord:
    delimiter = formats.new_delimiter()
    columns = ",".join(f"{column}:{delimiter}" for column in _QUEUE_COLUMNS)
    options = "--all", "--local", "--noheader", "--states=all", f"--jobs={job_id}"
    reply = runner.run(["squeue", *options, f"--Format={columns}"])
    for row in formats.rows(reply.stdout, delimiter, _QUEUE_COLUMNS):
        is_same = numbers.timestamp(row["SubmitTime"]) == submitted_at or row["RestartCnt"] != "0"
        if row["JobID"] == str(job_id) and is_same:
            reply = runner.run(["scontrol", "write", "batch_script", str(job_id), "-"])
            if reply.stderr.startswith("sudo:") and reply.status:
                raise BackendError(refusal(reply))
            script = bytes(reply.output)
            kept = JobScriptRecord(script=script, kept_by="controller" if script else "")
            return replace(kept, command=present(row["Command"]))
    return JobScriptRecord()


def _with_accounting(
    runner: Runner, found: JobScriptRecord, display_id: str, submitted_at: datetime
) -> JobScriptRecord:
    """Adds what accounting has kept of the job.

    For an array it asks about one task, since sacct would print the script for every task.
    """
    named = job_ids.parse(display_id)
    jobs = f"--jobs={named.job_id}" + (f"_{named.tasks[0][0]}" if named.tasks else "")
    rows = list(runner.sacct(("Submit", "SubmitLine"), ["--allocations", "--duplicates", jobs]))
    lines = {row["Submit"]: row["SubmitLine"] for row in reversed(rows)}
    own = (line for at, line in lines.items() if numbers.timestamp(at) == submitted_at)
    found = replace(found, submit_line=next(own, ""))
    # sacct gives the script of the id's latest job, which may be another one.
    if found.script or not rows or lines[max(lines)] != found.submit_line:
        return found
    output = runner.output(["sacct", "--local", "--batch-script", jobs])
    script = b"".join(_HEADING.split(bytes(output))[1:2])
    # Before 23.02, sacct adds a line break.
    script = script[:-1] if script.endswith(b"\n\n") else script
    is_kept = script.startswith(b"#!")
    return replace(found, script=script, kept_by="accounting") if is_kept else found
