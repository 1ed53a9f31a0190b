"""Writes the log of an nccl-tests run, as its job would print it on a node with InfiniBand."""

from queues.scheduler import hostlist
from tests.launcher.logs.samples import NCCL_HEADER

SXM = "NVIDIA H100 80GB HBM3"
NDR = "InfiniBand 400 Gb/sec (4X NDR)"


def nccl_log(run, busbw=380.0, network="IB", gpu=SXM, links=8, driver="550.54.15", curve=None):
    values = run.values
    hosts = hostlist.expand(values["nodelist"] or f"n[1-{values['nodes']}]")
    ranks = [host for host in hosts for _ in range(values["gpus_per_node"])]
    sizes = [2**n for n in range(41) if values["min_size"] <= 2**n <= values["max_size"]]
    lines = [
        "nodeglass: kernel 6.8.0-45",
        f"nodeglass: driver {driver}",
        *(f"nodeglass: link mlx5_{n}/ports/1 {NDR}" for n in range(links)),
        "nodeglass: ethernet 25000 -1",
        f"nodeglass: job {run.job_id} starts on {hostlist.compress(hosts)}",
        f"nodeglass: gpu {gpu}",
        "# Collective test starting: all_reduce_perf",
        f"# nThread 1 nGpus 1 minBytes {sizes[0]} maxBytes {sizes[-1]} step: 2(factor) iters: 20",
        *(
            f"#  Rank {rank:2} Group  0 Pid  70{rank} on {host:>8} device  0 [0x1f] {gpu}"
            for rank, host in enumerate(ranks)
        ),
        "NCCL version 2.21.5+cuda12.5",
        f"{hosts[0]}:700:701 [0] NCCL INFO Using network {network}",
        NCCL_HEADER,
    ]
    for size in sizes:
        bus = curve(size) if curve else busbw * (size / (size + 2**22) if size < sizes[-1] else 1)
        alg = bus * len(ranks) / 2 / (len(ranks) - 1)
        half = f"{size / alg / 1000:.2f}  {alg:.2f}  {bus:.2f}  0"
        lines.append(f"  {size}  {size // 4}  float  sum  -1  {half}  {half}")
    return "\n".join([*lines, "# Out of bounds values : 0 OK", "# Avg bus bandwidth    : 45 "])
