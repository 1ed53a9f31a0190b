"""These are the parts of a Llama-style model. Each works on whichever heads its weights hold."""

import zlib
from types import SimpleNamespace
from typing import Optional, Tuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

Rotation = Tuple[Tensor, Tensor]  # the cosine and sine for each position and pair of channels


def rotation(settings: SimpleNamespace, device: torch.device, dtype: torch.dtype) -> Rotation:
    pairs = settings.hidden // settings.heads // 2
    frequencies = 500_000.0 ** -(torch.arange(pairs, device=device) / pairs)
    angles = torch.arange(settings.sequence_length, device=device)[:, None, None] * frequencies
    return angles.cos().to(dtype), angles.sin().to(dtype)


def rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    left, right = x.chunk(2, dim=-1)
    return torch.cat((left * cos - right * sin, left * sin + right * cos), dim=-1)


class Attention(nn.Module):
    def __init__(self, settings: SimpleNamespace, rotation: Rotation) -> None:
        super().__init__()
        hidden, self.rotation = settings.hidden, rotation
        self.head_size = hidden // settings.heads
        self.group_size = settings.heads // settings.key_value_heads
        self.query = nn.Linear(hidden, hidden, bias=False)
        self.key = nn.Linear(hidden, hidden // self.group_size, bias=False)
        self.value = nn.Linear(hidden, hidden // self.group_size, bias=False)
        self.out = nn.Linear(hidden, hidden, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (
            project(x).unflatten(-1, (-1, self.head_size))
            for project in (self.query, self.key, self.value)
        )
        query, key = rotated(query, *self.rotation), rotated(key, *self.rotation)
        # With enable_gqa instead, a GPU that lacks FlashAttention would hold every score in memory.
        key, value = (one.repeat_interleave(self.group_size, dim=2) for one in (key, value))
        mixed = functional.scaled_dot_product_attention(
            query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2), is_causal=True
        )
        return self.out(mixed.transpose(1, 2).flatten(2))


class SwiGlu(nn.Module):
    def __init__(self, settings: SimpleNamespace) -> None:
        super().__init__()
        self.gate = nn.Linear(settings.hidden, settings.intermediate, bias=False)
        self.up = nn.Linear(settings.hidden, settings.intermediate, bias=False)
        self.down = nn.Linear(settings.intermediate, settings.hidden, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(functional.silu(self.gate(x)) * self.up(x))


class Layer(nn.Module):
    def __init__(self, settings: SimpleNamespace, rotation: Rotation) -> None:
        super().__init__()
        self.recompute = settings.recompute
        self.attention_norm = nn.RMSNorm(settings.hidden, eps=1e-5)
        self.attention = Attention(settings, rotation)
        self.mlp_norm = nn.RMSNorm(settings.hidden, eps=1e-5)
        self.mlp = SwiGlu(settings)

    def forward(self, x: Tensor) -> Tensor:
        if self.recompute:
            return checkpoint(self.compute, x, use_reentrant=False, preserve_rng_state=False)
        return self.compute(x)

    def compute(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.attention_norm(x))
        return x + self.mlp(self.mlp_norm(x))


class Head(nn.Module):
    """The head returns the loss, since a pipeline would keep every micro-batch's logits."""

    def __init__(self, settings: SimpleNamespace) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(settings.hidden, eps=1e-5)
        self.logits = nn.Linear(settings.hidden, settings.vocabulary, bias=False)

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        logits = self.logits(self.norm(x)).flatten(0, 1).float()
        return functional.cross_entropy(logits, labels.flatten())


class Stage(nn.Module):
    """A stage is a run of layers. The first also has the embedding, and the last the head."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding: Optional[nn.Module] = None
        self.layers = nn.ModuleList()
        self.head: Optional[nn.Module] = None

    def forward(self, x: Tensor, labels: Optional[Tensor] = None) -> Tensor:
        if self.embedding is not None:
            x = self.embedding(x)
        for layer in self.layers:
            x = layer(x)
        if self.head is None:
            return x
        loss = self.head(x, labels)
        return (loss.to_local() if hasattr(loss, "to_local") else loss).reshape(1)


@torch.no_grad()
def initialize(part: nn.Module, name: str, device: torch.device) -> None:
    """Allocates a part's weights. They depend on its name alone, so every split starts alike."""
    part.to_empty(device=device)
    generator = torch.Generator(device).manual_seed(zlib.crc32(name.encode()))
    for weight in part.parameters():
        if weight.ndim == 1:
            weight.fill_(1)
        else:
            weight.normal_(std=0.02, generator=generator)
