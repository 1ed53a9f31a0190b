import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from launcher.logs import text
from launcher.logs.log import Log
from launcher.logs.log_result import Curve, LogResult, Status
from launcher.logs.readers import common
from launcher.logs.readers.common import Problem, differs
from queues.failures.lines import clip

_TITLE = re.compile(r"# ?(OSU .{1,100}?Test)(?: v?(\S{1,20}))?")
_TITLE_FILLER = re.compile(r"^osu [a-z]+(?:-\w+)?|personalized exchange|latency|test")
_ACCELERATOR = re.compile(r"OSU [A-Za-z]+-(\w+) ")
_BUFFERS = re.compile(r"# Send Buffer on \w+ \((\w{1,2})\) and Receive Buffer on \w+ \((\w{1,2})\)")
_DATATYPE = re.compile(r"# Datatype: (\w{1,40})")
_PAIRS = re.compile(r"# \[ pairs: ([0-9]{1,7}) ")
# The longest headings leave only one space between them.
_BETWEEN_HEADINGS = re.compile(r"\s{2,}|(?<=\))\s|(?<=Size)\s|(?<=MB/s)\s")
_TESTS = {
    "": "latency",
    "bandwidth": "bw",
    "bi-directional bandwidth": "bibw",
    "multiple bandwidth / message rate": "mbw_mr",
    "multi": "multi_lat",
    "broadcast": "bcast",
    "all-to-all": "alltoall",
    "all-to-allv": "alltoallv",
}
_AS_TITLED = ("allreduce", "allgather", "barrier", "gather", "reduce", "reduce_scatter", "scatter")
_NOT_FINITE = re.compile(r"[0-9.\s]+-?(?:nan|inf)\b.*")
_WIDEST_ELEMENT_BYTES = 16
_NO_GPU_SUPPORT = (
    r"(?i)(?:cuda|rocm) support not enabled|Not Support Accelerator|Invalid option \[-d"
)

_Cell = float | str


@dataclass(slots=True)
class _Table:
    title: str = ""
    version: str = ""
    pairs: int | None = None
    datatype: str = ""
    buffers: str = ""  # where the sender and the receiver have theirs, as in "D to H"
    header: list[str] = field(default_factory=list)
    rows: list[list[_Cell]] = field(default_factory=list)
    unreadable_lines: list[str] = field(default_factory=list)

    @property
    def test(self) -> str:
        words = " ".join(_TITLE_FILLER.sub("", self.title.lower()).split())
        return _TESTS.get(words, words) if self.title else ""

    def column(self, *words: str) -> list[float]:
        """Returns the first column whose heading has one of the words, which is the average."""
        for at, heading in enumerate(self.header):
            if any(word in heading for word in words):
                return [cell for row in self.rows if isinstance(cell := row[at], float)]
        return []


def read(log: Log, requested: Mapping[str, Any]) -> LogResult:
    tables = _tables(log)
    versions = {"OSU": next((table.version for table in tables if table.version), None)}
    if lines := _too_few_ranks(log, tasks := requested.get("tasks") or 1):
        return common.ran_alone("the OSU benchmark", tasks, lines, versions)
    problems = [*_error_messages(log), *_shared_gpus(log, requested)]
    if not tables and not problems:
        return common.no_output_of("an OSU benchmark")
    if not tables:
        return common.build_result(problems)
    is_cut = _ends_inside_a_row(log, tables[-1])
    if is_cut:
        problems.append(Problem(Status.INCOMPLETE, "The log ends in the middle of a row."))
    wanted = requested.get("test")
    matching = [table for table in tables if _may_be(table, wanted)]
    problems += [problem for table in tables for problem in _problems(table)]
    problems += [problem for table in matching for problem in _mismatches(table, requested)]
    if not matching:
        problems.append(differs("The test", tables[0].test, wanted))
    shown = next((table for table in matching + tables if table.rows), tables[0])
    is_whole = not shown.unreadable_lines and not (is_cut and shown is tables[-1])
    return common.build_result(
        problems,
        figures=_figures(shown) if is_whole else {},
        notes=_notes(log, shown, len(tables)),
        curves=_curves(tables[: common.MAX_LISTED]),
        details=_details(shown),
        traits=_traits(shown),
        versions=versions,
    )


