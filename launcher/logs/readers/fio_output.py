"""The jobs in fio's JSON documents, whatever stands between the documents."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from launcher.logs import text
from launcher.logs.log import Log
from launcher.logs.readers.common import Results

_START = re.compile(r'\{\s{0,40}"fio version"')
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


@dataclass(frozen=True, slots=True, kw_only=True)
class Output:
    version: str
    nodes: list[list[Job]]
    broken: int  # documents that are cut off or garbled


def parse(log: Log) -> Output:
    version, broken, results = "", 0, Results()
    nodes: list[list[Job]] = []
    for written in _documents(log):
        try:
            document, _ = json.JSONDecoder(strict=False).raw_decode(written)
        except (ValueError, RecursionError):
            broken += 1
            continue
        version = _word(document["fio version"])
        for jobs in _nodes(document):
            results.add(len(jobs) or 1)
            nodes.append(jobs)
    return Output(version=version, nodes=nodes, broken=broken)


def _documents(log: Log) -> Iterator[str]:
    """Yields the text from the start of each document to that of the next."""
    start = None
    for following in _starts(log):
        if start is not None:
            yield log.read(start, min(following, start + _MAX_DOCUMENT))
        start = following
    if start is not None:
        yield log.read(start, start + _MAX_DOCUMENT)


def _starts(log: Log) -> Iterator[int]:
    at, before = 0, ""
    for block in log:
        for match in _START.finditer(before + block):
            if match.end() > len(before):
                yield at - len(before) + match.start()
        at, before = at + len(block), block[-_LONGEST_START:]


def _nodes(document: dict[str, Any]) -> list[list[Job]]:
    """One, unless fio ran as the client of several servers."""
    listed = document.get("jobs") or document.get("client_stats")
    shared = _options(document.get("global options"))
    by_host: dict[str, list[Job]] = {}
    for entry in listed if isinstance(listed, list) else []:
        if isinstance(entry, dict) and entry.get("jobname") != "All clients":
            by_host.setdefault(_word(entry.get("hostname")), []).append(_job(entry, shared))
    return list(by_host.values()) or [[]]


def _job(entry: dict[str, Any], shared: dict[str, str]) -> Job:
    directions = _DIRECTIONS if "read" in entry or "write" in entry else ("mixed",)
    return Job(
        name=_word(entry.get("jobname")),
        group=text.whole(entry.get("groupid")) or 0,
        error=int(text.number(entry.get("error")) or 0),
        options=shared | _options(entry.get("job options")),
        flows={name: flow for name in directions if (flow := _flow(_object(entry.get(name))))},
    )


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
    return text.clip(value, 100) if isinstance(value, str) else ""
