"""This script times training steps. torchrun starts it, and rank 0 prints a JSON line per event."""

import json
import math
import os
import re
import resource
import socket
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Dict, NoReturn, Tuple

import torch
import torch.distributed as dist

OLDEST_TORCH = (2, 8)


def write(event: str, **facts: Any) -> None:
    sys.stdout.write("nodeglass-transformer " + json.dumps({"event": event, **facts}) + "\n")
    sys.stdout.flush()


def report(event: str, **facts: Any) -> None:
    if dist.get_rank() == 0:
        write(event, **facts)


def refuse(message: str) -> NoReturn:
    """Any rank may print this, since the fault may be that of its node alone."""
    write("refused", message=message)
    sys.exit(1)


def check_torch() -> None:
    if tuple(map(int, re.findall("[0-9]+", torch.__version__)[:2])) < OLDEST_TORCH:
        refuse(
            f"It needs PyTorch {OLDEST_TORCH[0]}.{OLDEST_TORCH[1]} or later, and found "
            f"{torch.__version__}. Choose a newer one under Software, or a container."
        )


def choose_device(settings: SimpleNamespace) -> Tuple[torch.device, str]:
    """Returns this rank's device, and the name of the data type that it computes in."""
    if settings.backend == "gloo":
        return torch.device("cpu"), settings.dtype or "float32"
    if not dist.is_nccl_available():
        refuse(f"PyTorch {torch.__version__} was built without NCCL. Choose a build for GPUs.")
    found = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if found < int(os.environ["LOCAL_WORLD_SIZE"]):
        refuse(
            f"PyTorch {torch.__version__} can use {found} GPUs on {host()}, and "
            f"{os.environ['LOCAL_WORLD_SIZE']} are needed. Check that it suits the node's driver."
        )
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    if settings.dtype == "bfloat16" and not has_bfloat16:
        refuse(f"The {torch.cuda.get_device_name()} has no bfloat16. Choose float16.")
    return device, settings.dtype or ("bfloat16" if has_bfloat16 else "float16")


def host() -> str:
    return os.environ.get("SLURMD_NODENAME") or socket.gethostname()


def describe_job(device: torch.device, dtype: str) -> Dict[str, Any]:
    on_gpus = device.type == "cuda"
    every: Any = [None] * dist.get_world_size()
    dist.all_gather_object(every, (host(), torch.cuda.get_device_name() if on_gpus else "", dtype))
    hosts, gpus, dtypes = (sorted(set(column) - {""}) for column in zip(*every))  # noqa: B905
    if len(dtypes) > 1:
        refuse("Only some of these GPUs have bfloat16. Choose one GPU model, or float16.")
    return {
        "dtype": dtype,
        "torch": str(torch.__version__),
        "nccl": ".".join(map(str, torch.cuda.nccl.version()[:3])) if on_gpus else None,
        "ranks": len(every),
        "gpus": gpus,
        "hosts": hosts,
    }


def peak_memory(device: torch.device) -> Dict[str, float]:
    """Returns the most that any rank has held: on its GPU, or else in its whole process."""
    if device.type == "cuda":
        held = {
            "peak_memory_mib": torch.cuda.max_memory_reserved() >> 20,
            "peak_allocated_mib": torch.cuda.max_memory_allocated() >> 20,
        }
    else:
        held = {"peak_memory_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10}
    most = torch.tensor(list(held.values()), device=device)
    dist.all_reduce(most, dist.ReduceOp.MAX)
    return {name: most[n].item() for n, name in enumerate(held)}


def main() -> None:
    check_torch()
    from trainer import Trainer  # An older PyTorch lacks what this imports.

    settings = SimpleNamespace(**json.loads(Path(sys.argv[1]).read_text()))
    device, dtype = choose_device(settings)
    dist.init_process_group(settings.backend)
    report("start", **{**vars(settings), **describe_job(device, dtype)})
    trainer = Trainer(settings, device, getattr(torch, dtype))
    if device.type == "cuda":
        # Building leaves blocks of other sizes in the cache, which would count as reserved.
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    for number in range(1, settings.warmup + settings.steps + 1):
        began = time.perf_counter()
        loss, norm = trainer.step(number)
        seconds = time.perf_counter() - began
        report("step", number=number, seconds=seconds, loss=loss, gradient_norm=norm)
        if not math.isfinite(loss + norm):
            break
    report("end", **peak_memory(device))
    dist.destroy_process_group()
    if not math.isfinite(loss + norm):
        sys.exit("The loss or its gradient is not finite.")


if __name__ == "__main__":
    main()
