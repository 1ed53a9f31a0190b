"""This module reads `scontrol --details show jobs`, which alone says what jobs hold per node.

It has no delimiter, and a job's name, comment or directory can imitate any part of it. But it
prints times in a format of our choosing, so a random mark in that format shows where each real
record is:

    JobId=<id> JobName=<free text> ... SubmitTime=<mark> ... <placement> ... <free text>

Between the mark and the placement there is no free text. Between the free text of one record and
the mark of the next is the real `JobId=` line and perhaps forged ones; if more than one of them
is believable, the job is read again alone.
"""

import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from queues.backends.slurm.text import formats
from queues.backends.slurm.text.runner import Runner
from queues.backends.slurm.values import node_allocations
from queues.scheduler import hostlist, job_ids, parsing, tres
from queues.scheduler.backend import BackendError, Unreachable
from queues.scheduler.records import AllocationRecord, PlacementRecord

Placements = tuple[PlacementRecord, ...]

COMMAND = ("scontrol", "--all", "--local", "--details", "--oneliner")
# Up to this many new jobs are cheaper to read one by one than with all the others.
FEW_JOBS = 3
# At most this many jobs are read again alone, so hostile names cannot flood the controller.
MAX_REREADS = 25

_HEADER = re.compile(rb"^JobId=([0-9]{1,10}) ", re.MULTILINE)
_NODES = re.compile(r" +Nodes=(\S+) CPU_IDs=(\S*) Mem=([0-9]+) GRES=(\S*)")
_BLOCK = re.compile(rf" JOB_GRES=\S*((?:{_NODES.pattern})+)")


def read(runner: Runner, jobs: Sequence[AllocationRecord], *, by_id: bool) -> dict[int, Placements]:
    """Reads the jobs together, by their ids or by listing all, and then doubtful ones alone."""
    mark = formats.new_delimiter()
    marked = time_format(mark)
    found = {}
    if by_id:
        # It fails if one of them has just left the queue, and tells of the others all the same.
        reply = runner.run(COMMAND, marked, stdin=show_commands(jobs))
        found = parse_all(reply.output, mark, jobs)
    elif len(jobs) > FEW_JOBS:
        found = parse_all(runner.output(command(), marked), mark, jobs)
    doubtful = [job for job in jobs if job.job_id not in found]
    for job in random.sample(doubtful, min(len(doubtful), MAX_REREADS)):
        try:
            output = runner.output(command(job), marked)
        except Unreachable:
            raise
        except BackendError:  # it has just left the queue
            continue
        if placed := parse_one(output, mark, job):
            found[job.job_id] = placed
    return found


def command(job: AllocationRecord | None = None) -> list[str]:
    """Uses the printed id, since the raw id of an array or a hetjob names all its parts."""
    which = ["job", job.display_id] if job else ["jobs"]
    return [*COMMAND, "show", *which]


def show_commands(jobs: Sequence[AllocationRecord]) -> str:
    """Returns commands for scontrol's standard input. One about an array lists all its tasks."""
    ids = {job_ids.parse(job.display_id).job_id for job in jobs}
    return "".join(f"show job {job_id}\n" for job_id in sorted(ids))


def time_format(mark: str) -> str:
    return f"{mark}%s"


def parse_all(
    output: bytearray, mark: str, jobs: Sequence[AllocationRecord]
) -> dict[int, Placements]:
    """Returns the placements of those jobs whose record is beyond doubt."""
    wanted = {(job.job_id, int(job.submitted_at.timestamp())): job for job in jobs}
    claims = []
    for before, submitted, body in _records(output, mark):
        if ids := [i for i in map(int, _HEADER.findall(before)) if (i, submitted) in wanted]:
            claims.append((ids, submitted, body))
    # A job's own record is always there, so a forged claim to it makes two.
    claimed = Counter(job_id for ids, _, _ in claims for job_id in ids)
    found = {}
    for ids, submitted, body in claims:
        if len(ids) == 1 and claimed[ids[0]] == 1:
            found[ids[0]] = _checked(body, wanted[ids[0], submitted])
    return {job_id: placements for job_id, placements in found.items() if placements}


def parse_one(output: bytearray, mark: str, job: AllocationRecord) -> Placements:
    """Reads a reply about this job alone. It returns nothing if that disagrees with squeue."""
    for before, submitted, body in _records(output, mark):
        is_ours = before.startswith(b"JobId=%d " % job.job_id)
        if is_ours and submitted == int(job.submitted_at.timestamp()):
            return _checked(body, job)
        break
    return ()


def _records(output: bytearray, mark: str) -> Iterator[tuple[bytearray, int, bytearray]]:
    """Yields the records one by one, since the whole can be hundreds of megabytes."""
    sign = f" SubmitTime={mark}".encode()
    end = output.find(sign)
    before = output[:end]
    while end >= 0:
        start = end + len(sign)
        end = output.find(sign, start)
        body = output[start : end if end >= 0 else None]
        submitted = body[:20].partition(b" ")[0]
        if submitted.isdigit():
            yield before, int(submitted), body
        before = body


def _checked(body: bytearray, job: AllocationRecord) -> Placements:
    # Free text starts at Features=, and only a job that holds nothing has no placement before it.
    fixed, _, rest = body.partition(b" MinCPUsNode=")
    block = _BLOCK.search(fixed.decode(errors="replace"))
    oversubscribe = rest.partition(b" OverSubscribe=")[2].startswith(b"YES ")
    if not block:
        return ()
    try:
        placements = [
            one for line in _NODES.findall(block[1]) for one in _placements(line, oversubscribe)
        ]
        if sorted(one.node for one in placements) != sorted(hostlist.expand(job.nodelist)):
            return ()
    except ValueError:
        return ()
    gpus = sum(len(one.gpu_indices) for one in placements)
    if gpus and tres.parse(job.tres).gpus not in (None, gpus):
        return ()
    return node_allocations.scale_to_job_cpus(placements, job.cpus)


def _placements(line: Sequence[str], oversubscribe: bool) -> list[PlacementRecord]:
    nodes, cpu_ids, memory, used = line
    cpus, memory_mib = sum(map(len, parsing.index_ranges(cpu_ids))), parsing.whole(memory)
    return [
        node_allocations.placement(node, cpus, memory_mib, used, cpu_ids, oversubscribe)
        for node in hostlist.expand(nodes)
    ]
