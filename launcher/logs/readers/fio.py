"""This module reads fio's output, which is one JSON document from each node."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from launcher.logs import text
from launcher.logs.log import Log
from launcher.logs.log_result import LogResult, Status
from launcher.logs.readers import common
from launcher.logs.readers.common import Problem, differs
from launcher.logs.readers.fio_output import Job, parse

_MIB = 2**20
# Nodes count as running together if they are out of step by no more than either of these.
_SKEW_SHARE, _SKEW_MS = 0.1, 1000
_DETAILS = ("bw_kib_s", "iops", "p99_ns", "p99_from")
_SIZE = re.compile(r"([0-9]{1,18})([kmg]?)(i?)b?")
_IO_FAILURE = r"\berr=[0-9]|io_u error|No space left|Permission denied|failed to create"
_REFUSAL = "not loadable|failed parsing|unrecognized option|failed to load engine"


def read(log: Log, requested: Mapping[str, Any]) -> LogResult:
    output = parse(log)
    nodes, notes = output.nodes, []
    problems = list(_failures(log, [job for node in nodes for job in node]))
    if len(output.runs) > 1 and len(nodes) != requested.get("nodes"):
        nodes = [nodes[at] for at in output.runs[0]]
        notes.append(f"The log holds {len(output.runs)} runs. The metrics are of the first.")
    jobs = [job for node in nodes for job in node]
    if output.unfinished:
        message = f"{output.unfinished} of fio's processes printed only interim reports."
        problems.append(Problem(Status.INCOMPLETE, message))
    elif output.broken:
        message = f"{output.broken} of fio's JSON documents cannot be read to the end."
        problems.append(Problem(Status.INCOMPLETE, message))
    elif nodes:
        problems.append(differs("The number of nodes", len(nodes), requested.get("nodes")))
    elif "(groupid=" in log or "Run status group" in log:
        message = "This is fio's plain text. Run it with --output-format=json."
        problems.append(Problem(Status.INVALID, message))
    elif not problems:
        return common.no_output_of("fio")
    if idle := sum(not any(job.flows for job in node) for node in nodes):
        message = f"fio moved no data on {idle} of {len(nodes)} nodes."
        problems.append(Problem(Status.INVALID, message))
    problems += [problem for job in jobs for problem in _mismatches(job, requested) if problem]
    figures = _figures(jobs)
    if apart := _not_together(nodes):
        problems.append(apart)
        figures = {"p99_us": figures["p99_us"]}
    details = {
        "version": output.version,
        "nodes": len(nodes),
        "jobs": [_details(job) for job in jobs[: common.MAX_LISTED]],
    }
    return common.build_result(
        problems,
        # A sum needs every node.
        figures={} if output.broken or output.unfinished else figures,
        notes=[*notes, *_notes(log, jobs)],
        details=details if nodes else {},
        traits={"nodes": len(nodes) or None, **_traits(jobs)},
        versions={"fio": output.version.removeprefix("fio-")},
    )


def _not_together(nodes: list[list[Job]]) -> Problem | None:
    """Rates may be summed only if the nodes competed for the storage while they were measured."""
    groups: dict[int, dict[int, list[tuple[int, int] | None]]] = defaultdict(dict)
    for at, node in enumerate(nodes):
        for job in node:
            if job.flows:
                groups[job.group].setdefault(at, []).append(job.period_ms)
    for by_node in (some.values() for some in groups.values() if len(some) > 1):
        if not all(map(all, by_node)):
            message = "fio's reports do not say when the nodes ran, so their rates are not summed."
            return Problem(Status.INVALID, message)
        starts = [min(start for start, _ in filter(None, periods)) for periods in by_node]
        ends = [max(end for _, end in filter(None, periods)) for periods in by_node]
        longest = max(end - start for start, end in zip(starts, ends, strict=True))
        shared = max(0, min(ends) - max(starts))
        if longest - shared > min(max(_SKEW_SHARE * longest, _SKEW_MS), longest / 2):
            return Problem(
                Status.INVALID,
                f"The nodes measured together for only {shared / 1000:.1f} of {longest / 1000:.1f} "
                "seconds, so their rates are not summed. Run for longer, or check their clocks.",
            )
    return None


def _failures(log: Log, jobs: list[Job]) -> Iterator[Problem | None]:
    if problem := common.no_scratch_folder(log):
        yield problem
    lines = text.first_lines(log, "fio: ", _IO_FAILURE)
    if failed := next((job for job in jobs if job.error), None):
        message = f"fio's job {failed.name} failed with error {failed.error}."
        yield Problem(Status.IO_ERROR, message, lines)
    elif lines:
        yield Problem(Status.IO_ERROR, "fio could not read or write its files.", lines)
    has_moved_data = any(job.flows for job in jobs)
    if not has_moved_data and (lines := text.first_lines(log, "fio: ", _REFUSAL)):
        yield Problem(Status.CONFIG_ERROR, "This fio does not accept an option or engine.", lines)


def _mismatches(job: Job, requested: Mapping[str, Any]) -> Iterator[Problem | None]:
    if job.options:
        settings, rw = _settings(job), requested.get("rw")
        yield differs("The access pattern", settings["rw"], rw and _pattern(rw))
        yield differs("The block size", settings["bs"], requested.get("bs"))
        yield differs("The number of jobs", settings["numjobs"], requested.get("numjobs"))


def _settings(job: Job) -> dict[str, Any]:
    """Old versions print no options, and then only the directions are known."""
    if not (options := job.options):
        return {"directions": " and ".join(job.flows)}
    block = options.get("bssplit") or options.get("bsrange") or options.get("bs", "4k")
    return {
        "rw": _pattern(options.get("rw", "read")),
        "bs": _bytes(block, options),
        "numjobs": text.whole(options.get("numjobs", 1)),
        "iodepth": text.whole(options.get("iodepth", 1)),
        "ioengine": options.get("ioengine"),
        "direct": options.get("direct", "0") != "0",
        "size": _bytes(options.get("size", ""), options),
    }


def _pattern(rw: str) -> str:
    return rw.partition(":")[0].replace("readwrite", "rw")


def _bytes(written: str, options: dict[str, str]) -> int | str:
    """Returns a size in bytes, or the text as written if it is not a single size."""
    size = _SIZE.fullmatch(written.lower())
    if not size:
        return written
    # Unless kb_base is 1000, fio takes k for 1024 and, against custom, Ki for 1000.
    base = 1000 if bool(size[3]) != (options.get("kb_base") == "1000") else 1024
    return int(int(size[1]) * base ** ["", "k", "m", "g"].index(size[2]))


def _traits(jobs: list[Job]) -> dict[str, int | str | None]:
    each = [_settings(job) for job in jobs]
    names = dict.fromkeys(name for one in each for name in one)
    return {name: common.joined(one.get(name) for one in each) for name in names}


def _figures(jobs: list[Job]) -> dict[str, float | None]:
    """A group's jobs run together on all nodes, and groups one after another."""
    groups: dict[int, Counter[str]] = defaultdict(Counter)
    for job in jobs:
        for direction, flow in job.flows.items():
            rate = flow.bytes_per_s / _MIB
            share = {"bandwidth_mib_s": rate, "iops": flow.iops, f"{direction}_mib_s": rate}
            groups[job.group].update(share)
    best: dict[str, float | None] = {
        name: max((sums[name] for sums in groups.values() if name in sums), default=None)
        for name in ("bandwidth_mib_s", "iops", "read_mib_s", "write_mib_s")
    }
    tails = [flow.p99_ns / 1000 for job in jobs for flow in job.flows.values() if flow.p99_ns]
    return best | {"p99_us": max(tails, default=None)}


def _notes(log: Log, jobs: list[Job]) -> Iterator[str]:
    if (groups := len({job.group for job in jobs})) > 1:
        yield f"{groups} groups of jobs ran one after another. Each rate is the best group's."
    if any(job.options and job.options.get("direct", "0") == "0" for job in jobs):
        yield "Without direct=1, the page cache is measured as well."
    if "queue depth will be capped at 1" in log:
        yield "The engine is synchronous, so the queue depth was 1."
    if "fio: terminating on signal" in log:
        yield "A signal stopped fio early."


def _details(job: Job) -> dict[str, Any]:
    return {"name": job.name, "error": job.error} | {
        direction: common.known({name: getattr(flow, name) for name in _DETAILS})
        for direction, flow in job.flows.items()
    }
