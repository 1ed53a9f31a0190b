"""This module holds what makers publish about common GPUs: peak rates, memory and NVLink."""

import re
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Gpu:
    name: str
    tflops: int  # dense, for 16-bit types, without the doubling claimed for sparsity
    memory_gb: tuple[int, ...]  # the sizes that it is sold with
    nvlink_gb_s: int | None  # in one direction, which is half of what the data sheet adds up
    source: str


GPUS = {
    gpu.name: gpu
    for gpu in (
        Gpu("V100 SXM", 125, (16, 32), 150, "NVIDIA Tesla V100 data sheet"),
        Gpu("T4", 65, (16,), None, "NVIDIA T4 data sheet"),
        Gpu("A10", 125, (24,), None, "NVIDIA A10 data sheet"),
        Gpu("A30", 165, (24,), None, "NVIDIA A30 data sheet"),
        Gpu("A40", 150, (48,), None, "NVIDIA A40 data sheet"),
        Gpu("A100", 312, (40, 80), 300, "NVIDIA A100 data sheet"),
        Gpu("L4", 121, (24,), None, "NVIDIA L4 data sheet"),
        Gpu("L40S", 362, (48,), None, "NVIDIA L40S data sheet"),
        Gpu("H100 SXM", 989, (80,), 450, "NVIDIA H100 data sheet"),
        Gpu("H100 PCIe", 756, (80,), None, "NVIDIA H100 data sheet"),
        Gpu("H100 NVL", 835, (94,), None, "NVIDIA H100 data sheet"),
        Gpu("H200 SXM", 989, (141,), 450, "NVIDIA H200 data sheet"),
        Gpu("H200 NVL", 835, (141,), None, "NVIDIA H200 data sheet"),
        Gpu("B200", 2250, (180, 192), 900, "NVIDIA Blackwell data sheet"),
        Gpu("GB200", 2450, (186, 192), 900, "NVIDIA Blackwell data sheet"),
        Gpu("MI300X", 1307, (192,), None, "AMD Instinct MI300X data sheet"),
    )
}
# A family's sizes, for a name that does not say which of its models it is.
_FAMILY_MEMORY_GB = {"V100": (16, 32), "H100": (80, 94)}
_FAMILY = re.compile(
    r"(?<![a-z0-9])((?:g[bh]|[abhlpv])[0-9]{2,3}|l40s|[lt]4|mi300x)(?=sxm|pcie|nvl|[^a-z0-9]|$)"
)
_SLICE = re.compile(r"mig|[0-9]g[._-][0-9]|(?<![a-z0-9])[1-7]g(?!b)|-[0-9]{1,2}[abcq]$")
_MEMORY = re.compile(r"(?<![a-z0-9])([0-9]{2,3})(?:gb?)?(?![a-z0-9])")


def family(gpu_model: str) -> str | None:
    """Returns H100 for both Slurm's `h100_80gb` and nvidia-smi's `NVIDIA H100 PCIe`."""
    match = _FAMILY.search(gpu_model.lower())
    return match[1].upper() if match else None


def find(gpu_model: str) -> Gpu | None:
    """Looks up Slurm's or the driver's name of a GPU. A bare H100 or H200 counts as SXM."""
    name, key = gpu_model.lower(), family(gpu_model) or ""
    if key in ("H100", "H200") or (key == "V100" and "sxm" in name):
        key += " NVL" if "nvl" in name else " PCIe" if "pci" in name else " SXM"
    gpu, size = GPUS.get(key), _MEMORY.search(name)
    # A name with any other size in it is a slice or a variant that we know nothing of.
    if gpu is None or _SLICE.search(name) or (size and int(size[1]) not in gpu.memory_gb):
        return None
    return gpu


def is_slice(gpu_model: str) -> bool:
    return bool(_SLICE.search(gpu_model.lower()))


def lacks_bfloat16(gpu_model: str) -> bool:
    return family(gpu_model) in ("P100", "V100", "T4")


def dense_peak(gpu_model: str, dtype: str) -> Gpu | None:
    """Returns the GPU if its `tflops` hold for this data type."""
    gpu, dtype = find(gpu_model), dtype.removeprefix("torch.")
    is_bfloat16 = dtype in ("bfloat16", "bf16")
    return (
        gpu
        if gpu and (dtype in ("float16", "fp16") or (is_bfloat16 and not lacks_bfloat16(gpu_model)))
        else None
    )


def mfu(tflops: float, gpu_model: str, dtype: str) -> tuple[float | None, str]:
    """Returns the percentage of the GPU's peak, and a note on that peak or on why none is known."""
    if not (peak := dense_peak(gpu_model, dtype)):
        return None, f"There is no MFU, since the peak of {gpu_model} in {dtype} is unknown."
    note = f"MFU is relative to {peak.tflops} TFLOP/s, the dense {dtype} peak of the {peak.name}."
    return 100 * tflops / peak.tflops, note


def memory_mib(gpu_model: str) -> tuple[int | None, int | None]:
    """Returns the least and the most memory that a GPU of this name may have.

    Makers round the size up and ECC takes a part, so the least counts a GB as 10^9 bytes.
    """
    name, gpu = gpu_model.lower(), find(gpu_model)
    sizes = _FAMILY_MEMORY_GB.get(family(name) or "") or (gpu.memory_gb if gpu else ())
    if stated := re.findall(r"(?<![a-z0-9])([0-9]{1,3})gb(?![a-z0-9])", name):
        sizes = (int(stated[-1]),)  # a slice's size follows that of its card
    elif _SLICE.search(name):
        sizes = ()
    elif size := _MEMORY.search(name):
        sizes = (int(size[1]),) if int(size[1]) in sizes else ()
    elif gpu and re.search("sxm|pci|nvl", name):
        sizes = gpu.memory_gb
    return (min(sizes) * 10**9 >> 20, max(sizes) << 10) if sizes else (None, None)
