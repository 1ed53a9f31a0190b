"""Runs in a lab. While a file exists, one node's benchmark is stopped for most of the time."""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path

node, program, switch = sys.argv[1], sys.argv[2].encode(), Path(sys.argv[3])
mark = f"SLURMD_NODENAME={node}".encode()


def send(number):
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_benchmark = program in (process / "cmdline").read_bytes()
            is_of_this_lab = is_benchmark and switch.parent in (process / "cwd").readlink().parents
            if is_of_this_lab and mark in (process / "environ").read_bytes().split(b"\0"):
                os.kill(int(process.name), number)


while switch.exists():
    send(signal.SIGSTOP)
    time.sleep(0.17)
    send(signal.SIGCONT)
    time.sleep(0.03)
