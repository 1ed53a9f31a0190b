from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class Status(StrEnum):
    OK = "ok"
    INCOMPLETE = "incomplete"  # sound as far as it goes, but it stops early
    INVALID = "invalid"  # it measured something other than what was asked
    WRONG_RESULT = "wrong_result"
    GPU_OOM = "gpu_oom"
    HOST_OOM = "host_oom"
    TIME_LIMIT = "time_limit"
    NODE_FAIL = "node_fail"
    PREEMPTED = "preempted"
    NCCL_TIMEOUT = "nccl_timeout"
    NCCL_ERROR = "nccl_error"
    RENDEZVOUS_ERROR = "rendezvous_error"
    IO_ERROR = "io_error"
    CONFIG_ERROR = "config_error"
    CRASHED = "crashed"
    CANCELLED = "cancelled"


@dataclass(frozen=True, slots=True, kw_only=True)
class Curve:
    """A curve is a measurement over steps, or over message sizes (`x_unit` "B", a log scale)."""

    name: str  # what tells it from the log's other curves of the same y_label; may be empty
    x_label: str
    x_unit: str
    y_label: str
    y_unit: str
    points: tuple[tuple[float, float], ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class LogResult:
    status: Status = Status.OK
    message: str = ""  # why it is not OK, in a sentence
    lines: tuple[str, ...] = ()  # the log's lines that show it
    failed_node: str = ""
    figures: Mapping[str, float] = field(default_factory=dict)  # finite; absent if not measured
    notes: tuple[str, ...] = ()  # caveats that leave the status as it is
    curves: tuple[Curve, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)  # all that was read, as plain JSON
    # These identify the test behind `figures`, whatever its speed. Keys are named as the
    # templates' parameters are, and what the log does not say is left out.
    traits: Mapping[str, int | str] = field(default_factory=dict)
