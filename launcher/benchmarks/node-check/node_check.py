"""Measures one node. It runs on the cluster, on any Python from 3.6."""

import hashlib
import multiprocessing
import os
import platform
import sys
import tempfile
import time
from typing import Any, Callable, Tuple

cpus, memory_mib, seconds, disk_mib = map(int, sys.argv[1:])
MIB = 1 << 20
Work = Tuple[Callable[[], object], int]  # a step, and the bytes that it moves
# Two buffers per process, in at most half of the job's memory.
buffer_mib = max(1, min(256, memory_mib // (4 * cpus)))
fork = multiprocessing.get_context("fork")


def hashing() -> Work:
    block = os.urandom(MIB)
    return lambda: hashlib.sha256(block), MIB


def copying() -> Work:
    source, target = (memoryview(bytearray(b"x") * (buffer_mib * MIB)) for _ in range(2))
    return lambda: target.__setitem__(slice(None), source), 2 * len(source)


def worker(prepare: Callable[[], Work], start: Any, rates: Any, number: int) -> None:
    step, size = prepare()
    start.wait(120)
    began, steps = time.perf_counter(), 0
    while time.perf_counter() - began < seconds:
        step()
        steps += 1
    rates[number] = steps * size / (time.perf_counter() - began)


def bytes_per_second(prepare: Callable[[], Work], count: int) -> float:
    start, rates = fork.Barrier(count), fork.Array("d", count)
    workers = [fork.Process(target=worker, args=(prepare, start, rates, n)) for n in range(count)]
    for process in workers:
        process.start()
    for process in workers:
        process.join()
    if any(process.exitcode for process in workers):
        sys.exit("node-check: a test process died")
    return float(sum(rates[:]))


print("node: %s (%s, Python %s)" % (platform.node(), platform.machine(), platform.python_version()))
print("using: %d CPUs, %d MiB buffers, a %d MiB file" % (cpus, buffer_mib, disk_mib))
print("cpu_one: %.1f MB/s" % (bytes_per_second(hashing, 1) / 1e6))
print("cpu_all: %.1f MB/s" % (bytes_per_second(hashing, cpus) / 1e6))
print("memory_copy: %.2f GB/s" % (bytes_per_second(copying, cpus) / 1e9))

with tempfile.TemporaryFile(dir=".") as file:
    block = os.urandom(MIB)
    began = time.perf_counter()
    for _ in range(disk_mib):
        file.write(block)
    file.flush()
    os.fsync(file.fileno())
    print("disk_write: %.1f MB/s" % (disk_mib * MIB / (time.perf_counter() - began) / 1e6))

    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    else:
        print("note: this system cannot drop its page cache, so the read may come from memory")
    file.seek(0)
    began = time.perf_counter()
    while file.read(MIB):
        pass
    print("disk_read: %.1f MB/s" % (disk_mib * MIB / (time.perf_counter() - began) / 1e6))
