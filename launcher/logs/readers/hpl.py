"""This module reads the output of HPL, alone or as a part of hpcc, and of NVIDIA's HPL-MxP."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from launcher.logs import text
from launcher.logs.log import Log
from launcher.logs.log_result import LogResult, Status
from launcher.logs.readers import common
from launcher.logs.readers.common import Problem, differs

# This must not match WALL, with which hpcc's PTRANS starts rows of a similar shape.
_RESULT = re.compile(r"W[RC0-9]\w{0,20}\s+[0-9]")
_RESIDUAL = re.compile(r"\.\.\. ?(PASSED|FAILED)$")
_PARAMETER = re.compile(r"(N|NB|P) +:([ 0-9]+)$")
_SUMMARY = re.compile(
    r"(Success|CommWorldProcs|HPL_Tflops|HPL_N|S(?:tar|ingle)STREAM_Triad|MemProc|MemSpec)=(\S+)"
)
_VERSIONS = {
    "HPL": ("HPLinpack ", r"HPLinpack ([0-9][\w.]{0,20})"),
    "hpcc": ("HPC Challenge Benchmark", r"Benchmark version ([0-9][\w.]{0,20})"),
}
_TOO_FEW_RANKS = re.compile(r"Need at least ([0-9]{1,9}) processes")
_MXP_BANNER = "****** HPL MxP Result"
_MXP_SIZES = re.compile(
    r"N = *(?P<N>[0-9]+), NB = *(?P<NB>[0-9]+), NPROW = *(?P<P>[0-9]+), NPCOL = *(?P<Q>[0-9]+)"
    r"(?:, SLOPPY-TYPE = *(?P<precision>\w{1,20}))?"
)
# The line below it, LU GFLOPS, leaves out the iterative solver and is not the result.
_MXP_RATE = re.compile(r"GFLOPS = *(\S+),")
_SIZES = {"n": "N", "nb": "NB", "p": "P", "q": "Q"}
_COLUMNS = ("T/V", "N", "NB", "P", "Q", "Time", "Gflops")


@dataclass(slots=True)
class _Result:
    sizes: dict[str, int]
    seconds: float | None  # HPL-MxP gives none
    gflops: float
    check: str = ""


@dataclass(slots=True)
class _Output:
    results: list[_Result] = field(default_factory=list)
    planned: dict[str, int] = field(default_factory=dict)  # how many values each parameter has
    summary: dict[str, float] = field(default_factory=dict)  # hpcc's
    failed_lines: list[str] = field(default_factory=list)
    error_lines: list[str] = field(default_factory=list)
    variant: dict[str, str] = field(default_factory=dict)


def read(log: Log, requested: Mapping[str, Any]) -> LogResult:
    output = _parse_mxp(log) if _MXP_BANNER in log else _parse(log)
    if output == _Output() and "HPLinpack" not in log and "HPC Challenge" not in log:
        return common.no_output_of("HPL")
    versions = {name: common.first_match(log, *search) for name, search in _VERSIONS.items()}
    if lines := _lone_rank_lines(output, tasks := requested.get("tasks") or 1):
        return common.ran_alone("HPL", tasks, lines, versions)
    results = output.results
    passed = [result for result in results if result.check == "PASSED"]
    best = max(passed or results, key=lambda result: result.gflops, default=None)
    listed, triad = results[: common.MAX_LISTED], output.summary.get("StarSTREAM_Triad", 0)
    return common.build_result(
        [*_mismatches(output, requested), *_problems(output, log)],
        figures={
            "gflops": best.gflops if best else None,
            "seconds": best.seconds if best else None,
            "triad_gb_s": triad if triad > 0 else None,
        },
        notes=_notes(output),
        details={
            "results": [r.sizes | {"seconds": r.seconds, "gflops": r.gflops} for r in listed],
            "residual_checks": [result.check for result in listed if result.check],
            **output.summary,
            **output.variant,
        },
        traits={**best.sizes, "ranks": best.sizes["p"] * best.sizes["q"], **output.variant}
        if best
        else {},
        versions=versions,
    )


def _lone_rank_lines(output: _Output, tasks: int) -> list[str]:
    """Returns the lines that show HPL without the ranks that it was given."""
    if tasks > 1 and output.summary.get("CommWorldProcs") == 1:
        return [*output.error_lines[:1], "CommWorldProcs=1"]
    needs = ((line, _TOO_FEW_RANKS.search(line)) for line in output.error_lines)
    return [line for line, needed in needs if needed and 1 < int(needed[1]) <= tasks][:1]


def _parse(log: Log) -> _Output:
    output = _Output()
    columns, results = list(_COLUMNS), common.ResultCounter()
    for line in text.lines(log):
        if line.startswith("T/V") and set(_COLUMNS) <= set(line.split()):
            columns = line.split()
        elif _RESULT.match(line):
            if result := _result(dict(zip(columns, line.split(), strict=False))):
                results.add()
                output.results.append(result)
        elif line.endswith("ED") and (residual := _RESIDUAL.search(line)):
            if residual[1] == "FAILED":
                common.quote(output.failed_lines, line)
            # HPL 1.0 makes three checks of each result.
            if output.results and output.results[-1].check != "FAILED":
                output.results[-1].check = residual[1]
        elif parameter := _PARAMETER.match(line):
            output.planned[parameter[1]] = len(parameter[2].split())
        elif (pair := _SUMMARY.match(line)) and (value := text.number(pair[2])) is not None:
            output.summary[pair[1]] = value
        elif line.startswith(">>> ") and line.endswith("<<<"):
            common.quote(output.error_lines, line)
    return output


def _parse_mxp(log: Log) -> _Output:
    """HPL-MxP prints the residual check first, then the sizes, and then the rate."""
    output, results = _Output(variant={"variant": "HPL-MxP"}), common.ResultCounter()
    check, sizes = "", {}
    for line in text.lines(log):
        if line.startswith("||Ax-b||") and (residual := _RESIDUAL.search(line)):
            check = residual[1]
            if check == "FAILED":
                common.quote(output.failed_lines, line)
        elif given := _MXP_SIZES.match(line):
            sizes = common.known({key: text.whole(given[name]) for key, name in _SIZES.items()})
            output.variant |= common.known({"precision": given["precision"]})
        elif rate := _MXP_RATE.match(line):
            if len(sizes) == len(_SIZES) and (gflops := text.number(rate[1])) is not None:
                results.add()
                output.results.append(_Result(sizes, None, gflops, check))
            check, sizes = "", {}
    return output


def _notes(output: _Output) -> Iterator[str]:
    if output.variant:
        yield "This is HPL-MxP, whose rate in mixed precision is not comparable to HPL's."
    if len(output.results) > 1:
        yield f"The metrics are the best of {len(output.results)} results."


def _result(cells: dict[str, str]) -> _Result | None:
    sizes = common.known({key: text.whole(cells.get(name)) for key, name in _SIZES.items()})
    seconds, gflops = text.number(cells.get("Time")), text.number(cells.get("Gflops"))
    if len(sizes) < len(_SIZES) or seconds is None or gflops is None:
        return None
    return _Result(sizes, seconds, gflops)


def _mismatches(output: _Output, requested: Mapping[str, Any]) -> Iterator[Problem | None]:
    for result in output.results:
        for key, name in _SIZES.items():
            yield differs(name, result.sizes[key], requested.get(key))
    ranks = text.whole(output.summary.get("CommWorldProcs"))
    grids = [result.sizes["p"] * result.sizes["q"] for result in output.results]
    ranks = ranks or max(grids, default=None)
    yield differs("The number of ranks", ranks, requested.get("tasks"))


def _problems(output: _Output, log: Log) -> Iterator[Problem | None]:
    results, summary = output.results, output.summary
    ended = "tests with the following results" in log or "End of Tests" in log
    if output.failed_lines:
        message = "The solution failed the residual check, so its speed means nothing."
        yield Problem(Status.WRONG_RESULT, message, tuple(output.failed_lines))
    if summary.get("Success") == 0:
        yield Problem(Status.WRONG_RESULT, "One of hpcc's tests failed its check.", ("Success=0",))
    # hpcc fills in MemProc only to choose a size itself, and MemSpec if a file told it to.
    if summary.get("MemProc", -1) > 0 and summary.get("MemSpec") == -1:
        yield Problem(
            Status.INVALID,
            f"hpcc ran a size of its own (N={summary.get('HPL_N', 0):.0f}): hpccinf.txt was "
            "missing or faulty, or there were fewer ranks than P × Q.",
            tuple(output.error_lines),
        )
    if output.error_lines and not results:
        reason = output.error_lines[0].strip("<>. ")
        status = Status.HOST_OOM if "allocation failed" in reason else Status.CONFIG_ERROR
        yield Problem(status, f"HPL did not run: {reason}.", tuple(output.error_lines))
    if not results:
        yield Problem(Status.INVALID if ended else Status.INCOMPLETE, "HPL printed no result.")
    elif not all(result.check for result in results):
        status = Status.INVALID if ended else Status.INCOMPLETE
        yield Problem(status, "A result has no residual check, so it may be wrong.")
    elif not ended and len(results) < (planned := math.prod(output.planned.values())):
        yield Problem(Status.INCOMPLETE, f"HPL stops after {len(results)} of {planned} results.")
    if "HPC Challenge" in log and "Success" not in summary:
        yield Problem(Status.INCOMPLETE, "hpcc stops before its summary.")
