"""A check has torchrun start this, with the number of GPUs and further modules to import.

In place of a module, `torch>=2.8` names the oldest PyTorch that will do.
It runs on the cluster, whose Python may be as old as 3.6.
"""

import importlib
import re
import sys
import traceback

import torch


def report(kind: str, sentence: str, output: str = "") -> None:
    print(f"nodeglass: {kind} {sentence}")
    for line in output.splitlines()[-40:]:
        print(f"nodeglass: | {line[:300]}")
    sys.stdout.flush()


def try_gpu() -> None:
    if not (torch.version.cuda or getattr(torch.version, "hip", None)):
        report("bad", "This PyTorch was built without GPU support. Install a build that has it.")
        return
    try:
        (torch.ones(2, device="cuda") + 1).sum().item()
    except Exception as error:  # PyTorch raises many kinds
        advice = "Install a build that suits this node's GPU and driver."
        report("bad", f"PyTorch cannot compute on the GPU. {advice}", str(error))
        return
    report("good", f"PyTorch computes on the GPU, {torch.cuda.get_device_name()}.")
    if not torch.distributed.is_nccl_available():
        report("bad", "This PyTorch was built without NCCL. Install a build that has it.")


def try_version(oldest: str) -> None:
    needed, found = (
        [int(number) for number in re.findall("[0-9]+", one)] for one in (oldest, torch.__version__)
    )
    if found < needed:
        advice = "Choose a newer one under Software, or a container."
        report("bad", f"The benchmark needs PyTorch {oldest} or later. {advice}")


def try_import(module: str) -> None:
    package = module.partition(".")[0]
    try:
        importlib.import_module(module)
    except Exception as error:  # whatever the module's own code raises
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing == package:
            report("bad", f"{package} is not installed for {sys.executable}. Install it there.")
            return
        advice = f"Install {missing}" if missing else "Install the versions that it needs"
        sentence = f"{package} cannot be imported. {advice} for {sys.executable}."
        report("bad", sentence, traceback.format_exc())
    else:
        report("good", f"{package} can be imported.")


if __name__ == "__main__":
    report("good", f"PyTorch {torch.__version__} starts under torchrun, with {sys.executable}.")
    if int(sys.argv[1]):
        try_gpu()
    for name in sys.argv[2:]:
        if name.startswith("torch>="):
            try_version(name.partition(">=")[2])
        else:
            try_import(name)
