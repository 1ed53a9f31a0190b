"""Prints the most MiB of tensors that the first and last stage hold, for each folder named.

This is a program for a Python that has PyTorch. It takes two real steps of the trainer on fake
tensors in a fake process group, so a model of any size needs neither memory nor other ranks.
"""

import json
import multiprocessing
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
import torch.distributed as dist
from torch._subclasses import FakeTensorMode
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.distributed._tools.mem_tracker import MemTracker
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.pipelining import schedules
from torch.testing._internal.distributed.fake_pg import FakeStore

CPU = torch.device("cpu")


class Tracker(MemTracker):
    """PyTorch's tracker allows one pass through a module, unless it stops telling them apart."""

    def _pre_fw_hook(self, *arguments):
        pass

    _post_fw_hook = _pre_bw_hook = _post_bw_hook = _pre_fw_hook

    def peak_mib(self):
        return self.get_tracker_snapshot("peak")[CPU]["Total"] / 2**20


def without_neighbours(trainer, settings):
    """Tells the pipeline stage the shapes that it would learn from the stages beside it."""
    stage = trainer.schedule._stage
    shape = (settings.micro_batch, settings.sequence_length // settings.tp, settings.hidden)
    between = torch.empty(shape, dtype=trainer.dtype, requires_grad=True)
    tokens = torch.empty(settings.micro_batch, settings.sequence_length, dtype=torch.long)
    trainer.schedule._stage = type(stage)(
        stage.submod,
        stage.stage_index,
        stage.num_stages,
        CPU,
        input_args=tokens if trainer.is_first else between,
        output_args=torch.empty(1, requires_grad=True) if trainer.is_last else between,
        group=stage.group,
    )
    trainer.schedule._stage._inference_mode = schedules.InferenceMode.STATIC
    trainer.schedule._warmup_p2p = lambda *_: None


def measure(settings, position):
    import trainer as module

    ranks = settings.dp * settings.tp
    dist.init_process_group(
        "fake", store=FakeStore(), rank=position * ranks, world_size=ranks * settings.pp
    )
    shape = (settings.pp, settings.dp, settings.tp)
    mesh = init_device_mesh("cpu", shape, mesh_dim_names=("pp", "dp", "tp"))
    concatenate = DeviceMesh._concatenate
    with (
        mock.patch.object(module, "init_device_mesh", return_value=mesh),
        # A mock would keep the tensors of its calls, which would then count as memory.
        mock.patch.object(schedules, "_batch_p2p", lambda *_, **__: []),  # noqa: PT008
        mock.patch.object(torch.nn.Module, "to_empty", allocate),
        # DTensor works out shapes on whole tensors, which would count if they shared our mode.
        mock.patch("torch.distributed.tensor._sharding_prop.detect_fake_mode", return_value=None),
        mock.patch.object(DeviceMesh, "_concatenate", unset_fake_temporarily()(concatenate)),
        FakeTensorMode(allow_non_fake_inputs=True),
        Tracker() as tracker,
    ):
        trainer = module.Trainer(settings, CPU, getattr(torch, settings.dtype or "bfloat16"))
        built_mib = tracker.peak_mib()
        if settings.pp > 1:
            without_neighbours(trainer, settings)
        with mock.patch("torch._subclasses.FakeTensor.item", return_value=1.0, create=True):
            for number in (1, 2):
                trainer.step(number)
    return {"built_mib": built_mib, "peak_mib": tracker.peak_mib()}


def allocate(part, device):
    """Does what `to_empty` does, which cannot swap fake tensors."""
    for module in part.modules():
        for name, weight in module.named_parameters(recurse=False):
            setattr(module, name, torch.nn.Parameter(torch.empty(weight.shape, device=device)))


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        sys.path[0] = folder
        read = SimpleNamespace(**json.loads(Path(folder, "settings.json").read_text()))
        # Each rank needs a process of its own, since DTensor's caches outlive a process group.
        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            ends = pool.starmap(measure, [(read, n) for n in sorted({0, read.pp - 1})], chunksize=1)
        print(json.dumps(ends), flush=True)
