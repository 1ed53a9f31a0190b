"""This module parses the tables that nccl-tests prints, whose columns depend on its version."""

import re
from dataclasses import dataclass, field

from launcher.logs import text
from launcher.logs.log import Log
from launcher.logs.readers import common
from launcher.logs.readers.collectives import Row, read_row
from queues.failures.lines import clip

_NAME = re.compile(r"# *Collective test starting: (\S{1,60})")
_SETTINGS = re.compile(r"#? *nThreads? [0-9]+ nGpus ")
_SETTING = re.compile(r"(minBytes|maxBytes|step|validation):? ([0-9]{1,20})(\(factor)?")
_DEVICE = re.compile(
    r"#? *Rank +([0-9]{1,7}) .{0,60}? on +(\S{1,100}) device +[0-9]+ *(?:\[.{0,20}?\])?(.{0,80})"
)
_FOOTER = re.compile(r"#? *(Out of bounds values|Avg bus bandwidth) *: *(\S+) *(FAILED)?")
_FAILURE = re.compile(r"Test (?:[A-Z]{3,4} failure|failure|timeout) |Invalid number of GPUs")
_NCCL_MESSAGE = re.compile(r":[0-9]{1,10}:[0-9]{1,10} \[-?[0-9]{1,3}\] ")
_TIMESTAMP = re.compile(r"\[[-0-9:. ]{8,40}\] ")  # NCCL_DEBUG_TIMESTAMP_LEVELS puts it first
_OWN_VERSION = re.compile(r"nccl-tests version ([0-9][\w.+-]{0,30})")
_LIBRARY_CODE = re.compile(r" nccl-library=([0-9]{5,6})\b")  # like 22807 for 2.28.7
_LIBRARY = re.compile(r"([NR]CCL) version (?:: )?([0-9]{1,3}\.[0-9]{1,3}\.[0-9]{1,3})")
_MAX_FAILURES = 1000  # every rank reports one, and the telling one need not be the first
_ROW_START = re.compile(r"[0-9]+ +[0-9]+ +[A-Za-z]")


@dataclass(slots=True)
class Test:
    name: str = ""
    settings: dict[str, int] = field(default_factory=dict)
    hosts_by_rank: dict[int, str] = field(default_factory=dict)
    gpu_model: str = ""
    columns: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)  # out-of-place
    in_place: list[Row] = field(default_factory=list)
    wrong_lines: list[str] = field(default_factory=list)
    cells: dict[str, set[str]] = field(default_factory=dict)  # of the type, redop and root columns
    checked: set[str] = field(default_factory=set)  # "out-of-place" and "in-place"
    unreadable_lines: list[str] = field(default_factory=list)
    failure_lines: list[str] = field(default_factory=list)
    reduced_to_bytes: int | None = None
    out_of_bounds: int | None = None
    avg_busbw_gb_s: float | None = None
    finished: bool = False


def parse(log: Log) -> list[Test]:
    tests = [Test()]
    begun: list[str] = []
    results = common.ResultCounter()
    for line in text.lines(log):
        test = tests[-1]
        held = len(test.rows) + len(test.in_place) + len(test.hosts_by_rank)
        if _FAILURE.search(line):
            if len(test.failure_lines) < _MAX_FAILURES:
                test.failure_lines.append(line)
        elif line[0].isdigit() or line.startswith(("N/A", "-")):
            begun = _continue_row(test, begun, line)
        elif _starts_another(test, line):
            results.add()
            tests.append(Test())
            begun = []
            _read_comment(tests[-1], line)
        else:
            _read_comment(test, line)
        results.add(len(test.rows) + len(test.in_place) + len(test.hosts_by_rank) - held)
    return [t for t in tests if t.name or t.settings or t.columns or t.failure_lines or t.finished]


