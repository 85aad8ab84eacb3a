"""Trains a small GPT on the CPU, with a library that is built once, before the first step.

The text is a multiplication table, and the tokens are its characters. Apart from the line that
builds the library, this is an ordinary PyTorch training loop.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

import tilewright as tw

TEXT = "".join(f"{a}*{b}={a * b} " for a in range(2, 10) for b in range(2, 10))
ALPHABET = sorted(set(TEXT))
TOKENS = torch.tensor([ALPHABET.index(character) for character in TEXT])
BATCH, CONTEXT, WIDTH, HEADS = 32, 16, 32, 2


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH, bias=False), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(self.norm1(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.norm2(x))))


class LanguageModel(nn.Module):
    """Takes tokens and their successors, and gives the loss."""

    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(len(ALPHABET), WIDTH)
        self.positions = nn.Parameter(0.1 * torch.randn(CONTEXT, WIDTH))
        self.block, self.norm = Block(), nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, len(ALPHABET), bias=False)
        self.tokens.weight = self.head.weight  # Tied weights get the sum of both gradients.

    def forward(self, ids: Tensor, successors: Tensor) -> Tensor:
        logits = self.head(self.norm(self.block(self.tokens(ids) + self.positions)))
        return functional.cross_entropy(logits.flatten(0, 1), successors.flatten())


def batches(count: int) -> Iterator[tuple[Tensor, Tensor]]:
    random = torch.Generator().manual_seed(0)
    for _ in range(count):
        starts = torch.randint(len(TOKENS) - CONTEXT, (BATCH, 1), generator=random)
        positions = starts + torch.arange(CONTEXT)
        yield TOKENS[positions], TOKENS[positions + 1]


def train(model: nn.Module, loss_of: Callable[..., Tensor], steps: int) -> Iterator[float]:
    """Yields the loss of each step. `loss_of` is the model itself, or its library."""
    optimiser = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for ids, successors in batches(steps):
        optimiser.zero_grad()
        loss = loss_of(ids, successors)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        yield loss.item()


def library_for(model: nn.Module) -> tw.Library:
    return tw.build(tw.from_torch(model, next(batches(1)), grad=True), target="cpu")


if __name__ == "__main__":
    torch.manual_seed(0)
    model = LanguageModel()
    for step, loss in enumerate(train(model, library_for(model), steps=1001)):
        if step % 100 == 0:
            print(f"step {step:4}: loss {loss:.3f}")
