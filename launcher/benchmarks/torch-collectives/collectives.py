"""Times one collective over a range of sizes, with the formulas of nccl-tests. Run by torchrun."""

import json
import os
import socket
import sys
import time
from typing import Any, Callable, List, Tuple

import torch
import torch.distributed as dist

collective, backend = sys.argv[1:3]
smallest, largest, factor, iterations, warmup = map(int, sys.argv[3:])
device = torch.device("cpu")
if backend == "nccl":
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
dist.init_process_group(backend)
rank, ranks = dist.get_rank(), dist.get_world_size()

# Newer releases renamed these two.
all_gather = getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor
reduce_scatter = getattr(dist, "reduce_scatter_single", None) or dist.reduce_scatter_tensor
share = (ranks - 1) / ranks
BUS_FACTOR = {"all_reduce": 2 * share, "broadcast": 1}.get(collective, share)


def report(event: str, **facts: Any) -> None:
    if rank == 0:
        sys.stdout.write("nodeglass-collective " + json.dumps({"event": event, **facts}) + "\n")
        sys.stdout.flush()


def prepare(count: int) -> Tuple[Callable[[], object], Any, float]:
    """The call, where its result lands, and the mean of that after the first call."""
    whole = torch.full((count,), rank + 1.0, device=device)
    part = torch.full((count // ranks,), rank + 1.0, device=device)
    total = ranks * (ranks + 1) / 2
    if collective == "all_reduce":
        return lambda: dist.all_reduce(whole), whole, total
    if collective == "broadcast":
        return lambda: dist.broadcast(whole, 0), whole, 1
    if collective == "all_gather":
        return lambda: all_gather(whole, part), whole, total / ranks
    if collective == "reduce_scatter":
        return lambda: reduce_scatter(part, whole), part, total
    received = torch.zeros_like(whole)
    return lambda: dist.all_to_all_single(received, whole), received, total / ranks


def settle() -> None:
    if backend == "nccl":
        torch.cuda.synchronize()


def measure(size: int) -> None:
    call, result, expected = prepare(size // 4)
    call()
    is_wrong = not abs(result.mean().item() - expected) <= 1e-3 * expected
    result.zero_()  # or repeated sums overflow
    for _ in range(warmup):
        call()
    dist.barrier()
    settle()
    began = time.perf_counter()
    for _ in range(iterations):
        call()
    settle()
    worst = torch.tensor([(time.perf_counter() - began) / iterations, is_wrong], device=device)
    dist.all_reduce(worst, dist.ReduceOp.MAX)
    seconds, any_wrong = worst.tolist()
    algbw = size / seconds / 1e9
    speeds = {"time_us": seconds * 1e6, "algbw_gb_s": algbw, "busbw_gb_s": algbw * BUS_FACTOR}
    report("size", bytes=size, correct=not any_wrong, **speeds)


def sizes() -> List[int]:
    """Each gives every rank a whole number of floats."""
    found, size = [], smallest
    while size < largest:
        found.append(size)
        size *= factor
    return sorted({size - size % (4 * ranks) for size in (*found, largest)} - {0})


hosts = [""] * ranks
dist.all_gather_object(hosts, os.environ.get("SLURMD_NODENAME") or socket.gethostname())
about = {"collective": collective, "backend": backend, "torch": torch.__version__}
if backend == "nccl":
    version = torch.cuda.nccl.version()  # It is one number before PyTorch 1.10.
    about["nccl"] = ".".join(map(str, version[:3])) if isinstance(version, tuple) else None
report("start", ranks=ranks, hosts=sorted(set(hosts)), **about)
for one in sizes():
    measure(one)
report("end")
dist.destroy_process_group()
