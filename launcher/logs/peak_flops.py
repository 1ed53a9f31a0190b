"""This module looks up a GPU's peak TFLOP/s, the denominator of model FLOPs utilisation (MFU)."""

import re
from dataclasses import dataclass

# These are dense rates for both 16-bit types, without the doubling claimed for sparsity.
_TFLOPS = {
    "A100": 312,
    "H100 SXM": 989,
    "H100 PCIe": 756,
    "H100 NVL": 835,
    "H200 SXM": 989,
    "B200": 2250,
    "GB200": 2450,
}
_SIXTEEN_BITS = ("bfloat16", "bf16", "float16", "fp16")
# A name with any other size in it is a slice or a variant that we know nothing of.
_MEMORY_GB = {"A100": (40, 80), "H100 SXM": (80,), "H100 PCIe": (80,)}
_FAMILY = re.compile(r"(?<![a-z0-9])((?:g[bh]|[abhlpv])[0-9]{2,3})(?=sxm|pcie|nvl|[^a-z0-9]|$)")
_SLICE = re.compile(r"mig|[0-9]g[._-][0-9]|(?<![a-z0-9])[1-7]g(?!b)")
_MEMORY = re.compile(r"(?<![a-z0-9])([0-9]{2,3})(?:gb?)?(?![a-z0-9])")


@dataclass(frozen=True, slots=True)
class Peak:
    gpu: str
    tflops: int


def family(gpu_model: str) -> str | None:
    """Returns H100 for both Slurm's `h100_80gb` and nvidia-smi's `NVIDIA H100 PCIe`."""
    match = _FAMILY.search(gpu_model.lower())
    return match[1].upper() if match else None


def dense(gpu_model: str, dtype: str) -> Peak | None:
    name, gpu = gpu_model.lower(), family(gpu_model)
    if gpu in ("H100", "H200"):
        gpu += " NVL" if "nvl" in name else " PCIe" if "pci" in name else " SXM"
    if gpu not in _TFLOPS or _SLICE.search(name):
        return None
    if dtype.removeprefix("torch.") not in _SIXTEEN_BITS:
        return None
    memory = _MEMORY.search(name)
    if memory and gpu in _MEMORY_GB and int(memory[1]) not in _MEMORY_GB[gpu]:
        return None
    return Peak(gpu, _TFLOPS[gpu])
