"""STREAM, run once on each node."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import median
from typing import Any

from launcher.logs import text
from launcher.logs.findings import Findings, Status
from launcher.logs.readers import common
from launcher.logs.readers.common import Problem, differs

_KERNELS = ("Copy", "Scale", "Add", "Triad")
_RATE = re.compile(r"(Copy|Scale|Add|Triad) ?: *(\S+) +[0-9]")
_SETTINGS = {
    "element_bytes": re.compile(r"This system uses ([0-9]{1,2}) bytes"),
    "elements": re.compile(r"(?:Total Aggregate )?Array size *= *([0-9]{1,18})"),
    "counted": re.compile(r"Number of Threads counted[^=]{0,30}= *([0-9]{1,7})"),
    "requested": re.compile(r"Number of Threads(?: requested[^=]{0,30})? *= *([0-9]{1,7})"),
    "cache": re.compile(r"last-level cache: ([0-9]{1,18}) bytes"),  # printed by our job
}
_CACHE_MULTIPLE = 4


def read(log: str, asked: Mapping[str, Any]) -> Findings:
    # Lists over all nodes, so that lines which interleave without labels are read as well.
    rates: dict[str, list[float]] = {kernel: [] for kernel in _KERNELS}
    settings: dict[str, list[int]] = defaultdict(list)
    failed: list[str] = []
    validated, to_mb = 0, 1
    for line in text.lines(log):
        if rate := _RATE.match(line):
            if (value := text.number(rate[2])) is not None:
                rates[rate[1]].append(value * to_mb)
        elif line.startswith("Function"):
            to_mb = 1000 if "GB/s" in line else 1
        elif line.startswith("Solution Validates"):
            validated += 1
        elif line.startswith("Failed Validation"):
            failed.append(line)
        elif line.startswith(("This", "Total", "Array", "Number", "last")):
            for name, pattern in _SETTINGS.items():
                if setting := pattern.match(line):
                    settings[name].append(int(setting[1]))
    if not any(rates.values()) and not settings["elements"] and not failed:
        return common.nothing_from("STREAM")

    triads = rates["Triad"]
    medians = {f"{name.lower()}_mb_s": median(values) for name, values in rates.items() if values}
    started = max(len(settings["elements"]), *map(len, rates.values()))
    problems = list(_mismatches(settings, bool(triads), asked))
    if failed:
        problems.append(Problem(Status.WRONG_RESULT, "The arrays failed validation.", (*failed,)))
    if (finished := min(validated, *map(len, rates.values()))) < started:
        message = f"STREAM reached its validation on {finished} of the {started} nodes it began on."
        problems.append(Problem(Status.INCOMPLETE, message))
    else:
        problems.append(differs("The number of nodes", started, asked.get("nodes")))
    unsized = "The cache's size is unknown, so the arrays may be too small to measure memory."
    return common.conclude(
        problems,
        figures=medians | {"slowest_triad_mb_s": min(triads) if len(triads) > 1 else None},
        notes=[] if asked.get("cache") or any(settings["cache"]) else [unsized],
        details=common.known(
            {
                **medians,
                "outputs": len(triads),
                "array_elements": min(settings["elements"], default=None),
                "threads": min(settings["counted"] or settings["requested"], default=None),
                "validates": not failed and finished == started,
            }
        ),
    )


def _mismatches(
    settings: dict[str, list[int]], measured: bool, asked: Mapping[str, Any]
) -> Iterator[Problem | None]:
    threads, cpus = settings["counted"] or settings["requested"], asked.get("cpus_per_task")
    for count in dict.fromkeys(threads):
        yield differs("The number of threads", count, cpus)
    if not settings["elements"]:
        return
    if measured and not threads and (problem := differs("The number of threads", 1, cpus)):
        yield Problem(problem.status, f"{problem.message} Build STREAM with OpenMP.")
    cache = asked.get("cache") or max(settings["cache"], default=0)
    array = min(settings["elements"]) * min(settings["element_bytes"], default=8)
    if array < _CACHE_MULTIPLE * cache:
        yield Problem(
            Status.INVALID,
            f"Each array has {array} bytes, less than {_CACHE_MULTIPLE} times the cache of {cache} "
            "bytes, so the cache was measured too. Build STREAM with a larger STREAM_ARRAY_SIZE.",
        )
