"""This module reads the PyTorch collectives script, whose rank 0 prints a JSON line per event."""

import json
from collections.abc import Mapping
from typing import Any

from launcher.logs import text
from launcher.logs.log import Log
from launcher.logs.log_result import LogResult, Status
from launcher.logs.readers import collectives, common
from launcher.logs.readers.common import Problem, differs
from queues.failures.lines import clip

_TAG = "nodeglass-collective "
_ROW_KEYS = ("bytes", "time_us", "algbw_gb_s", "busbw_gb_s")
_ELEMENT_BYTES = 4


def read(log: Log, requested: Mapping[str, Any]) -> LogResult:
    events = last_attempt(log, _TAG)
    if not events:
        return common.no_output_of("the PyTorch collective benchmark")
    start = events[0] if events[0].get("event") == "start" else {}
    sizes = [event for event in events if event.get("event") == "size"]
    rows = [row for event in sizes if (row := collectives.read_row(*map(event.get, _ROW_KEYS)))]
    named = {
        name: clip(start[name], 60)
        for name in ("collective", "backend", "torch", "nccl")
        if isinstance(start.get(name), str)
    }
    ranks, hosts = text.whole(start.get("ranks")), start.get("hosts")
    nodes = len(hosts) if isinstance(hosts, list) else None
    problems = [
        differs("The collective", named.get("collective"), requested.get("collective")),
        differs("The number of ranks", ranks, requested.get("ranks")),
        differs("The number of nodes", nodes, requested.get("nodes")),
        collectives.ONE_RANK if ranks == 1 else None,
    ]
    if wrong := [event for event in sizes if event.get("correct") is False]:
        size = text.whole(wrong[0].get("bytes"))
        message = f"The collective gave wrong values at {size} bytes."
        problems.append(Problem(Status.WRONG_RESULT, message))
    if events[-1].get("event") != "end":
        problems.append(Problem(Status.INCOMPLETE, f"The test stops after {len(rows)} sizes."))
    elif not start or not rows or len(rows) < len(sizes):
        problems.append(Problem(Status.INVALID, "The test ended, but some of its lines are lost."))
    elif limit := requested.get("max_size"):
        # The script rounds sizes down, so that each rank has a whole number of elements.
        reached = collectives.largest(rows).size_bytes
        if not 0 <= limit - reached < _ELEMENT_BYTES * (ranks or 1):
            problems.append(differs("The largest size", reached, limit))
    return common.build_result(
        problems,
        figures=collectives.figures(rows),
        curves=[collectives.curve(named.get("collective", ""), rows)],
        details={**named, "ranks": ranks, "hosts": nodes, "rows": len(rows)},
        traits={
            **{name: named.get(name) for name in ("collective", "backend")},
            "ranks": ranks,
            **common.host_traits(map(str, hosts) if isinstance(hosts, list) else ()),
            **common.size_traits(row.size_bytes for row in rows),
        },
    )


def last_attempt(log: Log, tag: str) -> list[dict[str, Any]]:
    """Returns the JSON object after each `tag`, from the last event that is a start."""
    events: list[dict[str, Any]] = []
    results = common.ResultCounter()
    # text.lines would cut the first line, which lists every host of the job.
    for piece in (piece for block in log for piece in block.split(tag)[1:]):
        try:
            event, _ = json.JSONDecoder().raw_decode(piece.partition("\n")[0])
        except (ValueError, RecursionError):
            continue
        if isinstance(event, dict):
            if event.get("event") == "start":
                events, results = [], common.ResultCounter()
            results.add()
            events.append(event)
    return events
