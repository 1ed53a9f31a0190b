"""This module reads STREAM, run once per node, and its CUDA version, run once per GPU."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from launcher.logs import text
from launcher.logs.log import Log
from launcher.logs.log_result import LogResult, Status
from launcher.logs.readers import common
from launcher.logs.readers.common import Problem, differs
from queues.failures.lines import clip

_KERNELS = ("Copy", "Scale", "Add", "Triad")
_RATE = re.compile(r"(Copy|Scale|Add|Triad) ?: *(\S+) +[0-9]")
_SETTINGS = {
    "element_bytes": re.compile(r"This system uses ([0-9]{1,2}) bytes"),
    "elements": re.compile(r"(?:Total Aggregate )?Array size *= *([0-9]{1,18})"),
    "counted": re.compile(r"Number of Threads counted[^=]{0,30}= *([0-9]{1,7})"),
    "requested": re.compile(r"Number of Threads(?: requested[^=]{0,30})? *= *([0-9]{1,7})"),
    "cache": re.compile(r"last-level cache: ([0-9]{1,18}) bytes"),  # printed by our job
}
_CUDA_BANNER = "STREAM Benchmark implementation in CUDA"
_CUDA_DEVICE = re.compile(r'Device (?:Selected [0-9]+|name): "?([^"]{1,100})')
_CUDA_ARRAY = re.compile(r"Array size \((single|float|double)[ a-z]*\) *=.*?([0-9.]{1,20}) MB")
_MB_PER_UNIT = {"GB/s": 1000, "GiB/s": 2**30 / 1e6, "MiB/s": 2**20 / 1e6}
_CACHE_MULTIPLE = 4


@dataclass(slots=True)
class _Output:
    """The values of all nodes are collected together, so that unlabelled lines may interleave."""

    rates: dict[str, list[float]] = field(default_factory=lambda: {k: [] for k in _KERNELS})
    settings: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    failed: list[str] = field(default_factory=list)
    validated: int = 0
    cuda_starts: int = 0
    cuda: dict[str, Any] = field(default_factory=dict)


def read(log: Log, requested: Mapping[str, Any]) -> LogResult:
    output = _parse(log)
    if output.cuda_starts:
        return _on_gpus(output)
    if any(output.rates.values()) or output.settings["elements"] or output.failed:
        version = common.first_match(log, "STREAM version", r"\$Revision: ([0-9][\w.]{0,20}) ")
        return _on_cpus(output, requested, version)
    return common.no_output_of("STREAM")


def _parse(log: Log) -> _Output:
    output, results, to_mb = _Output(), common.ResultCounter(), 1.0
    for line in text.lines(log):
        if rate := _RATE.match(line):
            if (value := text.number(rate[2])) is not None:
                results.add()
                output.rates[rate[1]].append(value * to_mb)
        elif line.startswith("Function"):
            to_mb = next((mb for unit, mb in _MB_PER_UNIT.items() if unit in line), 1)
        elif line.startswith("Solution Validates"):
            output.validated += 1
        elif line.startswith("Failed Validation"):
            common.quote(output.failed, line)
        elif line.startswith(_CUDA_BANNER):
            output.cuda_starts += 1
        elif device := _CUDA_DEVICE.match(line):
            output.cuda["gpu_model"] = clip(device[1])
        elif array := _CUDA_ARRAY.search(line):
            output.cuda |= {"precision": array[1], "array_mb": round(text.number(array[2]) or 0)}
        elif line.startswith(("This", "Total", "Array", "Number", "last")):
            for name, pattern in _SETTINGS.items():
                if setting := pattern.match(line):
                    results.add()
                    output.settings[name].append(int(setting[1]))
    return output


def _medians(output: _Output) -> dict[str, float]:
    return {f"{name.lower()}_mb_s": median(some) for name, some in output.rates.items() if some}


def _on_gpus(output: _Output) -> LogResult:
    """The CUDA version has no threads and no validation, and ends with its Triad."""
    triads, medians, problems = output.rates["Triad"], _medians(output), []
    if output.failed:
        message = "The arrays failed validation."
        problems.append(Problem(Status.WRONG_RESULT, message, tuple(output.failed)))
    if len(triads) < output.cuda_starts:
        message = f"STREAM finished on {len(triads)} of the {output.cuda_starts} GPUs it began on."
        problems.append(Problem(Status.INCOMPLETE, message))
    return common.build_result(
        problems,
        figures=medians | {"slowest_triad_mb_s": min(triads) if len(triads) > 1 else None},
        notes=["This is STREAM for CUDA, so the rates are those of one GPU's memory."],
        details={**medians, "outputs": len(triads), "variant": "CUDA", **output.cuda},
        traits={"variant": "CUDA", "ranks": output.cuda_starts, **output.cuda},
    )


def _on_cpus(output: _Output, requested: Mapping[str, Any], version: str | None) -> LogResult:
    rates, settings, failed = output.rates, output.settings, output.failed
    triads, medians = rates["Triad"], _medians(output)
    started = max(len(settings["elements"]), *map(len, rates.values()))
    problems = list(_mismatches(settings, bool(triads), requested))
    if failed:
        problems.append(Problem(Status.WRONG_RESULT, "The arrays failed validation.", (*failed,)))
    if (finished := min(output.validated, *map(len, rates.values()))) < started:
        message = f"STREAM reached its validation on {finished} of the {started} nodes it began on."
        problems.append(Problem(Status.INCOMPLETE, message))
    else:
        problems.append(differs("The number of nodes", started, requested.get("nodes")))
    unsized = "The cache's size is unknown, so the arrays may be too small to measure memory."
    return common.build_result(
        problems,
        figures=medians | {"slowest_triad_mb_s": min(triads) if len(triads) > 1 else None},
        notes=[] if requested.get("cache") or any(settings["cache"]) else [unsized],
        details={
            **medians,
            "outputs": len(triads),
            "array_elements": min(settings["elements"], default=None),
            "threads": min(settings["counted"] or settings["requested"], default=None),
            "validates": not failed and finished == started,
        },
        traits={
            "nodes": started,
            "cpus_per_task": common.joined(settings["counted"] or settings["requested"]),
            "elements": common.joined(settings["elements"]),
        },
        versions={"STREAM": version},
    )


def _mismatches(
    settings: dict[str, list[int]], measured: bool, requested: Mapping[str, Any]
) -> Iterator[Problem | None]:
    threads, cpus = settings["counted"] or settings["requested"], requested.get("cpus_per_task")
    for count in dict.fromkeys(threads):
        yield differs("The number of threads", count, cpus)
    if not settings["elements"]:
        return
    if measured and not threads:
        yield differs("The number of threads", 1, cpus, " Build STREAM with OpenMP.")
    cache = requested.get("cache") or max(settings["cache"], default=0)
    array = min(settings["elements"]) * min(settings["element_bytes"], default=8)
    if array < _CACHE_MULTIPLE * cache:
        yield Problem(
            Status.INVALID,
            f"Each array has {array} bytes, less than {_CACHE_MULTIPLE} times the cache of {cache} "
            "bytes, so the cache was measured too. Build STREAM with a larger STREAM_ARRAY_SIZE.",
        )
