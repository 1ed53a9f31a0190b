"""Runs of the transformer template without Slurm, and what PyTorch measured of their memory."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.machine import need
from tests.support.templates import render

TORCH = os.environ.get("NODEGLASS_TORCH", "")


def _point(model, dp, tp, pp, global_batch, **more):
    return {"model": model, "dp": dp, "tp": tp, "pp": pp, "global_batch": global_batch, **more}


# These are the peaks of the fullest rank, as fake_rank.py printed them with PyTorch 2.13.
MEASURED_MIB = [
    (_point("1B", 1, 1, 1, 2), 26243),
    (_point("1B", 8, 1, 1, 16), 11616),
    (_point("1B", 1, 8, 1, 2), 3806),
    (_point("1B", 2, 2, 2, 6), 7505),
    (_point("270M", 1, 1, 4, 16), 3204),
    (_point("8B", 8, 1, 1, 8), 47767),
    (_point("8B", 2, 2, 2, 4, recompute="yes"), 27369),
    (_point("1B", 4, 1, 1, 8, dtype="float32", micro_batch=2), 33475),
]


def prepare(folder, **typed):
    made = render("transformer", **typed)
    for name, text in (made.copies | made.files).items():
        (folder / name).write_text(text)
    return folder


def run_with_torch(program, folders):
    """If NODEGLASS_TORCH is an environment's site-packages, that environment's Python runs it."""
    need(TORCH, "NODEGLASS_TORCH is not set")
    own = Path(TORCH, "../../../bin/python").absolute()
    python = [os.path.normpath(own) if own.exists() else sys.executable, "-B", "-P"]
    env = {**os.environ, "PYTHONPATH": TORCH, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    command = [*python, Path(__file__).with_name(program), *folders]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    need("Failed to load PyTorch" not in done.stderr, "NODEGLASS_TORCH is for another Python")
    assert done.returncode == 0, done.stderr
    return done.stdout
