from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from launcher.logs import gpus, text
from launcher.logs.log import Log
from launcher.logs.log_result import LogResult, Status
from launcher.logs.readers import collectives, common
from launcher.logs.readers.common import Problem, differs
from launcher.logs.readers.nccl_output import Test, parse, versions
from queues.failures.lines import clip

_NO_DRIVER = (
    "A node has no NVIDIA driver, or one too old for the CUDA that nccl-tests was built with."
)
_FAILURES = (
    ("out of memory", Status.GPU_OOM, "A GPU ran out of memory."),
    ("Invalid number of GPUs", Status.CONFIG_ERROR, "A node has more ranks than GPUs."),
    ("invalid device ordinal", Status.CONFIG_ERROR, "A node has more ranks than GPUs."),
    ("driver version is insufficient", Status.CONFIG_ERROR, _NO_DRIVER),
    ("no CUDA-capable device", Status.CONFIG_ERROR, "CUDA finds no GPU on a node."),
    ("Test timeout", Status.NCCL_TIMEOUT, "A collective operation timed out."),
    ("Test CUDA failure", Status.NCCL_ERROR, "A CUDA call failed."),
    ("", Status.NCCL_ERROR, "NCCL failed. With NCCL_DEBUG=INFO, its lines with NCCL WARN say why."),
)
# Collectives that split the buffer round each rank's share down to a multiple of this.
_ALIGNMENT_BYTES = 16


def read(log: Log, requested: Mapping[str, Any]) -> LogResult:
    tests = parse(log)
    if not tests:
        return common.no_output_of("nccl-tests")
    if _has_only_rank_0(tests) and (tasks := requested.get("tasks") or 1) > 1:
        lines = text.first_lines(log, " Rank ", r"Rank +0 .* device ")
        return common.ran_alone("nccl-tests", tasks, lines, versions(log))
    wanted = requested.get("collective")
    matching = [test for test in tests if not wanted or _collective(test) in (wanted, "")]
    problems = [problem for test in tests for problem in _problems(test)]
    problems += [problem for test in matching for problem in _mismatches(test, requested)]
    if not matching:
        problems.append(differs("The collective", _collective(tests[0]), wanted))
    shown = next((test for test in matching + tests if test.rows), tests[0])
    figures = collectives.figures(shown.rows) | {"avg_busbw_gb_s": shown.avg_busbw_gb_s}
    listed = tests[: common.MAX_LISTED]
    names = common.numbered([_collective(test) for test in listed], "test")
    return common.build_result(
        problems,
        figures={} if shown.unreadable_lines else figures,
        notes=_notes(shown, len(tests), requested),
        curves=(
            collectives.curve(name, test.rows) for name, test in zip(names, listed, strict=True)
        ),
        details={"tests": [_details(test) for test in listed]},
        traits=_traits(shown, wanted),
        versions=versions(log),
    )


def _has_only_rank_0(tests: list[Test]) -> bool:
    """Rank 0 lists all ranks at once, so the list is whole if anything of a test follows it."""
    ranks = [rank for test in tests for rank in test.hosts_by_rank]
    went_on = len(ranks) > 1 or any(test.columns or test.failure_lines for test in tests)
    return set(ranks) == {0} and went_on


def _collective(test: Test) -> str:
    return test.name.partition("_perf")[0]


