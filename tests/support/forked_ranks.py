"""Runs `train.py` in each folder that is named, as torchrun would, and leaves a `log` there.

This is a program for a Python that has PyTorch. It imports that once and forks the ranks, which
saves several seconds for each of them.
"""

import json
import multiprocessing
import multiprocessing.connection
import os
import runpy
import socket
import sys
from pathlib import Path

import torch._dynamo
import torch.distributed.fsdp
import torch.distributed.pipelining
import torch.distributed.tensor.parallel


def be_rank(folder, rank, count, port):
    os.chdir(folder)
    log = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    place = {"RANK": rank, "WORLD_SIZE": count, "LOCAL_RANK": rank, "LOCAL_WORLD_SIZE": count}
    place |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": "lo"}
    os.environ.update({name: str(value) for name, value in place.items()})
    torch.set_num_threads(1)
    sys.path[0], sys.argv = str(folder), ["train.py", "settings.json"]
    runpy.run_path("train.py", run_name="__main__")


def run(folder):
    settings = json.loads((folder / "settings.json").read_text())
    count = settings["dp"] * settings["tp"] * settings["pp"]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = multiprocessing.get_context("fork").Process
    ranks = [process(target=be_rank, args=(folder, n, count, port)) for n in range(count)]
    for rank in ranks:
        rank.start()
    while waiting := [rank.sentinel for rank in ranks if rank.is_alive()]:
        has_ended = multiprocessing.connection.wait(waiting, timeout=300)
        if not has_ended or any(rank.exitcode for rank in ranks):
            for rank in ranks:
                rank.kill()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        run(Path(name))
