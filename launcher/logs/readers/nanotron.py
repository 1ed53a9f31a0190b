import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from launcher.logs import gpus, temp_database, text
from launcher.logs.log import Log
from launcher.logs.log_result import Curve, LogResult, Status
from launcher.logs.readers import common
from launcher.logs.readers.common import Problem, differs

_ITERATION = re.compile(r"\biteration: ([0-9]{1,12}) ?/ ?([0-9]{1,12}) \|")
_RESERVED = re.compile(r"Peak reserved:? ([0-9.]{1,20}) ?MiB")
_RESERVED_BYTES = re.compile(r"cuda_max_memory_reserved: (\S{1,20})")
_REFUSAL = re.compile(
    r"(?:Assertion|Value)Error: (.{0,200}?(?:must be|should be|divisible|WORLD_SIZE).{0,200})"
    r"|dacite\.exceptions\.\w{1,40}: (.{1,200})"
)
_SUFFIXES = {"K": "e3", "M": "e6", "G": "e9", "B": "e9", "T": "e12", "P": "e15"}
_PER_GPU, _TOTAL, _TFLOPS = "tokens_per_sec_per_gpu", "tokens_per_sec", "model_tflops_per_gpu"
_TIMES = ("time_per_iteration_ms", "elapsed_time_per_iteration_ms")
_KEPT = {_PER_GPU, _TOTAL, _TFLOPS, *_TIMES, "lm_loss", "consumed_tokens", "global_batch_size"}
_COLUMNS = (_PER_GPU, _TOTAL, _TFLOPS, *_TIMES)
_MAX_SETTLED_RANKS = 48
_DEFAULT_WARMUP = 3
_DEFAULT_DTYPE = "bfloat16"  # nanotron's own

_Step = dict[str, float]


class _Attempt:
    """The steps of a log's last attempt are kept on disk, since there may be millions."""

    def __init__(self) -> None:
        columns = ", ".join(_COLUMNS)
        self._store = temp_database.database(self, f"steps (number INTEGER PRIMARY KEY, {columns})")
        self.restart(0, 0)

    def restart(self, planned: int, first: int) -> None:
        self.planned, self.first, self.reached = planned, first, first
        self.last: _Step = {}
        self.diverged: Problem | None = None
        self._store.execute("DELETE FROM steps")

    def add(self, number: int, step: _Step) -> None:
        """Several ranks may log the same step."""
        row = (number, *map(step.get, _COLUMNS))
        self._store.execute(f"REPLACE INTO steps VALUES (?{', ?' * len(_COLUMNS)})", row)
        if number >= self.reached:
            self.reached, self.last = number, step

    def count(self, column: str = "number") -> int:
        return int(self._store.execute(f"SELECT count({column}) FROM steps").fetchone()[0])

    def median(self, after: int, *columns: str) -> float | None:
        query = f"SELECT coalesce({', '.join(columns)}, NULL) AS value FROM steps WHERE number > ?"
        return temp_database.median(self._store, query, after)

    def rates(self) -> tuple[tuple[float, float], ...]:
        query = f"SELECT number, {_PER_GPU} FROM steps WHERE {_PER_GPU} NOT NULL ORDER BY number"
        return common.thinned(self._store.execute(query), self.count(_PER_GPU))


def read(log: Log, requested: Mapping[str, Any]) -> LogResult:
    attempt = _last_attempt(log)
    if not attempt.last:
        return _without_steps(log)
    reached = attempt.reached
    warmup = requested.get("warmup")
    if warmup is None:
        warmup = min(_DEFAULT_WARMUP, reached - 1)
    # These are medians, since a checkpoint or a new data stage stalls single steps.
    per_gpu, tflops = attempt.median(warmup, _PER_GPU), attempt.median(warmup, _TFLOPS)
    if not tflops and per_gpu and requested.get("flops_per_token"):
        tflops = per_gpu * requested["flops_per_token"] / 1e12
    mfu, note = _mfu(tflops, requested)
    figures = {
        "tokens_per_s_per_gpu": per_gpu,
        "tokens_per_s": attempt.median(warmup, _TOTAL),
        "step_ms": attempt.median(warmup, *_TIMES),
        "tflops_per_gpu": tflops,
        "peak_memory_mib": _peak_memory_mib(log),
        "loss": attempt.last.get("lm_loss"),
        "mfu_percent": mfu,
    }

    problems = [attempt.diverged, *_mismatches(attempt, requested)]
    if reached < attempt.planned:
        message = f"Training stops at step {reached} of {attempt.planned}."
        problems.append(Problem(Status.INCOMPLETE, message))
    elif per_gpu is None:
        message = f"None of the {reached} steps has a rate after the warm-up of {warmup}."
        problems.append(Problem(Status.INVALID, message))
    if mfu and mfu >= 100:
        message = f"An MFU of {mfu:.0f}% is impossible: the GPU or its count of FLOPs is wrong."
        problems.append(Problem(Status.INVALID, message))

    points = attempt.rates()
    curve = Curve(
        name="",
        x_label="Step",
        x_unit="",
        y_label="Tokens per GPU",
        y_unit="tokens/s",
        points=points,
    )
    details = {
        "iterations": attempt.count(),
        "last_iteration": f"{reached} / {attempt.planned}",
        "tokens_per_sec_per_gpu": [rate for _, rate in points],
        "last": attempt.last,
        "peak_reserved_mib": figures["peak_memory_mib"],
    }
    return common.build_result(
        problems,
        figures=figures,
        notes=[note] if note else [],
        curves=[curve],
        details=details,
        traits=_traits(attempt),
    )


