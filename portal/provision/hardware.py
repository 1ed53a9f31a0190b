"""This module reads a host's processors, memory and GPUs from the output of its tools."""

import re
from dataclasses import dataclass
from xml.etree import ElementTree

_BRANDS = ("nvidia", "geforce", "tesla", "quadro", "generation")
_DATA_CENTRE = re.compile(r"[a-z]{1,2}\d+[a-z]?")  # h100, l40s, gh200; the rest is its packaging


@dataclass(frozen=True, slots=True)
class CpuTopology:
    sockets: int
    cores: int  # of each socket
    threads: int  # of each core

    @property
    def cpus(self) -> int:
        return self.sockets * self.cores * self.threads


@dataclass(frozen=True, slots=True)
class Gpu:
    index: int  # by nvidia-smi, which follows the PCI bus
    minor: int  # of /dev/nvidiaN, which need not be its index
    model: str


def shape(lscpu: str, slurmd: str) -> CpuTopology | None:
    """Prefers the topology that slurmd reports, since it counts cores of two kinds its own way."""
    output = {key: int(value) for key, value in re.findall(r"(\w+)=(\d+)\b", slurmd)}
    keys = ("Boards", "SocketsPerBoard", "CoresPerSocket", "ThreadsPerCore")
    if all(output.get(key) for key in keys):
        boards, sockets, cores, threads = (output[key] for key in keys)
        return CpuTopology(boards * sockets, cores, threads)
    cpus = re.findall(r"^(\d+),(\d*)$", lscpu, re.MULTILINE)
    if not cpus:
        return None
    sockets, cores = len({socket for _, socket in cpus}), len(set(cpus))
    return CpuTopology(sockets, cores // sockets, len(cpus) // cores)


def usable_mib(total_kib: int) -> int:
    """Leaves the system a share, since Slurm drains a node that boots with less than stated."""
    total = total_kib // 1024
    usable = total - min(total // 20, 8192)
    return usable - usable % (256 if usable > 2048 else 16)


def gpus(nvidia_smi_xml: str) -> tuple[tuple[Gpu, ...], int]:
    """Returns the GPUs that can be allocated whole, and how many others there are.

    They come as Slurm will number them, which is model by model.
    """
    try:
        found = ElementTree.fromstring(nvidia_smi_xml).findall("gpu")
    except ElementTree.ParseError:
        return (), 0
    whole = [
        Gpu(index, int(minor), model(gpu.findtext("product_name", "")))
        for index, gpu in enumerate(found)
        if (minor := gpu.findtext("minor_number", "").strip()).isdecimal()
        and gpu.findtext("mig_mode/current_mig") != "Enabled"
    ]
    models = [gpu.model for gpu in whole]
    return tuple(sorted(whole, key=lambda gpu: models.index(gpu.model))), len(found) - len(whole)


def model(product: str) -> str:
    words = [word for word in re.findall("[a-z0-9]+", product.lower()) if word not in _BRANDS]
    if words and _DATA_CENTRE.fullmatch(words[0]):
        return str(words[0])
    return "_".join(words)[:40] or "nvidia"
