"""This module reads the output of IOR 2.10 and later."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from launcher.logs import text
from launcher.logs.log import Log
from launcher.logs.log_result import LogResult, Status
from launcher.logs.readers import common
from launcher.logs.readers.common import Problem, differs
from queues.failures.lines import clip

_VERSION = re.compile(r"IOR-(\S{1,40}): MPI Coordinated")
_COUNT = re.compile(r"(tasks|clients|nodes)\s*[:=] ([0-9]{1,9})\b")
_SIZE = re.compile(r"(xfersize|blocksize)\s*[:=] ([0-9]{1,18}) (bytes|[KMGT]iB)")
_UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB")
# Newer versions no longer say "ior", but all name the source file.
_ERROR = re.compile(r"ior ERROR|ERROR in \S{1,60}\.c |ERROR: .{0,1000}\.c:[0-9]+\)")
# IOR 4.0 only warns of a transfer that failed, and then stops at an assertion.
_FAILED_TRANSFER = re.compile(r"WARNING: (?:write|read)\(.{0,80}\) failed")
_REFUSED = re.compile(r"must be|not available|not support|cannot be")
_CORRUPT = re.compile(r"(?i)WARNING: incorrect data|\[[0-9]+\] FAILED comparison")
_CACHED_RATIO = 3

_Row = dict[str, str]


@dataclass(slots=True)
class _Output:
    version: str = ""
    starts: int = 0
    options: dict[str, int] = field(default_factory=dict)
    summary: list[_Row] = field(default_factory=list)
    iterations: list[_Row] = field(default_factory=list)
    error_lines: list[str] = field(default_factory=list)
    corrupt_lines: list[str] = field(default_factory=list)


def read(log: Log, requested: Mapping[str, Any]) -> LogResult:
    if problem := common.no_scratch_folder(log):
        return common.build_result([problem])
    output = _parse(log)
    if not (output.version or output.summary or output.iterations or output.error_lines):
        return common.no_output_of("IOR")
    versions = {"IOR": output.version}
    if output.options.get("tasks") == 1 and (tasks := requested.get("tasks") or 1) > 1:
        lines = text.first_lines(log, " 1", r"^(?:tasks|clients) *[:=] 1\b")
        return common.ran_alone("IOR", tasks, lines, versions)
    figures: dict[str, float | None] = {}
    for phase in ("write", "read"):
        rows = [row for row in output.summary if row["Operation"] == phase]
        if best := max(rows, key=lambda row: float(row["Max(MiB)"]), default=None):
            figures[f"{phase}_mib_s"] = float(best["Max(MiB)"])
            figures[f"mean_{phase}_mib_s"] = text.number(best.get("Mean(MiB)"))
        else:
            rates = (float(row["bw(MiB/s)"]) for row in output.iterations if row["access"] == phase)
            figures[f"{phase}_mib_s"] = max(rates, default=None)
    details = {
        "version": output.version or None,
        "tasks": _setting(output, next(iter(output.summary), {}), "#Tasks", "tasks"),
        "max_write_mib_s": figures["write_mib_s"],
        "max_read_mib_s": figures["read_mib_s"],
    }
    return common.build_result(
        [*_problems(output), *_mismatches(output, requested)],
        figures=figures,
        notes=_notes(log, output, figures["write_mib_s"], figures["read_mib_s"]),
        details=details,
        traits=_traits(output),
        versions=versions,
    )


def _parse(log: Log) -> _Output:
    output = _Output()
    columns: list[str] = []
    results = common.ResultCounter()
    for line in text.lines(log):
        if line.startswith(("Operation ", "access ")) and "(MiB" in line:
            # 2.10 has spaces within its headings, and two words that head no column.
            line = line.replace(" (", "(").replace("Std Dev", "StdDev").replace("Op grep", "")
            columns = line.split()
        elif line.startswith(("write ", "read ")):
            row = dict(zip(columns, line.split(), strict=False))
            if "Operation" in row and "Mean(s)" in row and _is_rate(row.get("Max(MiB)")):
                results.add()
                output.summary.append(row)
            elif "access" in row and "total(s)" in row and _is_rate(row.get("bw(MiB/s)")):
                results.add()
                output.iterations.append(row)
        elif version := _VERSION.match(line):
            output.version = clip(version[1])
            output.starts += 1
        elif count := _COUNT.match(line):
            output.options[count[1].replace("clients", "tasks")] = int(count[2])
        elif size := _SIZE.match(line):
            output.options[size[1]] = int(size[2]) * 1024 ** _UNITS.index(size[3])
        elif _ERROR.match(line) or _FAILED_TRANSFER.match(line):
            common.quote(output.error_lines, line)
        elif _CORRUPT.match(line):
            common.quote(output.corrupt_lines, line)
    return output


def _is_rate(cell: str | None) -> bool:
    return text.number(cell) is not None


def _setting(output: _Output, row: _Row, column: str, option: str) -> int | None:
    return text.whole(row.get(column)) or output.options.get(option)


def _problems(output: _Output) -> Iterator[Problem | None]:
    if errors := tuple(output.error_lines):
        if _REFUSED.search(errors[0]) and "errno" not in errors[0].replace("errno 0", ""):
            yield Problem(Status.CONFIG_ERROR, "IOR does not accept these options.", errors)
        else:
            message = "IOR could not read or write its files."
            if output.options.get("nodes", 1) > 1 and "No such file" in errors[0]:
                message += " Test under a folder that all the nodes share."
            yield Problem(Status.IO_ERROR, message, errors)
    if output.corrupt_lines:
        message = "The data read back differs from what was written."
        yield Problem(Status.WRONG_RESULT, message, tuple(output.corrupt_lines))
    summarised = {row["Operation"] for row in output.summary}
    begun = {row["access"] for row in output.iterations}
    if not summarised or begun - summarised:
        yield Problem(Status.INCOMPLETE, "IOR stops before the end of its summary.")
    elif not all(float(row["Max(MiB)"]) > 0 for row in output.summary):
        yield Problem(Status.INVALID, "IOR moved no data in one of its phases.")


def _mismatches(output: _Output, requested: Mapping[str, Any]) -> Iterator[Problem | None]:
    for row in output.summary:
        for what, column, option, key in (
            ("The number of tasks", "#Tasks", "tasks", "tasks"),
            ("The number of tasks on a node", "tPN", "", "tasks_per_node"),
            ("The transfer size", "xsize", "xfersize", "transfer_size"),
            ("The block size", "blksiz", "blocksize", "block_size"),
        ):
            yield differs(what, _setting(output, row, column, option), requested.get(key))
    yield differs("The number of nodes", output.options.get("nodes"), requested.get("nodes"))
    if output.summary:
        yield differs("The test", _phases(output), requested.get("phases"))


def _traits(output: _Output) -> dict[str, int | str | None]:
    rows = output.summary or [{}]

    def setting(column: str, option: str = "") -> int | str | None:
        return common.joined(_setting(output, row, column, option) for row in rows)

    return {
        "ranks": setting("#Tasks", "tasks"),
        "nodes": output.options.get("nodes"),
        "phases": _phases(output),
        "api": common.joined(clip(row.get("API", ""), 20) for row in rows),
        "transfer_size": setting("xsize", "xfersize"),
        "block_size": setting("blksiz", "blocksize"),
        "segments": setting("segcnt"),
        "file_per_rank": common.joined(row["fPP"] == "1" for row in rows if "fPP" in row),
    }


def _phases(output: _Output) -> str:
    done = {row.get("Operation") or row["access"] for row in output.summary + output.iterations}
    return " and ".join(phase for phase in ("write", "read") if phase in done)


def _notes(log: Log, output: _Output, write: float | None, read: float | None) -> Iterator[str]:
    if write and read and read > _CACHED_RATIO * write:
        yield f"Reads were {read / write:.1f} times as fast as writes, which usually means a cache."
    if len({row.get("Test#") for row in output.summary}) > 1 or output.starts > 1:
        yield "The log holds several tests. The metrics are the best of each phase."
    if "WARNING: Expected aggregate file size" in log:
        yield "The files do not have the size that IOR expected."