def versions(log: Log) -> dict[str, str]:
    """Returns the versions that nccl-tests and its library print at the start."""
    found = {}
    for line in text.first_lines(log, "nccl-tests version ")[:1]:
        if own := _OWN_VERSION.search(line):
            found["nccl-tests"] = own[1]
        if library := _LIBRARY_CODE.search(line):
            code = int(library[1])
            found["NCCL"] = f"{code // 10000}.{code // 100 % 100}.{code % 100}"
    for line in text.first_lines(log, "CCL version ", _LIBRARY.pattern)[:1]:
        found |= dict(_LIBRARY.findall(line))
    return found


def _starts_another(test: Test, line: str) -> bool:
    if _SETTINGS.match(line):
        return bool(test.settings or test.columns)
    return bool(_NAME.match(line) or (test.columns and _columns(line)))


def _columns(line: str) -> list[str]:
    words = line.removeprefix("#").split() if "busbw" in line else []
    return words if words[:2] == ["size", "count"] and "busbw" in words[4:] else []


def _read_comment(test: Test, line: str) -> None:
    if name := _NAME.match(line):
        test.name = clip(name[1])
    elif _SETTINGS.match(line):
        for key, value, factor in _SETTING.findall(line):
            test.settings["factor" if factor else key] = int(value)
    elif device := _DEVICE.match(line):
        test.hosts_by_rank[int(device[1])] = device[2]
        test.gpu_model = device[3].strip()
    elif columns := _columns(line):
        test.columns = columns
    elif line.startswith("# Reducing maxBytes to "):
        test.reduced_to_bytes = text.whole(line.split()[4])
    elif footer := _FOOTER.match(line):
        test.finished = True
        if footer[1].startswith("Avg"):
            test.avg_busbw_gb_s = text.number(footer[2])
        else:
            test.out_of_bounds = text.whole(footer[2])
            if test.out_of_bounds or footer[3]:
                test.wrong_lines = [line, *test.wrong_lines[: text.MAX_LINES]]


def _continue_row(test: Test, begun: list[str], line: str) -> list[str]:
    """Continues an unfinished row with the cells of this line.

    nccl-tests writes a row in three parts, and NCCL's own messages may come between them.
    """
    message = _NCCL_MESSAGE.search(line)
    cells = (_TIMESTAMP.sub("", line[: message.start()]) if message else line).split()
    if message and len(cells) < 2:
        return begun
    if message:
        cells[-1] = "N/A"  # the host's name is stuck to it, and it is never a measurement
    if _ROW_START.match(line):
        begun = []
        if test.columns[3:4] == ["redop"] and cells[3:] and cells[3][0].isdigit():
            cells.insert(3, "")  # the old alltoall heads this column and leaves it blank
    elif not begun or any(cell != "N/A" and text.number(cell) is None for cell in cells[:3]):
        return begun
    cells = begun + cells
    halves = [n for n, column in enumerate(test.columns) if column == "busbw" and n >= 4][:2]
    if not halves:
        return []
    if len(cells) < min(halves[-1] + 2, len(test.columns)):
        return cells
    for column, cell in zip(test.columns[2:5], cells[2:], strict=False):
        is_setting = column in ("type", "redop", "root") and cell != "N/A"
        if is_setting and len(test.cells.get(column, ())) < 20:
            test.cells.setdefault(column, set()).add(clip(cell, 20))
    for at, half in zip(halves, ("out-of-place", "in-place"), strict=False):
        if row := read_row(cells[0], *cells[at - 2 : at + 1]):
            (test.rows if half == "out-of-place" else test.in_place).append(row)
        elif half == "out-of-place" and text.whole(cells[0]):
            common.quote(test.unreadable_lines, line)
        if cells[at + 1 :] and text.number(cells[at + 1]) is not None:
            test.checked.add(half)
    # The older column, "error", is a rounding error and proves nothing.
    by_column = zip(test.columns, cells, strict=False)
    if any(column == "#wrong" and text.number(cell) for column, cell in by_column):
        common.quote(test.wrong_lines, line)
    return []
