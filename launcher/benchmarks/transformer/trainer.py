"""This module splits the model over the ranks, and takes one training step with it."""

import contextlib
import math
import warnings
from types import SimpleNamespace
from typing import Any, Dict, List, Tuple

import llama
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    PrepareModuleInput,
    RowwiseParallel,
    SequenceParallel,
    loss_parallel,
    parallelize_module,
)

MAX_GRADIENT_NORM = 1.0
FLOAT16_LOSS_SCALE = 256  # Without it, small gradients would be rounded to zero.
WORDS = 64  # The data uses this many, spread over the vocabulary.

# This warns of changing a module's output in place, which the model never does.
warnings.filterwarnings("ignore", "FSDP2-wrapped module .* returned a view tensor")


def tensor_plan(part: nn.Module) -> Any:
    """Splits matrices by head or channel, and what lies between them along the sequence."""
    by_position = Shard(1)
    if isinstance(part, nn.Embedding):
        return RowwiseParallel(input_layouts=Replicate(), output_layouts=by_position)
    if isinstance(part, llama.Head):
        by_word = ColwiseParallel(input_layouts=by_position, use_local_output=False)
        return {"norm": SequenceParallel(), "logits": by_word}
    plan: Dict[str, Any] = {}
    for block, inputs, output in (
        ("attention", ("query", "key", "value"), "out"),
        ("mlp", ("gate", "up"), "down"),
    ):
        plan[f"{block}_norm"] = SequenceParallel()
        plan[block] = PrepareModuleInput(
            input_layouts=(by_position,), desired_input_layouts=(Replicate(),)
        )
        plan.update({f"{block}.{name}": ColwiseParallel() for name in inputs})
        plan[f"{block}.{output}"] = RowwiseParallel(output_layouts=by_position)
    return plan


