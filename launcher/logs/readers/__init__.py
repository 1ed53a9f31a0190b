"""Each benchmark program has a reader that parses its output."""

from collections.abc import Callable, Mapping
from typing import Any

from launcher.logs.diagnosis import Reader
from launcher.logs.log import Log
from launcher.logs.log_result import LogResult, Status
from launcher.logs.prefixes import Output
from launcher.logs.readers import (
    fio,
    hpl,
    ior,
    nanotron,
    nccl_tests,
    osu,
    stream,
    torch_collectives,
    transformer,
)
from launcher.logs.readers.common import TooManyResults


def _by_task(read: Callable[[Log, Mapping[str, Any]], LogResult]) -> Reader:
    """Tasks print at the same time, and a reader needs the lines of each one together."""

    def reader(output: Output, requested: Mapping[str, Any]) -> LogResult:
        try:
            return read(output.by_task, requested)
        except TooManyResults as error:
            return LogResult(status=Status.INVALID, message=str(error))

    return reader


READERS: dict[str, Reader] = {
    "nccl-tests": _by_task(nccl_tests.read),
    "osu": _by_task(osu.read),
    "hpl": _by_task(hpl.read),
    "stream": _by_task(stream.read),
    "fio": _by_task(fio.read),
    "ior": _by_task(ior.read),
    "torch-collectives": _by_task(torch_collectives.read),
    "transformer": _by_task(transformer.read),
    "nanotron": _by_task(nanotron.read),
}