def _problems(test: Test) -> Iterator[Problem | None]:
    name = test.name or "The test"
    if test.failure_lines:
        said = "\n".join(test.failure_lines)
        status, message = next((s, message) for word, s, message in _FAILURES if word in said)
        yield Problem(status, message, tuple(test.failure_lines))
    if test.wrong_lines:
        message = f"{name} received values other than those it expected."
        yield Problem(Status.WRONG_RESULT, message, tuple(test.wrong_lines))
    yield common.unreadable(test.unreadable_lines)
    alone = any(row.algbw_gb_s >= 1 and not row.busbw_gb_s for row in test.rows)
    if test.rows and (alone or len(test.hosts_by_rank) == 1):
        hint = " Without MPI, or without srun's MPI plugin, each task is a test of its own."
        yield Problem(Status.INVALID, collectives.ONE_RANK.message + hint)
    if test.finished and not test.rows:
        yield Problem(Status.INVALID, f"{name} ended without measuring any size.")
    elif not test.rows and len(test.hosts_by_rank) > 1:
        # A collective that hangs prints nothing, and neither does whatever ends it.
        message = f"{name} started {len(test.hosts_by_rank)} ranks and never finished a collective."
        yield Problem(Status.NCCL_ERROR, message)
    elif not test.finished:
        yield Problem(Status.INCOMPLETE, f"{name} stops after {len(test.rows)} sizes.")


def _mismatches(test: Test, requested: Mapping[str, Any]) -> Iterator[Problem | None]:
    if test.hosts_by_rank and test.columns:
        per_host = Counter(test.hosts_by_rank.values())
        ranks = len(test.hosts_by_rank)
        yield differs("The number of ranks", ranks, requested.get("tasks"))
        yield differs("The number of nodes", len(per_host), requested.get("nodes"))
        for count in per_host.values():
            yield differs("The number of ranks on a node", count, requested.get("tasks_per_node"))
    yield differs("The smallest size", test.settings.get("minBytes"), requested.get("min_size"))
    lowered = _lowered_size(test, requested)
    if not lowered:
        yield differs("The largest size", test.settings.get("maxBytes"), requested.get("max_size"))
    yield differs("The factor between sizes", test.settings.get("factor"), requested.get("factor"))
    if test.rows and test.finished and requested.get("max_size"):
        yield _missed_size(test, requested, lowered or requested["max_size"])
    if test.rows and not test.name and requested.get("collective"):
        yield _other_collective(test, requested["collective"])


def _lowered_size(test: Test, requested: Mapping[str, Any]) -> int | None:
    """Returns the largest size, if the job was allowed to lower it to fit the GPUs and did so."""
    size = test.reduced_to_bytes or test.settings.get("maxBytes")
    is_lower = size and size < (requested.get("max_size") or 0)
    return size if is_lower and requested.get("may_lower_max_size") else None


def _missed_size(test: Test, requested: Mapping[str, Any], limit: int) -> Problem | None:
    """The last size is the last step that fits under the maximum, which it need not equal."""
    reached = collectives.largest(test.rows).size_bytes
    last = test.settings.get("minBytes") or requested.get("min_size") or reached or 1
    if step := test.settings.get("step"):
        last += (limit - last) // step * step
    else:
        factor = max(test.settings.get("factor") or requested.get("factor") or 2, 2)
        while last * factor <= limit:
            last *= factor
    ranks = len(test.hosts_by_rank) or requested.get("tasks") or 1
    if last - _ALIGNMENT_BYTES * ranks < reached <= limit:
        return None
    why = " The GPUs have too little memory for more." if test.reduced_to_bytes else ""
    message = f"The largest size measured was {reached} bytes, but {limit} was asked for.{why}"
    return Problem(Status.INVALID, message)


def _other_collective(test: Test, wanted: str) -> Problem | None:
    """Before 2025 a test did not print its name, but each has its ratio of busbw to algbw."""
    ranks, row = len(test.hosts_by_rank), collectives.largest(test.rows)
    if ranks < 2 or row.algbw_gb_s < 1:
        return None
    ratios = _ratios(ranks)
    ratio = row.busbw_gb_s / row.algbw_gb_s
    if wanted not in ratios or abs(ratio - ratios[wanted]) < 0.03:
        return None
    return Problem(
        Status.INVALID,
        f"The log is not of {wanted}: its bus bandwidth is {ratio:.2f} times the algorithm's, "
        f"and with {ranks} ranks it would be {ratios[wanted]:.2f} times.",
    )