class Trainer:
    """A trainer holds one rank's share of the model, with its optimizer."""

    def __init__(self, settings: SimpleNamespace, device: torch.device, dtype: torch.dtype) -> None:
        self.settings, self.device, self.dtype = settings, device, dtype
        # Ranks are numbered node by node, so this order keeps each tensor group within a node.
        shape = (settings.pp, settings.dp, settings.tp)
        self.mesh = init_device_mesh(device.type, shape, mesh_dim_names=("pp", "dp", "tp"))
        self.position = self.mesh["pp"].get_local_rank()
        self.is_first, self.is_last = self.position == 0, self.position == settings.pp - 1
        self.loss_scale = FLOAT16_LOSS_SCALE if dtype == torch.float16 else 1
        self.stage = self.build_stage()
        self.optimizer = torch.optim.AdamW(
            self.stage.parameters(),
            lr=0.25 / settings.hidden,
            betas=(0.9, 0.95),
            weight_decay=0.1,
            fused=True,
        )
        if settings.pp > 1:
            group = self.mesh["pp"].get_group()
            self.schedule = Schedule1F1B(
                PipelineStage(self.stage, self.position, settings.pp, device, group=group),
                settings.accumulation,
                loss_fn=lambda loss, _: self.scaled(loss),
                scale_grads=False,
            )

    def build_stage(self) -> llama.Stage:
        settings, stage = self.settings, llama.Stage()
        rotation = llama.rotation(settings, self.device, self.dtype)
        # Where the layers do not divide evenly, the last stage gets fewer, since it has the head.
        first = math.ceil(settings.layers * self.position / settings.pp)
        end = math.ceil(settings.layers * (self.position + 1) / settings.pp)
        with torch.device("meta"):
            embedding = nn.Embedding(settings.vocabulary, settings.hidden)
            layers = {n: llama.Layer(settings, rotation) for n in range(first, end)}
            head = llama.Head(settings)
        if self.is_first:
            stage.embedding = self.place(embedding, "embedding")
        stage.layers.extend(self.place(layer, f"layer {n}") for n, layer in layers.items())
        if self.is_last:
            stage.head = self.place(head, "head")
        self.shard(stage)
        return stage

    def place(self, part: nn.Module, name: str) -> nn.Module:
        """Allocates one part and splits it at once, so that no rank holds two of them whole."""
        llama.initialize(part, name, self.device)
        if self.settings.tp > 1:
            parallelize_module(part, self.mesh["tp"], tensor_plan(part))
        self.shard(part)
        return part

    def shard(self, part: nn.Module) -> None:
        """A pipeline keeps its weights gathered, or it would gather them for each micro-batch."""
        fully_shard(
            part,
            mesh=self.mesh["dp"],
            mp_policy=MixedPrecisionPolicy(param_dtype=self.dtype, reduce_dtype=torch.float32),
            reshard_after_forward=self.settings.pp == 1 and not isinstance(part, llama.Head),
        )
        # Asked for the mean of the gradients, gloo in PyTorch 2.8 silently gives their sum.
        part.set_force_sum_reduction_for_comms(True)

    def batch(self, number: int) -> Tuple[Tensor, Tensor]:
        """Returns this rank's tokens and labels. Each sequence counts up, so it can be learnt."""
        settings, generator = self.settings, torch.Generator().manual_seed(number)
        starts, strides = (
            torch.randint(1, end, (settings.global_batch, 1), generator=generator)
            .chunk(settings.dp)[self.mesh["dp"].get_local_rank()]
            .to(self.device)
            for end in (WORDS, 4)
        )
        positions = torch.arange(settings.sequence_length + 1, device=self.device)
        text = (starts + strides * positions) % WORDS * (settings.vocabulary // WORDS)
        return text[:, :-1].contiguous(), text[:, 1:].contiguous()

    def step(self, number: int) -> Tuple[float, float]:
        """Returns the global batch's loss and gradient norm, once every rank has finished."""
        with loss_parallel() if self.settings.tp > 1 else contextlib.nullcontext():
            losses = self.forward_and_backward(*self.batch(number))
        norm = self.clip_gradients()
        self.optimizer.step()
        self.optimizer.zero_grad()
        loss = sum((one.detach() for one in losses), torch.zeros((), device=self.device))
        dist.all_reduce(loss)
        return loss.item() / (self.settings.dp * self.settings.tp * self.loss_scale), norm.item()

    def scaled(self, loss: Tensor) -> Tensor:
        return loss.sum() * (self.loss_scale / self.settings.accumulation)

    def forward_and_backward(self, tokens: Tensor, labels: Tensor) -> List[Tensor]:
        """Returns each micro-batch's share of the loss, if this is the last stage."""
        losses: List[Tensor] = []
        if self.settings.pp == 1:
            size = self.settings.micro_batch
            for start in range(0, len(tokens), size):
                rows = slice(start, start + size)
                losses.append(self.scaled(self.stage(tokens[rows], labels[rows])))
                losses[-1].backward()
        elif self.is_first:
            self.schedule.step(tokens)
        elif self.is_last:
            self.schedule.step(labels=labels, target=labels, losses=losses)
        else:
            self.schedule.step()
        return losses

    @torch.no_grad()
    def clip_gradients(self) -> Tensor:
        """Clips by the norm over all ranks, takes the loss scale out, and returns that norm."""
        gradients = [weight.grad.to_local() for weight in self.stage.parameters()]
        # Every rank of a tensor group has its own copy of an RMSNorm's weight.
        squares = (
            torch.linalg.vector_norm(one).square() / (self.settings.tp if one.ndim == 1 else 1)
            for one in gradients
        )
        total = torch.stack(list(squares)).sum()
        dist.all_reduce(total)
        norm = total.sqrt() / self.loss_scale
        factor = (MAX_GRADIENT_NORM / norm).clamp(max=1) / self.loss_scale
        for one in gradients:
            one.mul_(factor)
        return norm
