"""This module finds curves that collapse, repeats that disagree, and scaling that falls off."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from launcher.results import columns
from launcher.results.columns import Column
from launcher.results.rows import Row
from launcher.results.table import Table
from queues.units import short_bytes, with_unit

COLLAPSED_BELOW = 1 / 3  # of the best bandwidth at a smaller size
DISAGREE_ABOVE = 0.2  # the range of the repeats, as a share of their median
FALLS_OFF_BELOW = 0.7  # of ideal scaling
_BETWEEN_GPUS = ("nccl-tests", "torch-collectives")


def collapse(curve: Mapping[str, Any]) -> str:
    """Describes the deepest fall of a curve over message sizes, or returns ""."""
    unit, points = curve["y_unit"], [(x, y) for x, y in curve["points"] if x > 0 and y >= 0]
    is_time = unit in ("us", "µs")
    if curve["x_unit"] != "B" or not (is_time or unit.endswith("B/s")):
        return ""
    rates = {x: x / y if is_time else y for x, y in points if y or not is_time}
    # Protocols change at small sizes, where a dip costs little and rounding makes much of it.
    worth_keeping = max(rates.values(), default=0) / 4
    falls, top = [], None
    for size, rate in rates.items():
        if top is None or rate > rates[top]:
            top = size
        elif rates[top] >= worth_keeping and rate < COLLAPSED_BELOW * rates[top]:
            falls.append((rate / rates[top], top, size))
    if not falls:
        return ""
    _, before, after = min(falls)
    high, low = (f"{with_unit(dict(points)[x], unit)} at {short_bytes(x)}" for x in (before, after))
    name = f"{curve['y_label']} of {curve['name']}" if curve["name"] else curve["y_label"]
    if is_time:
        return f"{name} jumps from {high} to {low}, far more than the size does."
    later = (x for x, rate in rates.items() if x > after and rate > rates[before] / 2)
    recovery = next((f", and recovers at {short_bytes(x)}" for x in later), "")
    return f"{name} collapses from {high} to {low}{recovery}."


def disagreement(row: Row, key: str) -> str:
    figure, samples = row.sweep.figures[key], row.samples(key)
    if 2 * (row.spread(key) or 0) <= DISAGREE_ABOVE:
        return ""
    low, high = (with_unit(value, figure.unit) for value in (min(samples), max(samples)))
    return f"The {len(samples)} repeats disagree: {figure.label} ranges from {low} to {high}."


def poor_scaling(table: Table) -> dict[Row, str]:
    """Compares each point with the smallest one that differs from it only in the job's size."""
    found: dict[Row, str] = {}
    scaling = [key for key, figure in table.figures.items() if figure.scaling != "none"]
    sizes = [one for one in table.columns if one.parameter and one.parameter.scales]
    fixed = [one for one in table.columns if one not in sizes]
    for key in scaling[:1]:
        measured = [row for row in table.rows if row.figures.get(key) and not row.sweep.is_import]
        for alike in _grouped(measured, fixed):
            points = [row.values for row in alike]
            for size in sizes:
                along = columns.distinct(points, [size])
                free = [one for one in sizes if columns.distinct(points, [size, one]) > along]
                for line in _grouped(alike, free):
                    found = dict(_along(line, size, key)) | found
    return found


def _along(line: list[Row], size: Column, key: str) -> Iterator[tuple[Row, str]]:
    line = sorted((r for r in line if r.values.get(size.key)), key=lambda r: r.values[size.key])
    if line and line[0].sweep.template.spec.reader in _BETWEEN_GPUS:
        # Within a node, GPUs have faster links than the network.
        line = [row for row in line if row.values["nodes"] > 1 or size.key != "nodes"]
    for row in line[1:]:
        first, figure = line[0], row.sweep.figures[key]
        growth = row.values[size.key] / first.values[size.key]
        gain = row.figures[key] / first.figures[key]
        gain = 1 / gain if figure.better == "lower" else gain
        share = gain / growth if figure.scaling == "linear" else gain
        if growth > 1 and 0 < share < FALLS_OFF_BELOW:
            at, since = (size.named(one.values[size.key]) for one in (row, first))
            ideal = f"{share:.0%} of what ideal scaling from {since} would give"
            yield row, f"Scaling falls off: at {at}, {figure.label} is {ideal}."


def _grouped(rows: Sequence[Row], by: Sequence[Column]) -> list[list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.sweep.pk, row.hardware, *(row.values.get(one.key) for one in by)].append(row)
    return list(groups.values())