def _tables(log: Log) -> list[_Table]:
    tables, results, datatype = [_Table()], common.ResultCounter(), ""
    for line in text.lines(log):
        table = tables[-1]
        if line[0].isdigit():
            if row := _row(table.header, line.split()):
                results.add()
                table.rows.append(row)
            elif table.header and _NOT_FINITE.fullmatch(line):
                common.quote(table.unreadable_lines, line)
        elif title := _TITLE.search(line):  # a warning without a newline may come before it
            results.add()
            tables.append(_Table(clip(title[1]), clip(title[2] or "")))
            datatype = ""
        elif named := _DATATYPE.match(line):
            datatype = named[1]
        elif buffers := _BUFFERS.match(line):
            table.buffers = f"{buffers[1]} to {buffers[2]}"
        elif pairs := _PAIRS.match(line):
            table.pairs = int(pairs[1])
        elif _is_header(line):
            header = [part for part in _BETWEEN_HEADINGS.split(line.lstrip("# ")) if part.strip()]
            if table.header:  # 7.x prints a table for each data type under one title
                results.add()
                tables.append(table := replace(table, rows=[], unreadable_lines=[]))
            table.datatype = datatype
            table.header = [heading.strip() for heading in header[: common.MAX_LISTED]]
    return [table for table in tables if table.title or table.rows]


def _ends_inside_a_row(log: Log, table: _Table) -> bool:
    """A test prints nothing at its end, but every rate and time has two decimals."""
    cells = log.read(len(log) - 500).rpartition("\n")[2].split()
    if not table.header or not cells or any(text.number(cell) is None for cell in cells):
        return False
    lacks_decimals = table.header[-1] != "Iterations" and len(cells[-1].partition(".")[2]) < 2
    return len(cells) < len(table.header) or lacks_decimals


def _is_header(line: str) -> bool:
    """Recognises a table's header, which in osu_ibarrier 5.x does not start with #."""
    has_unit = "(us)" in line or "MB/s" in line
    return line.startswith(("#", "Overall(us)")) and has_unit and "=" not in line


def _row(header: list[str], cells: list[str]) -> list[_Cell]:
    if len(cells) != len(header):
        return []
    row: list[_Cell] = []
    for heading, cell in zip(header, cells, strict=True):
        value = clip(cell, 20) if heading == "Validation" else text.number(cell)
        if value is None:
            return []
        row.append(value)
    return row


def _too_few_ranks(log: Log, tasks: int) -> tuple[str, ...]:
    """Returns the lines in which a test asks for a number of ranks that it was given."""
    needed = "(?:exactly|at least) two" if tasks == 2 else "at least two"
    return text.first_lines(log, "This test requires ", needed) if tasks > 1 else ()


def _shared_gpus(log: Log, requested: Mapping[str, Any]) -> Iterator[Problem]:
    """Warns if ranks may have shared a GPU because they did not know their local rank."""
    lines = text.first_lines(log, "could not identify the local rank")
    if lines and requested.get("tasks_per_node") != 1:
        message = (
            "The ranks did not know their place on the node, so they may have shared one GPU. "
            "Set LOCAL_RANK for each."
        )
        yield Problem(Status.INVALID, message, lines[:1])


