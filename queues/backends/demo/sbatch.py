"""This module puts a person's script in the simulated queue, or refuses it. It never runs one."""

import math
import posixpath
from itertools import chain
from pathlib import Path

from queues.backends.demo import accounts, admission, dependencies, programs, site, sizing
from queues.backends.demo.paths import inside
from queues.backends.demo.world import HOUR, MINUTE, Batch, Job, Refusal, World
from queues.scheduler import parsing, sbatch_options
from queues.scheduler.sbatch import pasted, table, times
from queues.scheduler.sbatch.precedence import Options
from queues.scheduler.sbatch_options import Request
from queues.scheduler.scripts import SbatchCall

MAX_QUEUED = 20  # submissions, of which an array is one
_MAX_BYTES = 64 << 10  # of a script, since the world keeps it
_ARRAY_RUNS_S, _TASK_RUNS_S = 70, 8


def submit(world: World, home: Path, call: SbatchCall, now: int) -> Job:
    try:
        script = _script(home, call)
        text = script.decode(errors="replace")
        found = pasted.Pasted(pasted.of_file(text).directives, tuple(call.flags))
        request = sbatch_options.of_pasted(found, table.RELEASES[-1], {})
        job = _job(world, request, posixpath.basename(call.path), now)
        job.batch = _batch(home, call, request.source.parts[0] if request.source else {}, text)
    except (ValueError, OSError) as error:
        raise Refusal(str(error)) from error
    queued = [one for one in (*world.jobs, job) if one.batch and not one.ended_at]
    is_full = len({one.lead_id for one in queued}) > MAX_QUEUED
    if is_full or sum(len(one.task_ids) for one in queued) > 2 * site.MAX_ARRAY_TASKS:
        raise Refusal(
            f"The demo queues at most {MAX_QUEUED} of your scripts, with "
            f"{2 * site.MAX_ARRAY_TASKS} tasks in all. Let some end, or cancel them."
        )
    world.jobs.append(job)
    world.scripts[job.id] = script
    return job


def _script(home: Path, call: SbatchCall) -> bytes:
    script = _read(home, Path(call.folder, call.path)) if call.copy is None else call.copy
    if script is None:
        raise Refusal(f"Unable to open file {call.path}. The demo has only files under {home}.")
    if len(script) > _MAX_BYTES:
        raise Refusal(f"The demo takes scripts of at most {_MAX_BYTES >> 10} KiB.")
    if not script.startswith(b"#!"):
        raise Refusal("This does not look like a batch script. The first line must start with #!.")
    if b"\r\n" in script:
        raise Refusal("Batch script contains DOS line breaks. Save it with Unix line breaks.")
    return script


def _read(home: Path, path: Path) -> bytes | None:
    if not (place := inside(home, path)) or not place.is_file():
        return None
    with place.open("rb") as file:
        return file.read(_MAX_BYTES + 1)


def _job(world: World, request: Request, file_name: str, now: int) -> Job:
    if request.other_parts:
        raise Refusal("The demo takes no heterogeneous job. Submit its components one by one.")
    if request.licenses:
        raise Refusal("Invalid license specification: the demo has no licences. Leave it out.")
    account, qos = admission.charged_to(request.account.lower(), request.qos.lower())
    admission.check_reservation(world, request.reservation, account)
    limit_s, partitions = request.time_s or HOUR, request.partition or "cpu"
    job = Job(
        id=world.new_id(),
        name=request.name or file_name,
        user=accounts.VIEWER,
        account=account,
        qos=qos,
        shape=sizing.shape(world, request.shape, partitions, request.reservation, account, limit_s),
        asked=request.shape,
        limit_s=math.ceil(limit_s / MINUTE) * MINUTE,
        submitted_at=now,
        runs_s=programs.RUNS_S,
        fate="",  # decided when it starts, since it may be changed until then
        held=request.is_held,
        nice=max(0, request.nice),
    )
    job.dependency = dependencies.read(world, job, request.dependency)
    if request.begin:
        job.begin_at = int(times.moment(request.begin, site.moment(now)).timestamp())
    if request.array:
        _make_array(job, request.array)
    return job


def _make_array(job: Job, text: str) -> None:
    """The more tasks it has, the shorter each is, since they may have to take turns."""
    listed, _, throttle = text.partition("%")
    indices = tuple(sorted({*chain(*parsing.index_ranges(listed.strip("[]")))}))
    if not 0 < len(indices) <= site.MAX_ARRAY_TASKS or indices[-1] >= site.MAX_ARRAY_SIZE:
        raise Refusal(
            f"Invalid job array specification: the demo allows {site.MAX_ARRAY_TASKS} tasks, "
            f"with indices below {site.MAX_ARRAY_SIZE}."
        )
    job.array_id, job.indices, job.tasks = job.id, indices, (indices[0], indices[-1])
    job.throttle = int(throttle or 0)
    job.runs_s = max(_TASK_RUNS_S, min(job.runs_s, _ARRAY_RUNS_S // len(indices)))


def _batch(home: Path, call: SbatchCall, options: Options, script: str) -> Batch:
    folder = inside(home, Path(call.folder, options.get("chdir", "")))
    if not folder or not folder.is_dir():
        raise Refusal(f"Choose a folder under {home} to run it in.")
    output, error = (options.get(name, "") for name in ("output", "error"))
    output, error = ("/dev/null" if one.lower() == "none" else one for one in (output, error))
    if not all(one == "/dev/null" or inside(home, folder / one) for one in (output, error)):
        raise Refusal(f"Choose an output file under {home}.")

    def read_config(name: str) -> str | None:
        if not inside(home, folder / name):
            return ""  # the demo cannot look there, so it finds no fault
        data = _read(home, folder / name)
        return None if data is None else data.decode(errors="replace")

    path = inside(home, Path(call.folder, call.path)) if call.copy is None else None
    return Batch(
        folder=str(folder.relative_to(home)),
        path=str(path.relative_to(home)) if path else "",
        submit_line=" ".join(["sbatch", *call.flags, call.path, *call.arguments]),
        program=programs.of(script, read_config),
        output=output,
        error=error,
    )
