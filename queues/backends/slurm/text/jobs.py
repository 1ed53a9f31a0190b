"""This module parses `squeue`."""

from collections.abc import Container, Mapping
from hashlib import blake2b

from queues.backends.slurm.text import formats, requested_resources
from queues.backends.slurm.values import job_requests, numbers
from queues.scheduler import hostlist, job_ids, parsing, states, tres
from queues.scheduler.backend import ReadResult
from queues.scheduler.parsing import present
from queues.scheduler.records import JobRecord

COLUMNS = (
    # The first two are no part of a row's digest. Time used is kept only once it stands still.
    "PriorityLong",
    "TimeUsed",
    "JobID",
    "JobArrayID",
    "UserName",
    "Account",
    "Partition",
    "QOS",
    "State",
    "Reason",
    "Nice",
    "SubmitTime",
    "EligibleTime",
    "StartTime",
    "EndTime",
    "TimeLimit",
    "MinTime",
    "Deadline",
    "RestartCnt",
    "NumNodes",
    "NumCPUs",
    "NumTasks",
    "tres-alloc",
    "tres-per-job",
    "tres-per-node",
    "tres-per-task",
    "NodeList",
    "Dependency",
    "Reservation",
    "Licenses",
    "SchedNodes",
    *requested_resources.COLUMNS,
    "exit_code",
    "WorkDir",
    "StdOut",
    "StdErr",
    "Name",
)


def command(delimiter: str) -> list[str]:
    columns = ",".join(f"{column}:{delimiter}" for column in COLUMNS)
    return ["squeue", "--all", "--local", "--noheader", "--states=all", f"--Format={columns}"]


def parse(output: bytearray, delimiter: str, known: Container[int] = ()) -> ReadResult[JobRecord]:
    """Most of a long queue is as it was, and a row is much quicker to digest than to parse."""
    records, digests, unchanged, unreadable = [], [], {}, {}
    for line in formats.packed_rows(output, delimiter, len(COLUMNS)):
        priority, _, lasting = line.split(b"\0", 2)
        digest = int.from_bytes(blake2b(lasting, digest_size=8).digest(), signed=True)
        if digest in known and priority.isdigit() and len(priority) < 16:
            unchanged[digest] = int(priority)
            continue
        row = dict(zip(COLUMNS, line.decode(errors="replace").split("\0"), strict=True))
        try:
            records.append(_job(row))
            digests.append(digest)
        except ValueError as error:
            unreadable[row["JobID"]] = str(error)
    return ReadResult(records, unreadable, digests, unchanged)


def _job(row: Mapping[str, str]) -> JobRecord:
    printed_id = job_ids.parse(row["JobArrayID"])
    state, nodelist = row["State"], hostlist.checked(row["NodeList"])
    waiting, ended = state in states.WAITING, state in states.ENDED
    submitted_at = numbers.timestamp(row["SubmitTime"])
    if submitted_at is None:
        raise ValueError("it has no submit time")
    start, end = numbers.timestamp(row["StartTime"]), numbers.timestamp(row["EndTime"])
    # A job cancelled while it waited is given a start time too.
    ran = not waiting and bool(nodelist or not ended)
    exit_code, exit_signal = numbers.exit_status(row["exit_code"] if ended and ran else "")
    ran_s = parsing.duration_s(row["TimeUsed"]) if ran and (ended or state == "SUSPENDED") else None
    totals = tres.parse(row["tres-alloc"])
    nodes, tasks = (int(n) if n.isdigit() else 1 for n in (row["NumNodes"], row["NumTasks"]))
    gpus, gpu_types = job_requests.gpus(totals, requested_resources.wanted(row), nodes, tasks)
    return JobRecord(
        job_id=parsing.whole(row["JobID"]),
        display_id=row["JobArrayID"],
        array_job_id=printed_id.job_id if printed_id.is_array else None,
        task_count=printed_id.task_count,
        het_job_id=None if printed_id.het_offset is None else printed_id.job_id,
        name=row["Name"],
        user=row["UserName"],
        account=present(row["Account"]),
        partition=row["Partition"],
        qos=present(row["QOS"]),
        state=state,
        reason="" if row["Reason"] == "None" else row["Reason"],
        priority=parsing.whole(row["PriorityLong"]),
        nice=parsing.whole(row["Nice"]),
        submitted_at=submitted_at,
        eligible_at=numbers.timestamp(row["EligibleTime"]),
        expected_start_at=start if waiting else None,
        started_at=start if ran else None,
        ends_by=end if state in states.HOLDING else None,
        ended_at=end if ended else None,
        ran_s=None if ran_s is None else int(ran_s),
        restarts=numbers.small(row["RestartCnt"]),
        time_limit_s=parsing.duration_s(row["TimeLimit"]),
        min_time_s=parsing.duration_s(row["MinTime"]) or None,
        deadline_at=numbers.timestamp(row["Deadline"]),
        node_count=parsing.whole(row["NumNodes"]),
        cpus=totals.cpus or parsing.whole(row["NumCPUs"]),
        memory_mib=totals.memory_mib,
        gpus=gpus,
        gpu_types=gpu_types,
        tres=present(row["tres-alloc"]),
        nodelist=nodelist,
        dependency=present(row["Dependency"]),
        reservation=present(row["Reservation"]),
        exit_code=exit_code,
        exit_signal=exit_signal,
        directory=present(row["WorkDir"]),
        output_path=present(row["StdOut"]),
        error_path=present(row["StdErr"]),
        licenses=present(row["Licenses"]),
        shape=requested_resources.parse(row) if waiting else None,
        planned_nodes=hostlist.checked(row["SchedNodes"]) if waiting else "",
    )