def _last_attempt(log: Log) -> _Attempt:
    attempt = _Attempt()
    for _, line in text.lines_with(log, "iteration: "):
        match = _ITERATION.search(line)
        if not match:
            continue
        number, planned = int(match[1]), int(match[2])
        cells = (cell.partition(":") for cell in line[match.end() :].split("|"))
        written = {key.strip(): value.strip() for key, _, value in cells}
        step = common.known({key: _number(value) for key, value in written.items() if key in _KEPT})
        if not step:
            continue
        if planned != attempt.planned or number <= attempt.first:
            attempt.restart(planned, number)
        attempt.add(number, step)
        if not attempt.diverged and re.match(r"-?(nan|inf)", written.get("lm_loss", "")):
            message = f"The loss is not finite at step {number}."
            attempt.diverged = Problem(Status.WRONG_RESULT, message, (line,))
    return attempt


def _number(written: str) -> float | None:
    if suffix := _SUFFIXES.get(written[-1:]):
        written = written[:-1] + suffix
    return text.number(written)


def _without_steps(log: Log) -> LogResult:
    for _, line in text.lines_with(log, "Error: "):
        if refusal := _REFUSAL.match(line):
            message = f"nanotron refused the configuration: {refusal[1] or refusal[2]}"
            return common.build_result([Problem(Status.CONFIG_ERROR, message, (line,))])
    if "|DP=" in log or "|PP=" in log:
        return LogResult(status=Status.INCOMPLETE, message="Training stops before its first step.")
    return common.no_output_of("nanotron")


def _peak_memory_mib(log: Log) -> float | None:
    reserved = (text.number(value) or 0 for block in log for value in _RESERVED.findall(block))
    in_bytes = (_number(value) or 0 for block in log for value in _RESERVED_BYTES.findall(block))
    return max(reserved, default=0) or max(in_bytes, default=0) / 2**20 or None


def _mfu(tflops: float | None, requested: Mapping[str, Any]) -> tuple[float | None, str]:
    gpu, dtype = requested.get("gpu_model"), requested.get("dtype") or _DEFAULT_DTYPE
    if not tflops:
        return None, ""
    if not gpu:
        return None, "There is no MFU, since the GPU's model is unknown."
    return gpus.mfu(tflops, gpu, dtype)


def _mismatches(attempt: _Attempt, requested: Mapping[str, Any]) -> Iterator[Problem | None]:
    yield differs("The number of steps", attempt.planned, requested.get("steps"))
    total, per_gpu = attempt.last.get(_TOTAL, 0), attempt.last.get(_PER_GPU, 0)
    step_ms = max(attempt.last.get(key, 0) for key in _TIMES)
    if total > 0 and per_gpu > 0:
        size = requested.get("world_size") or requested.get("total_gpus")
        size = size or requested.get("nodes", 0) * requested.get("gpus_per_node", 0)
        yield _outside("The world size", total / per_gpu, size, total, per_gpu)
    if total > 0 and step_ms > 0:
        batch = requested.get("batch_tokens")
        batch = batch or requested.get("global_batch", 0) * requested.get("sequence_length", 0)
        yield _outside("The batch in tokens", total * step_ms / 1000, batch, total, step_ms)


def _traits(attempt: _Attempt) -> dict[str, int | str | None]:
    """Rates have three digits, which settle the world size only up to about 50 ranks.

    Beyond that, whether they settle it would depend on the speed, so it is left out.
    """
    total, per_gpu = attempt.last.get(_TOTAL, 0), attempt.last.get(_PER_GPU, 0)
    ranks = round(total / per_gpu) if total > 0 and per_gpu > 0 else 0
    return {
        "ranks": ranks if 0 < ranks <= _MAX_SETTLED_RANKS else None,
        "global_batch_size": text.whole(attempt.last.get("global_batch_size")),
    }


def _outside(what: str, implied: float, requested: int, *printed: float) -> Problem | None:
    """Reports a mismatch that rounding the `printed` numbers to three digits cannot explain."""
    slack = sum(0.005 * 10 ** math.floor(math.log10(value)) / value for value in printed)
    if not requested or abs(implied - requested) <= 1.02 * slack * implied:
        return None
    return differs(what, f"about {implied:.0f}", requested)
