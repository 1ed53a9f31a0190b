"""This module reads the summary that Jobstats writes into a job's AdminComment."""

import base64
import re
import zlib
from collections.abc import Iterator

import msgspec

from queues.scheduler.usage import Metric, Reading, Statistic, UsageSource

_SUMMARY = re.compile(r"JS1:([A-Za-z0-9+/]{16,}=*)")
_MAX_BYTES = 16 << 20
_MIB = 1 << 20


class _Node(msgspec.Struct):
    total_time: float | None = None  # in CPU-seconds
    used_memory: float | None = None
    gpu_utilization: dict[str, float | None] = {}  # by minor number, as is the next
    gpu_used_memory: dict[str, float | None] = {}


class _Summary(msgspec.Struct):
    nodes: dict[str, _Node]
    total_time: float  # here, how long the job ran


def readings(comment: str) -> tuple[Reading, ...]:
    """Returns the readings in a Jobstats comment.

    There are none in any other comment, in JS1:Short and JS1:None, or in a damaged summary.
    """
    if not (found := _SUMMARY.search(comment)):
        return ()
    try:
        text = zlib.decompressobj(wbits=31).decompress(base64.b64decode(found[1]), _MAX_BYTES)
        summary = msgspec.json.decode(text, type=_Summary)
    except (ValueError, zlib.error, msgspec.DecodeError):
        return ()
    return tuple(one for one in _each(summary) if 0 <= one.value <= one.metric.most)


def _each(summary: _Summary) -> Iterator[Reading]:
    source, mean, peak = UsageSource.JOBSTATS, Statistic.MEAN, Statistic.PEAK
    for name, node in summary.nodes.items():
        if node.total_time is not None and summary.total_time > 0:
            yield Reading(source, Metric.CPUS, mean, node.total_time / summary.total_time, name)
        if node.used_memory is not None:
            yield Reading(source, Metric.MEMORY, peak, node.used_memory / _MIB, name)
        for gpu, percent in node.gpu_utilization.items():
            if percent is not None:
                yield Reading(source, Metric.GPU, mean, percent, name, gpu)
        for gpu, size in node.gpu_used_memory.items():
            if size is not None:
                yield Reading(source, Metric.GPU_MEMORY, peak, size / _MIB, name, gpu)
