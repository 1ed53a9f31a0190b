"""This module computes the figures that nccl-tests and the PyTorch collectives script share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from launcher.logs import text
from launcher.logs.log_result import Curve, Status
from launcher.logs.readers.common import Problem, size_curve

ONE_RANK = Problem(Status.INVALID, "The test ran with 1 rank, so it measured no link.")


class Row(NamedTuple):
    size_bytes: int
    time_us: float
    algbw_gb_s: float
    busbw_gb_s: float


def read_row(size: object, *measured: object) -> Row | None:
    """Reads the values of a Row in their order. Returns None unless all are numbers."""
    values: list[Any] = [text.whole(size), *map(text.number, measured)]
    return None if None in values else Row(*values)


def largest(rows: Sequence[Row]) -> Row:
    return max(rows, key=lambda row: row.size_bytes)


def figures(rows: Sequence[Row]) -> dict[str, float]:
    sized = [row for row in rows if row.size_bytes]
    if not sized:
        return {}
    return {
        "busbw_gb_s": largest(sized).busbw_gb_s,
        "peak_busbw_gb_s": max(row.busbw_gb_s for row in sized),
        "latency_us": min(sized, key=lambda row: row.size_bytes).time_us,
        "largest_size_bytes": largest(sized).size_bytes,
    }


def curve(name: str, rows: Sequence[Row]) -> Curve:
    points = ((row.size_bytes, row.busbw_gb_s) for row in rows)
    return size_curve(name, "Bus bandwidth", "GB/s", points)