def _error_messages(log: Log) -> Iterator[Problem | None]:
    if lines := text.first_lines(log, "This test requires "):
        message = "The test cannot run with this number of tasks."
        yield Problem(Status.CONFIG_ERROR, message, lines[:1])
    refusals = (text.first_lines(log, word, _NO_GPU_SUPPORT) for word in ("upport", "[-d"))
    if lines := next(filter(None, refusals), ()):
        message = (
            "This build of the OSU benchmarks cannot put buffers on these GPUs. "
            "Build it with --enable-cuda or --enable-rocm, or put the buffers on the host."
        )
        yield Problem(Status.CONFIG_ERROR, message, lines[:1])
    if lines := text.first_lines(log, "DATA VALIDATION ERROR"):
        yield Problem(Status.WRONG_RESULT, "The data received failed validation.", lines[:1])


def _may_be(table: _Table, wanted: str | None) -> bool:
    """The titles of the rarer tests do not follow from their names."""
    if not wanted or table.test in (wanted, ""):
        return True
    return {wanted, table.test}.isdisjoint([*_TESTS.values(), *_AS_TITLED])


def _problems(table: _Table) -> Iterator[Problem | None]:
    yield common.unreadable(table.unreadable_lines)
    if not table.rows:
        yield Problem(Status.INCOMPLETE, f"{table.title} stops before its first result.")
    if failed := sum("Fail" in row for row in table.rows):
        yield Problem(Status.WRONG_RESULT, f"Validation failed at {failed} of the sizes.")


def _mismatches(table: _Table, requested: Mapping[str, Any]) -> Iterator[Problem | None]:
    if table.pairs:
        yield differs("The number of tasks", 2 * table.pairs, requested.get("tasks"))
    sizes = [int(size) for size in table.column("Size") if size]
    if not sizes:
        return
    # Reductions start no lower than one element.
    low, high = requested.get("min_size"), requested.get("max_size")
    if low and not low // 2 < min(sizes) <= max(low, _WIDEST_ELEMENT_BYTES):
        yield differs("The smallest size", min(sizes), low)
    if high and max(sizes) > high:
        yield differs("The largest size", max(sizes), high)
    elif high and 2 * max(sizes) <= high:
        message = f"The results stop at {max(sizes)} bytes, but {high} was asked for."
        yield Problem(Status.INCOMPLETE, message)


def _notes(log: Log, table: _Table, count: int) -> Iterator[str]:
    if count > 1:
        yield f"The log holds {count} tables. The metrics are of {table.title or 'the first'}."
    if "Limiting max message size" in log:
        yield "The largest sizes were left out to stay within the test's own memory limit (-M)."


def _figures(table: _Table) -> dict[str, float | None]:
    return {
        "latency_us": next(iter(table.column("(us)")), None),
        "bandwidth_mb_s": max(table.column("MB/s"), default=None),
        "messages_per_s": max(table.column("Messages/s"), default=None),
    }


def _curves(tables: list[_Table]) -> Iterator[Curve]:
    names = common.numbered([table.test for table in tables])
    for name, table in zip(names, tables, strict=True):
        for label, unit, word in (("Latency", "µs", "(us)"), ("Bandwidth", "MB/s", "MB/s")):
            points = zip(table.column("Size"), table.column(word), strict=False)
            yield common.size_curve(name, label, unit, points)


def _details(table: _Table) -> dict[str, Any]:
    return {
        "title": table.title,
        "version": table.version,
        "header": clip(" | ".join(table.header)),
        "rows": len(table.rows),
        "first_row": table.rows[0] if table.rows else None,
        "last_row": table.rows[-1] if table.rows else None,
        "peak_mb_s": max(table.column("MB/s"), default=None),
    }


def _traits(table: _Table) -> dict[str, int | str | None]:
    accelerator = _ACCELERATOR.match(table.title)
    buffers = accelerator[1].lower() if accelerator and table.buffers != "H to H" else "host"
    if table.buffers not in ("", "H to H", "D to D"):
        buffers += f", {table.buffers}"
    pairs = table.pairs or int(table.test in ("latency", "bw", "bibw"))
    return {
        "test": table.test,
        "buffers": buffers if table.title else None,
        "datatype": table.datatype,
        "ranks": 2 * pairs or None,
        **common.size_traits(table.column("Size")),
    }