def _ratios(ranks: int) -> dict[str, float]:
    """Returns the ratio of busbw to algbw for each collective."""
    share = (ranks - 1) / ranks
    ratios = {"all_reduce": 2 * share, "broadcast": 1, "reduce": 1, "sendrecv": 1}
    return ratios | dict.fromkeys(("all_gather", "reduce_scatter", "alltoall"), share)


def _possible_collectives(test: Test) -> str:
    """Names the collectives that an unnamed test could be, going by its numbers and columns."""
    ranks, row = len(test.hosts_by_rank), max(test.rows, key=lambda row: row.algbw_gb_s)
    if ranks < 2 or row.algbw_gb_s <= 0:
        return ""
    reduces = bool(test.cells.get("redop", set()) - {"", "none"})
    has_root = bool(test.cells.get("root", set()) - {"-1"})
    slack = 0.015 / row.algbw_gb_s  # both rates are printed with two decimals
    ruled_out = ""
    if "out-of-place" in test.checked:  # alltoall never checks the values received in place
        ruled_out = "alltoall" if "in-place" in test.checked else "all_gather"
    return " or ".join(
        name
        for name, ratio in _ratios(ranks).items()
        if name != ruled_out
        and abs(row.busbw_gb_s / row.algbw_gb_s - ratio) <= slack
        and has_root == (name in ("broadcast", "reduce"))
        and (reduces == ("reduce" in name) or name == "sendrecv")  # which prints "sum" too
    )


def _traits(test: Test, wanted: str | None) -> dict[str, int | str | None]:
    if not test.rows:
        return {}
    return {
        "collective": _collective(test) or wanted or _possible_collectives(test),
        "ranks": len(test.hosts_by_rank) or None,
        **common.host_traits(test.hosts_by_rank.values()),
        **common.size_traits(row.size_bytes for row in test.rows),
        "factor": test.settings.get("factor"),
        "datatype": common.joined(test.cells.get("type", ())),
        "gpu_model": clip(test.gpu_model),
    }


def _notes(test: Test, count: int, requested: Mapping[str, Any]) -> Iterator[str]:
    if count > 1 and test.rows:
        yield f"The log holds {count} tests. The metrics are of {test.name or 'the first'}."
    if fitting := test.reduced_to_bytes or _lowered_size(test, requested):
        yield f"Sizes above {fitting} bytes did not fit in the GPUs' memory."
    if test.settings.get("validation") == 0:
        yield "The values received were not checked."
    if "cputime" in test.columns:
        yield "Times are those of the CPU's calls, not of the collective."
    # This is only a note, since a site may name its GPU types as it likes.
    logged = gpus.family(test.gpu_model)
    wanted = gpus.family(requested.get("gpu_model") or "")
    if logged and wanted and logged != wanted:
        yield f"The GPUs are {test.gpu_model}, though {requested['gpu_model']} was asked for."


def _details(test: Test) -> dict[str, Any]:
    hosts = list(dict.fromkeys(test.hosts_by_rank.values()))
    top = collectives.largest(test.rows) if test.rows else None
    return common.known(
        {
            "test": test.name or None,
            "ranks": len(test.hosts_by_rank) or None,
            "hosts": len(hosts) or None,
            "host_names": [clip(host) for host in hosts[: common.MAX_LISTED]] or None,
            "gpu_model": clip(test.gpu_model) or None,
            "rows": len(test.rows),
            "largest_size_bytes": top and top.size_bytes,
            "time_us_at_largest_out_of_place": top and top.time_us,
            "busbw_gb_s_at_largest_out_of_place": top and top.busbw_gb_s,
            "peak_busbw_gb_s_out_of_place": max((r.busbw_gb_s for r in test.rows), default=None),
            "peak_busbw_gb_s_in_place": max((r.busbw_gb_s for r in test.in_place), default=None),
            "avg_busbw_gb_s": test.avg_busbw_gb_s,
            "out_of_bounds": test.out_of_bounds,
        }
    )
