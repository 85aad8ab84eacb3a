"""The programs whose forward and backward passes are timed. With `tiny`, each runs on a CPU."""

from collections.abc import Callable
from dataclasses import dataclass

import models
import torch
import torch.nn.functional as F
from op_cases import make_op, normal
from torch import Tensor, nn

BF16 = torch.bfloat16


@dataclass(frozen=True)
class Case:
    """A model's parameters want gradients, and so do an op's floating inputs."""

    function: Callable[..., Tensor]
    inputs: Callable[[str], tuple[Tensor, ...]]  # Makes new random inputs on a given device.
    expert: Callable[..., Tensor] | None = None  # A peer that few users know, to be compiled.
    is_batched: bool = False  # Each tensor's first axis is the batch.


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.norm1, self.norm2 = heads, nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(self.norm1(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.norm2(x))))


class LanguageModel(nn.Module):
    """By default the sizes of GPT-2 small: tokens and their successors -> the loss."""

    def __init__(self, layers: int = 12, width: int = 768, vocabulary: int = 50304) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(1024, width)
        self.blocks = nn.Sequential(*[Block(width, width // 64) for _ in range(layers)])
        self.norm = nn.LayerNorm(width)
        nn.init.normal_(self.tokens.weight, std=0.02)

    def forward(self, ids: Tensor, successors: Tensor) -> Tensor:
        x = self.norm(self.blocks(self.tokens(ids) + self.positions.weight[: ids.shape[1]]))
        logits = F.linear(x, self.tokens.weight).flatten(0, 1)
        return F.cross_entropy(_at_least_float(logits), successors.flatten())


def _at_least_float(x: Tensor) -> Tensor:
    return x if x.dtype == torch.float64 else x.float()


def loss_of_vocabulary(tiny: bool) -> Case:
    rows, width, vocabulary = (16, 16, 32) if tiny else (16384, 1024, 65536)

    def inputs(device: str) -> tuple[Tensor, ...]:
        x, w = normal((rows, width), (vocabulary, width))(device)
        return x * 0.1, w * 0.1, torch.randint(vocabulary, (rows,), device=device)

    return Case(lambda x, w, y: F.cross_entropy(_at_least_float(F.linear(x, w)), y), inputs)


def embedding(tiny: bool) -> Case:
    """Tokens are as skewed as a text's, so a few rows get most of the gradient."""
    tokens, width, vocabulary = (16, 16, 32) if tiny else (32768, 768, 50000)

    def inputs(device: str) -> tuple[Tensor, ...]:
        ids = (vocabulary ** torch.rand(tokens, device=device)).long() - 1
        return ids, *normal((vocabulary, width))(device)

    return Case(lambda ids, table: F.embedding(ids, table), inputs)


def gpt2(tiny: bool) -> Case:
    model, shape = (LanguageModel(1, 64, 32), (2, 8)) if tiny else (LanguageModel(), (8, 1024))
    vocabulary = model.tokens.num_embeddings
    return Case(
        model.to(BF16),
        lambda device: tuple(torch.randint(vocabulary, shape, device=device) for _ in range(2)),
    )


def resnet50(tiny: bool) -> Case:
    model = models.ResNet((1,), 8) if tiny else models.ResNet()
    shape = (2, 3, 16, 16) if tiny else (64, 3, 224, 224)
    return Case(
        model.to(BF16).to(memory_format=torch.channels_last), normal(shape, channels_last=True)
    )


def speech(tiny: bool) -> Case:
    model = models.Speech(1, 1, 16) if tiny else models.Speech()
    for part in model.modules():
        if isinstance(part, models.SelfAttention):
            part.use_sdpa = True
    return Case(model.to(BF16), normal((2, 161, 12) if tiny else (10, 161, 1500)))


OWN_CASES = {
    case.__name__: case for case in (loss_of_vocabulary, embedding, gpt2, resnet50, speech)
}


def make_case(name: str, tiny: bool) -> Case:
    torch.manual_seed(0)
    if name in OWN_CASES:
        return OWN_CASES[name](tiny)
    op = make_op(name, tiny)
    return Case(op.function, op.inputs, op.expert if op.expert_compiles else None, op.is_batched)
