"""The table of decompositions with which PyTorch rewrites the ops that have no lowering."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch._decomp import get_decompositions

from tilewright._torch import ops as ops  # Importing the package registers every lowering.
from tilewright._torch.foreach import foreach_decompositions
from tilewright._torch.recurrent_cells import FUSED_CELLS
from tilewright._torch.registry import has_lowering

_BEYOND_CORE = ("grid_sampler_2d", "affine_grid_generator", "clamp_max", "clamp_min", "dist")


def _mse_loss(x: torch.Tensor, target: torch.Tensor, reduction: int = 1) -> torch.Tensor:
    """Eager rounds a 16-bit difference before it squares it. PyTorch's decomposition does not."""
    squares = (x - target).square()
    return (lambda same: same, torch.mean, torch.sum)[reduction](squares)


def _cross_entropy(decomposed: Callable[..., Any], x: torch.Tensor, *rest: Any) -> Any:
    """Keeps the op whole, unless PyTorch would then trace its unreduced losses as a scalar."""
    is_unreduced = len(rest) > 2 and rest[2] == 0
    is_dynamic = not all(isinstance(size, int) for size in x.shape)
    return decomposed(x, *rest) if is_unreduced and is_dynamic else NotImplemented


def decompositions() -> dict[Any, Callable[..., Any]]:
    """Decomposes to Core ATen, but an op with a lowering stays whole, to keep its structure."""
    table = torch.export.default_decompositions().materialize()
    table.update(get_decompositions([getattr(torch.ops.aten, name) for name in _BEYOND_CORE]))
    table.update({**FUSED_CELLS, torch.ops.aten.mse_loss.default: _mse_loss})
    table.update(foreach_decompositions())
    loss = torch.ops.aten.cross_entropy_loss.default
    cross_entropy = partial(_cross_entropy, table[loss])
    table = {op: function for op, function in table.items() if not has_lowering(op)}
    table[loss] = cross_entropy
    # PyTorch removes an assertion that has no message as dead code, so give each one a message.
    asserts = torch.ops.aten._assert_async
    return {**table, asserts.default: lambda holds: asserts.msg(holds, "an assertion failed")}
