"""In nanotron's place: says where each rank is, and logs steps of a made-up, fixed length."""

import os
import re
import sys
from pathlib import Path

config = dict(re.findall(r"(\w+): (\d+)$", Path(sys.argv[2]).read_text(), re.MULTILINE))
dp, tp, pp, steps = (int(config[key]) for key in ("dp", "tp", "pp", "train_steps"))
names = ("RANK", "LOCAL_RANK", "SLURMD_NODENAME", "CUDA_VISIBLE_DEVICES")
assert int(os.environ["WORLD_SIZE"]) == dp * tp * pp
os.write(1, f"placed {' '.join(os.environ[name] for name in names)}\n".encode())

batch = dp * int(config["micro_batch_size"]) * int(config["batch_accumulation_per_replica"])
tokens = batch * int(config["sequence_length"])
for step in range(1, steps + 1) if os.environ["RANK"] == "0" else ():
    line = (
        f"[INFO|DP=0|PP=0|TP=0]: iteration: {step} / {steps} | consumed_tokens: {step * tokens} | "
        f"elapsed_time_per_iteration_ms: 1K | tokens_per_sec: {tokens} | tokens_per_sec_per_gpu: "
        f"{tokens // (dp * tp * pp)} | global_batch_size: {batch} | lm_loss: 9.5\n"
    )
    os.write(1, line.encode())
