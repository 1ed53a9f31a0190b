"""Made-up logs of nccl-tests, whose speed can be chosen."""

MIB = 2**20
HEADER = "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong"


def nccl(collective="all_reduce", hosts="aabb", top=4, speed=100, datatype="float", gpu="H100"):
    """`hosts` has a letter or a name for each rank, and sizes double from 1 MiB to `top` MiB."""
    lines = [
        f"# Collective test starting: {collective}_perf",
        f"# nThread 1 nGpus 1 minBytes {MIB} maxBytes {top * MIB} step: 2(factor) validation: 1",
        *(
            f"#  Rank {rank:2} Group  0 Pid  70{rank} on {host:>8} device  0 [0x1f] NVIDIA {gpu}"
            for rank, host in enumerate(hosts)
        ),
        HEADER,
    ]
    for size in (MIB << power for power in range(top.bit_length())):
        half = f"50.0  {speed:.2f}  {speed:.2f}  0"
        lines.append(f"  {size}  {size // 4}  {datatype}  sum  -1  {half}  {half}")
    return "\n".join([*lines, "# Out of bounds values : 0 OK", f"# Avg bus bandwidth : {speed}\n"])


def three(share=1.0):
    return {
        "gather.log": nccl("all_gather", "abcd", top=16, speed=40 * share),
        "reduce.log": nccl("all_reduce", "aabb", top=4, speed=400 * share),
        "toall.log": nccl("alltoall", "ab", top=64, speed=8 * share),
    }


def talkative(log):
    """With so many lines of NCCL_DEBUG that its ranks and first sizes are in the unkept middle."""
    talk = "a:70:70 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM\n" * 13_000
    head, ranks, rest = log.partition("#  Rank  1")
    middle, size, tail = rest.partition(f"  {2 * MIB}  ")
    return head + talk + ranks + middle + talk + size + tail
