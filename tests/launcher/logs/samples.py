"""Made-up logs in each program's format."""

import json

MIB = 2**20
NCCL_HEADER = "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong"


def nccl(name="all_reduce_perf", hosts="aabb", sizes=(MIB, 2 * MIB, 4 * MIB), top=4 * MIB):
    lines = [f"# Collective test starting: {name}"] if name else []
    lines.append(
        f"# nThread 1 nGpus 1 minBytes {MIB} maxBytes {top} step: 2(factor) iters: 20 validation: 1"
    )
    lines += [
        f"#  Rank {rank:2} Group  0 Pid  70{rank} on {host:>8} device  0 [0x1f] NVIDIA H100 PCIe"
        for rank, host in enumerate(hosts)
    ]
    lines.append(NCCL_HEADER)
    for n, size in enumerate(sizes):
        algbw = (20, 40, 30)[n]
        half = f"{50 + n}.5  {algbw}.00  {algbw * 1.5:.2f}  0"
        lines.append(f"  {size}  {size // 4}  float  sum  -1  {half}  {half}")
    return "\n".join([*lines, "# Out of bounds values : 0 OK", "# Avg bus bandwidth    : 45 \n"])


def osu(
    title="Latency", header="Size          Latency (us)", rows=("0  1.10", "1  1.25", "2  1.5")
):
    return "\n".join([f"# OSU MPI {title} Test v7.4", f"# {header}", *rows, ""])


def hpl_result(n=1000, gflops="4.000e+01", check="PASSED", code="WR11C2R4"):
    return (
        "T/V                N    NB     P     Q               Time                 Gflops\n"
        f"{code}        {n}   128     1     2               0.75              {gflops}\n"
        f"||Ax-b||_oo/(eps*(||A||_oo*||x||_oo+||b||_oo)*N)=   0.004 ...... {check}\n"
    )


def hpcc(memory=-1, success=1):
    return (
        "This is the DARPA/DOE HPC Challenge Benchmark version 1.5.0\n"
        "WALL   500   500 128 128   1   2     0.01 PASSED    0.300  0.00\n"
        f"{hpl_result()}End of Tests.\nSuccess={success}\nCommWorldProcs=2\nHPL_N=1000\n"
        f"StarSTREAM_Triad=7.5\nMemProc={memory}\nMemSpec=-1\n"
    )


def stream(triad=9000.0, threads=4, end="Solution Validates: avg error less than 1e-13"):
    return (
        "This system uses 8 bytes per array element.\n"
        "Array size = 1000000 (elements), Offset = 0 (elements)\n"
        f"Number of Threads requested = 4\nNumber of Threads counted = {threads}\n"
        "Function    Best Rate MB/s  Avg time     Min time     Max time\n"
        "Copy:  7000.0  0.1  0.1  0.1\nScale:  7100.0  0.1  0.1  0.1\nAdd:  8000.0  0.1  0.1  0.1\n"
        f"Triad:  {triad}  0.1  0.1  0.1\n{end}\n"
    )


def fio_job(mib=100, p99_ns=2000, direction="read", **more):
    moved = {"bw": mib * 1024, "iops": mib * 256, "clat_ns": {"percentile": {"99.000000": p99_ns}}}
    moved["runtime"] = 30_000
    job = {"jobname": "probe", "groupid": 0, "error": 0, "read": {"bw": 0}, "write": {"bw": 0}}
    return job | {direction: moved} | more


def fio(*jobs, **options):
    shared = {"rw": "randread", "bs": "4k", "direct": "1"} | options
    document = {"fio version": "fio-3.39", "global options": shared, "jobs": jobs or [fio_job()]}
    return json.dumps(document | {"timestamp_ms": 1_790_000_030_000}, indent=2) + "\n"


def ior(read=150):
    settings = f"0.5 NA NA 0 8 4 {16 * MIB} {MIB} POSIX"
    return (
        "IOR-4.0.0: MPI Coordinated Test of Parallel I/O\nnodes               : 2\n"
        "access    bw(MiB/s)  IOPS  total(s)   iter\nwrite 110.00 110 0.5 0\n"
        f"read {read}.00 110 0.5 0\nSummary of all tests:\n"
        "Operation Max(MiB) Min(MiB) Mean(MiB) StdDev Mean(s) Stonewall(s) Stonewall(MiB) "
        "Test# #Tasks tPN blksiz xsize API\n"
        f"write 120.00 100.00 110.00 5.0 {settings}\nread {read}.00 130.00 140.00 5.0 {settings}\n"
    )


def torch(ranks=3, sizes=(1020, 2040, 4092), correct=True):
    start = {"event": "start", "collective": "all_reduce", "ranks": ranks, "hosts": ["a", "b"]}
    rates = {"time_us": 12.5, "algbw_gb_s": 0.3, "busbw_gb_s": 0.4, "correct": correct}
    events = [start, *({"event": "size", "bytes": n} | rates for n in sizes), {"event": "end"}]
    return "".join(f"nodeglass-collective {json.dumps(event)}\n" for event in events)


def transformer(seconds=(9, 2.5, 1.5, 2), loss=5.5, **changes):
    start = {"event": "start", "model": "1B", "dp": 2, "tp": 2, "pp": 2, "ranks": 8}
    start |= {"global_batch": 16, "micro_batch": 1, "sequence_length": 4096, "warmup": 1}
    start |= {"steps": 3, "flops_per_token": 10**10, "dtype": "bfloat16", "hosts": ["a", "b"]}
    start |= {"torch": "2.8.0", "nccl": "2.27.3", "gpus": ["Z9"]} | changes
    steps = (
        {"event": "step", "number": n, "seconds": took, "loss": loss, "gradient_norm": 1.5}
        for n, took in enumerate(seconds, 1)
    )
    events = [start, *steps, {"event": "end", "peak_memory_mib": 900}]
    lines = (json.dumps(event, separators=(",", ":")) for event in events)
    return "".join(f"nodeglass-transformer {line}\n" for line in lines)


def nanotron(steps=range(1, 9), planned=8, loss="3.2", tflops=" | model_tflops_per_gpu: 156"):
    rates = {1: "10", 2: "20", 3: "30", 6: "40"}
    return "".join(
        "05/06 10:00:00 [INFO|DP=0|TP=0|a]:  Peak allocated 1.00MiB. Peak reserved: 900.00MiB\n"
        f"05/06 10:00:00 [INFO|DP=0|TP=0|a]: iteration: {n} / {planned} "
        "| time_per_iteration_ms: 2.01K | tokens_per_sec: 261K "
        f"| tokens_per_sec_per_gpu: {rates.get(n, '1.02K')} | lm_loss: {loss}{tflops} | eta: 0:01\n"
        for n in steps
    )


GOOD = {
    "nccl-tests": nccl(),
    "osu": osu(),
    "hpl": hpcc(),
    "stream": stream(),
    "fio": fio(),
    "ior": ior(),
    "torch-collectives": torch(),
    "transformer": transformer(),
    "nanotron": nanotron(),
}
