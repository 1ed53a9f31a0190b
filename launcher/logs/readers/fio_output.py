"""This module parses the jobs in fio's JSON documents, ignoring any text between the documents."""

import json
from collections import defaultdict
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

from launcher.logs import text
from launcher.logs.log import Log
from launcher.logs.readers import fio_reports
from launcher.logs.readers.common import ResultCounter
from launcher.logs.readers.fio_reports import Progress
from queues.failures.lines import clip

_START = r'\{\s{0,40}"fio version"'
_LONGEST_START = 60
_MAX_DOCUMENT = 32 << 20  # characters
_OPTIONS = (
    "name",
    "rw",
    "bs",
    "bsrange",
    "bssplit",
    "kb_base",
    "numjobs",
    "direct",
    "iodepth",
    "ioengine",
    "size",
)
_DIRECTIONS = ("read", "write", "trim")
# 2.x counts microseconds; lat_percentiles=1 moves the percentiles from clat to lat.
_NS_PER_UNIT = {"clat_ns": 1, "lat_ns": 1, "clat": 1000, "lat": 1000}

_Entry = dict[str, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class Flow:
    bw_kib_s: float  # as printed, which is rounded down
    bytes_per_s: float
    iops: float
    p99_ns: float | None
    p99_from: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    name: str
    group: int
    error: int
    options: dict[str, str]  # empty in versions that do not print them
    flows: dict[str, Flow]  # only the directions in which data moved
    period_ms: tuple[int, int] | None  # its start and end by its node's clock, if the report tells


@dataclass(frozen=True, slots=True, kw_only=True)
class Output:
    version: str
    nodes: list[list[Job]]
    broken: int  # documents that are cut off or garbled
    unfinished: int  # processes that printed only interim reports
    runs: list[list[int]]  # the places in `nodes` of those that ran at the same time


def parse(log: Log) -> Output:
    version, broken, results = "", 0, ResultCounter()
    reports: list[tuple[list[Job], Progress]] = []
    for start, following in pairwise(chain(log.offsets(_START, _LONGEST_START), [len(log)])):
        written = log.read(start, min(following, start + _MAX_DOCUMENT))
        try:
            document, _ = json.JSONDecoder(strict=False).raw_decode(written)
        except (ValueError, RecursionError):
            broken += 1
            continue
        version = _word(document["fio version"])
        shared = document.get("global options")
        for entries in _nodes(document):
            results.add(len(entries) or 1)
            progress = _progress(document, entries)
            jobs = [_job(entry, _options(shared), progress.written_ms) for entry in entries]
            reports.append((jobs, progress))
    places, unfinished = fio_reports.final([progress for _, progress in reports])
    return Output(
        version=version,
        nodes=[reports[at][0] for at in places],
        broken=broken,
        unfinished=unfinished,
        runs=fio_reports.together([reports[at][1] for at in places]),
    )


def _nodes(document: dict[str, Any]) -> list[list[_Entry]]:
    """Groups a document's jobs by node. Only a client of several servers has more than one."""
    listed = document.get("jobs") or document.get("client_stats")
    by_host: dict[str, list[_Entry]] = {}
    for entry in listed if isinstance(listed, list) else []:
        if isinstance(entry, dict) and entry.get("jobname") != "All clients":
            by_host.setdefault(_word(entry.get("hostname")), []).append(entry)
    if "client_stats" in document:
        shared = _object(document.get("global options"))
        return [_latest(entries, shared) for entries in by_host.values()] or [[]]
    return list(by_host.values()) or [[]]


def _latest(entries: list[_Entry], shared: dict[str, Any]) -> list[_Entry]:
    """A client prints one document, which lists a job again for each interim report."""
    by_job: dict[str, list[_Entry]] = defaultdict(list)
    for entry in entries:
        by_job[repr([entry.get(key) for key in ("port", "groupid", "jobname")])].append(entry)
    kept = []
    for some in by_job.values():
        options = shared | _object(some[-1].get("job options"))
        is_grouped = options.get("group_reporting", "0") != "0"
        count = 1 if is_grouped else text.whole(options.get("numjobs")) or 1
        last, before = some[-count:], some[-2 * count : -count]
        kept += last if _progress({}, last).can_follow(_progress({}, before)) else some
    return kept


def _progress(document: dict[str, Any], entries: list[_Entry]) -> Progress:
    def most(key: str, among: list[_Entry] = entries) -> int:
        return max((text.whole(one.get(key)) or 0 for one in among), default=0)

    def each(key: str, among: list[_Entry]) -> tuple[float, ...]:
        return tuple(text.number(one.get(key)) or 0 for one in among)

    flows = [_object(one.get(name)) for one in entries for name in (*_DIRECTIONS, "mixed")]
    latencies = [_object(flow.get("lat_ns") or flow.get("lat")) for flow in flows]
    options = [document.get("global options"), *(one.get("job options") for one in entries)]
    return Progress(
        workload=hash(repr(options)),
        written_ms=most("timestamp_ms", [document]) or 1000 * most("timestamp", [document]),
        elapsed_s=most("elapsed"),
        eta_s=most("eta"),
        job_start_ms=most("job_start", entries[:1]),
        runtime_ms=most("runtime", flows),
        moved=each("io_bytes", flows),
        min_latencies=each("min", latencies),
        max_latencies=each("max", latencies),
    )


def _job(entry: dict[str, Any], shared: dict[str, str], written_ms: int) -> Job:
    directions = _DIRECTIONS if "read" in entry or "write" in entry else ("mixed",)
    return Job(
        name=_word(entry.get("jobname")),
        group=text.whole(entry.get("groupid")) or 0,
        error=int(text.number(entry.get("error")) or 0),
        options=shared | _options(entry.get("job options")),
        flows={name: flow for name in directions if (flow := _flow(_object(entry.get(name))))},
        period_ms=_period(entry, written_ms),
    )


def _period(entry: _Entry, written_ms: int) -> tuple[int, int] | None:
    """Older versions do not say when a job started, but they write the report when it ends."""
    own = _progress({}, [entry])
    if not own.runtime_ms or not (own.job_start_ms or written_ms):
        return None
    start = own.job_start_ms or written_ms - own.runtime_ms
    return start, start + own.runtime_ms


def _flow(stats: dict[str, Any]) -> Flow | None:
    kib, iops = text.number(stats.get("bw")) or 0, text.number(stats.get("iops")) or 0
    bytes_per_s = text.number(stats.get("bw_bytes")) or kib * 1024
    if not bytes_per_s and not iops:
        return None
    latencies = (
        (value * scale, source)
        for source, scale in _NS_PER_UNIT.items()
        for key, raw in _object(_object(stats.get(source)).get("percentile")).items()
        if text.number(key) == 99 and (value := text.number(raw))
    )
    p99_ns, source = next(latencies, (None, None))
    return Flow(bw_kib_s=kib, bytes_per_s=bytes_per_s, iops=iops, p99_ns=p99_ns, p99_from=source)


def _options(value: object) -> dict[str, str]:
    aliases = {"readwrite": "rw", "blocksize": "bs"}
    given = {aliases.get(name, name): option for name, option in _object(value).items()}
    return {name: _word(given[name]) for name in _OPTIONS if name in given}


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _word(value: object) -> str:
    return clip(value, 100) if isinstance(value, str) else ""
