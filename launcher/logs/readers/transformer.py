"""This module reads the transformer training script, whose rank 0 prints a JSON line per event."""

import math
import statistics
from collections.abc import Mapping
from typing import Any

from launcher.logs import gpus, text
from launcher.logs.log import Log
from launcher.logs.log_result import Curve, LogResult, Status
from launcher.logs.readers import common, torch_collectives
from launcher.logs.readers.common import Problem, differs
from queues.failures.lines import clip

_TAG = "nodeglass-transformer "
_TEXTS = ("model", "dtype", "backend", "torch", "nccl")
_SPLIT = ("dp", "tp", "pp", "global_batch", "micro_batch", "sequence_length")
_COUNTS = (*_SPLIT, "ranks", "warmup", "steps", "flops_per_token")
_CHECKED = {
    "model": "The model",
    "dtype": "The data type",
    "backend": "The backend",
    "dp": "dp",
    "tp": "tp",
    "pp": "pp",
    "global_batch": "The global batch",
    "micro_batch": "The micro-batch",
    "sequence_length": "The sequence length",
    "recompute": "Recomputing layers",
    "steps": "The number of steps",
    "nodes": "The number of nodes",
}

_Event = dict[str, Any]


def read(log: Log, requested: Mapping[str, Any]) -> LogResult:
    events = torch_collectives.last_attempt(log, _TAG)
    if not events:
        return common.no_output_of("the transformer benchmark")
    if refusals := _of_kind(events, "refused"):
        message = str(refusals[0].get("message"))
        problem = Problem(Status.CONFIG_ERROR, message, (message,))
        return common.build_result([problem], details={"steps_done": 0})
    start = next(iter(_of_kind(events, "start")), {})
    end = next(iter(_of_kind(events, "end")), None)
    job, steps = _job(start), _of_kind(events, "step")
    seconds = _step_seconds(steps)
    is_described = all(name in job for name in _COUNTS) and job["ranks"] > 0
    timed = [took for n, took in seconds.items() if is_described and n > job["warmup"]]
    tokens = job.get("global_batch", 0) * job.get("sequence_length", 0)
    figures = _speeds(timed, tokens, job) if timed else {}
    mfu, note = _mfu(figures.get("tflops_per_gpu"), _names(start.get("gpus")), job.get("dtype", ""))

    problems = [_divergence(steps)]
    problems += (differs(what, job.get(k), requested.get(k)) for k, what in _CHECKED.items())
    planned = job.get("warmup", 0) + job.get("steps", 0)
    if end is None:
        message = f"Training stops at step {max(seconds, default=0)} of {planned or 'several'}."
        problems.append(Problem(Status.INCOMPLETE, message))
    elif not timed or len(timed) != job["steps"] or not len(steps) == len(seconds) == planned:
        problems.append(Problem(Status.INVALID, "Training ended, but some of its lines are lost."))
    if mfu and mfu >= 100:
        message = f"An MFU of {mfu:.0f}% is impossible: the GPU or its count of FLOPs is wrong."
        problems.append(Problem(Status.INVALID, message))

    rates = [(n, tokens / took / job["ranks"]) for n, took in seconds.items() if is_described]
    curve = Curve(
        name="",
        x_label="Step",
        x_unit="",
        y_label="Tokens per rank" if job.get("backend") == "gloo" else "Tokens per GPU",
        y_unit="tokens/s",
        points=common.thinned(rates, len(rates)),
    )
    return common.build_result(
        problems,
        figures={
            **figures,
            "mfu_percent": mfu,
            "peak_memory_mib": text.number((end or {}).get("peak_memory_mib")),
            "loss": text.number(steps[-1].get("loss")) if steps else None,
        },
        notes=filter(None, [note]),
        curves=[curve],
        details={
            **job,
            "steps_done": len(seconds),
            "fastest_step_ms": 1000 * min(timed) if timed else None,
            "slowest_step_ms": 1000 * max(timed) if timed else None,
            "peak_allocated_mib": text.number((end or {}).get("peak_allocated_mib")),
        },
        traits={
            **{name: job.get(name) for name in ("model", "dtype", "recompute", "ranks", *_SPLIT)},
            "gpu_model": common.joined(_names(start.get("gpus"))),
            **common.host_traits(_names(start.get("hosts"))),
        },
    )


def _of_kind(events: list[_Event], kind: str) -> list[_Event]:
    return [event for event in events if event.get("event") == kind]


def _names(listed: object) -> list[str]:
    return [clip(str(one), 100) for one in listed] if isinstance(listed, list) else []


def _job(start: _Event) -> dict[str, Any]:
    """Returns what the first line says of the job, leaving out anything of the wrong type."""
    recompute = start.get("recompute")
    return common.known(
        {
            **{k: clip(start[k], 60) for k in _TEXTS if isinstance(start.get(k), str)},
            **{name: text.whole(start.get(name)) for name in _COUNTS},
            "recompute": recompute if isinstance(recompute, bool) else None,
            "nodes": len(_names(start.get("hosts"))) or None,
        }
    )


def _step_seconds(steps: list[_Event]) -> dict[int, float]:
    read = ((text.whole(one.get("number")), text.number(one.get("seconds"))) for one in steps)
    return {number: took for number, took in read if number and took and took > 0}


def _speeds(timed: list[float], tokens: int, job: Mapping[str, Any]) -> dict[str, float | None]:
    median = statistics.median(timed)
    per_rank = tokens / median / job["ranks"]
    spread = statistics.stdev(timed) / statistics.mean(timed) if len(timed) > 1 else None
    return {
        "tokens_per_s_per_gpu": per_rank,
        "tokens_per_s": tokens / median,
        "step_ms": 1000 * median,
        "step_spread_percent": spread and 100 * spread,
        "tflops_per_gpu": per_rank * job["flops_per_token"] / 1e12,
    }


def _mfu(tflops: float | None, models: list[str], dtype: str) -> tuple[float | None, str]:
    if not tflops:
        return None, ""
    if not models:
        return None, "It ran on CPUs, so metrics per GPU are per rank, and there is no MFU."
    if len({gpus.dense_peak(model, dtype) for model in models}) > 1:
        return None, "There is no MFU, since it ran on GPUs of several models."
    return gpus.mfu(tflops, models[0], dtype)


def _divergence(steps: list[_Event]) -> Problem | None:
    for step in steps:
        for key, what in (("loss", "The loss"), ("gradient_norm", "The gradient")):
            value = step.get(key)
            if not (isinstance(value, float) and math.isfinite(value)):
                message = f"{what} is not finite at step {text.whole(step.get('number'))}."
                return Problem(Status.WRONG_RESULT, message)
    return None
