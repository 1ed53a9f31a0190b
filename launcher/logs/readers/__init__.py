"""One reader for each program's output."""

from launcher.logs.findings import Reader
from launcher.logs.readers import (
    fio,
    hpl,
    ior,
    nanotron,
    nccl_tests,
    osu,
    stream,
    torch_collectives,
)

READERS: dict[str, Reader] = {
    "nccl-tests": nccl_tests.read,
    "osu": osu.read,
    "hpl": hpl.read,
    "stream": stream.read,
    "fio": fio.read,
    "ior": ior.read,
    "torch-collectives": torch_collectives.read,
    "nanotron": nanotron.read,
}
