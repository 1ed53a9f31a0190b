"""This module says what to submit in order to run a job again."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from launcher.models import ScriptSubmission
from launcher.scripts import later_changes, options, submissions, submit_lines
from launcher.scripts.origins import Origin
from launcher.scripts.plan import Plan, ScriptRequest
from queues.access.permissions import Access
from queues.models import Job
from queues.scheduler import job_ids, sbatch_options, states
from queues.scheduler.records import UNLIMITED

# These were about the moment of the first submission.
_NOT_REPEATED = ("dependency", "begin", "deadline", "hold")
# A space in the value of one of these cannot be told from the end of that value.
_FREE_TEXT = frozenset({"comment", "export", "extra", "output", "error", "input", "chdir"})


def request(
    job: Job, access: Access, origin: Origin, submission: ScriptSubmission | None, as_it_ran: bool
) -> tuple[ScriptRequest, list[str]]:
    """Also returns what the person should know. Raises ValueError if it cannot be repeated."""
    if submission:
        asked, notes = submissions.request_of(submission), list[str]()
    else:
        asked, notes = _of_slurm(job, origin), [*_doubts(origin)]
    has_file = asked.path or (origin.reading and origin.reading.script)
    if has_file and not origin.current:
        notes.append("Its file was not found, so this is the text that it was submitted with.")
    if asked.path and (as_it_ran or not origin.current):
        asked = replace(asked, path="", name=asked.file_name, text=origin.kept.script)
    if not (asked.path or asked.text):
        raise ValueError(why_unknown(job, origin))
    release = submissions.release_of(job.cluster)
    then = Plan(asked, origin.kept.script or asked.text or origin.current, release)
    now = Plan(asked, origin.current, release) if asked.path else then
    if job.het_job_id and not (then.is_heterogeneous or then.why_unreadable):
        raise ValueError(
            "Its components were given on sbatch’s command line, which no form can do."
        )
    if asked.path and origin.kept.script and not is_unchanged(origin, submission):
        notes.append("The file has changed since that job was submitted. It is used as it is now.")
    later = later_changes.of(job, access, then)
    # What has since been edited in the header is meant to hold.
    if later := {k: v for k, v in later.items() if now.header.get(k) == then.header.get(k)}:
        notes.append(
            f"The job had another {_listed(later)} than was submitted, which is filled in."
        )
        kept = options.applied({k: v for k, v in asked.changes.items() if v is not None}, later)
        gone = {k: None for k, v in (*asked.changes.items(), *later.items()) if v is None}
        asked = replace(asked, changes=gone | kept)
    if dropped := [name for name in _NOT_REPEATED if asked.changes.get(name) is not None]:
        notes.append(f"This leaves out its {_listed(dropped)}.")
    return without_timing(asked), notes


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"--{name}" for name in names)


def without_timing(asked: ScriptRequest) -> ScriptRequest:
    kept = {k: text for k, text in asked.changes.items() if k not in _NOT_REPEATED or text is None}
    return replace(asked, changes=kept)


def is_unchanged(origin: Origin, submission: ScriptSubmission | None) -> bool:
    """Accounting may have added or lost a line break at the end."""
    current = origin.current
    if submission and submission.is_copy:
        asked, release = (
            submissions.request_of(submission),
            submissions.release_of(submission.cluster),
        )
        try:
            current = Plan(asked, current, release).copy or current
        except ValueError:
            return False
    return origin.kept.script.rstrip(b"\n") == current.rstrip(b"\n")


def why_unknown(job: Job, origin: Origin) -> str:
    if not submit_lines.is_of_sbatch(origin.kept.submit_line):
        return "It was started with srun or salloc, so it has no script."
    if not job.left_queue_at:
        return "Slurm has no script for it, as for a job that was started with srun or salloc."
    return "Slurm no longer has its script, and no file of it was found."


def _of_slurm(job: Job, origin: Origin) -> ScriptRequest:
    reading = origin.reading
    given = reading.options if reading else _of_record(job)
    changes = {name: text for name, text in given.items() if name not in options.NOT_OF_THE_JOB}
    folder, script = origin.folder or job.directory, reading.script if reading else ""
    if not origin.folder:
        changes["chdir"] = job.directory
    name = posixpath.basename(script) or "script.sh"
    if not (origin.path or script):
        changes.setdefault("job-name", job.name)
    return ScriptRequest(
        path=origin.path,
        text=b"" if origin.path else origin.kept.script,
        name="" if origin.path else name,
        folder=folder,
        arguments=reading.arguments if reading else (),
        changes=changes,
    )


def _of_record(job: Job) -> dict[str, str]:
    """Returns the options that the job's record tells beyond doubt."""
    named = {"job-name": job.name, "partition": job.partition, "account": job.account}
    named |= {"qos": job.qos, "reservation": job.reservation}
    if job.time_limit_s and job.time_limit_s != UNLIMITED:
        named["time"] = sbatch_options.clock_time(job.time_limit_s)
    return {name: text for name, text in named.items() if text}


def _doubts(origin: Origin) -> Iterator[str]:
    reading, line = origin.reading, origin.kept.submit_line[:500]
    if reading is None:
        how = f"could not be read: {line}" if line else "is not kept"
        yield f"Check the arguments and the resources, since that job’s command line {how}"
    elif reading.arguments[1:] or not _FREE_TEXT.isdisjoint(reading.options):
        yield f"Slurm kept its command line without quotes, so check it against: {line}"
    if not origin.folder:
        yield "It had --chdir, so the folder in which sbatch ran is not known."
    yield "It starts from a fresh login, without any variable that you had set in your shell."


def with_tasks(asked: ScriptRequest, job: Job, which: str, header: dict[str, str]) -> ScriptRequest:
    """Narrows an array to its "failed" tasks, or to this "task". Raises ValueError if none is."""
    given = asked.changes.get("array") or header.get("array", "")
    if which == "all" and given:
        return asked
    tasks = Job.objects.filter(family=job.family).exclude(task_count=0)
    if which == "failed":
        tasks = tasks.filter(state__in=states.FAILURES)
    ids = [job.display_id] if which == "task" else tasks.values_list("display_id", flat=True)
    indices = {index for one in ids for index in chain(*job_ids.parse(one).tasks or ())}
    if not indices:
        raise ValueError("None of its tasks has failed.")
    throttle = "".join(re.findall("%[0-9]+", given)[:1])
    return replace(
        asked, changes={**asked.changes, "array": job_ids.expression(indices) + throttle}
    )
