"""The table of decompositions with which PyTorch rewrites the ops that have no lowering."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from tilewright._torch import ops as ops  # Importing the package registers every lowering.
from tilewright._torch.decompositions.foreach import foreach_decompositions
from tilewright._torch.decompositions.recurrent_cells import FUSED_CELLS
from tilewright._torch.registry import has_lowering

_BEYOND_CORE = ("grid_sampler_2d", "affine_grid_generator", "clamp_max", "clamp_min", "dist")


def _mse_loss(x: torch.Tensor, target: torch.Tensor, reduction: int = 1) -> torch.Tensor:
    """Eager rounds a 16-bit difference before it squares it. PyTorch's decomposition does not."""
    squares = (x - target).square()
    return (lambda same: same, torch.mean, torch.sum)[reduction](squares)


def _binary_cross_entropy(
    p: torch.Tensor, target: torch.Tensor, weight: torch.Tensor | None = None, reduction: int = 1
) -> Any:
    """Keeps the loss of each element whole, since its lowering has eager's gradient at 0 and 1."""
    if weight is None and reduction == 0:
        return NotImplemented
    losses = torch.ops.aten.binary_cross_entropy(p, target, None, 0)
    losses = losses if weight is None else (losses * weight).to(p.dtype)
    return (lambda same: same, torch.mean, torch.sum)[reduction](losses)


def _renormalised(table: torch.Tensor, ids: torch.Tensor, most: float, p: float) -> torch.Tensor:
    """An embedding's `max_norm` shortens the rows that it reads, in the table itself."""
    rows = table[ids]
    norms = torch.linalg.vector_norm(rows, p, -1, keepdim=True)
    return table.index_put([ids], rows.where(norms <= most, rows * (most / (norms + 1e-7))))


def _masked_select(x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    x, mask = torch.broadcast_tensors(torch.atleast_1d(x), mask)
    return x[mask]


def _cross_entropy_of_selection(
    x: torch.Tensor,
    target: torch.Tensor,
    weight: torch.Tensor | None = None,
    reduction: int = 1,
    ignored: int = -100,
    smooth: float = 0,
) -> torch.Tensor:
    """PyTorch's own decomposition asks whether `x` is empty, which depends on data here."""
    counted, surprise = target != ignored, -x.log_softmax(1)
    labels = target.where(counted, 0)
    if weight is not None:
        surprise = surprise * weight.view(-1, *[1] * (x.dim() - 2))
    losses = surprise.gather(1, labels.unsqueeze(1)).sum(1)
    losses = (losses * (1 - smooth) + surprise.mean(1) * smooth if smooth else losses).where(
        counted, 0
    )
    shares = counted if weight is None else weight[labels].where(counted, 0)
    return losses if reduction == 0 else losses.sum() / (shares.sum() if reduction == 1 else 1)


def _cross_entropy(decomposed: Callable[..., Any], x: torch.Tensor, *rest: Any) -> Any:
    """Keeps the op whole, unless PyTorch would then trace its unreduced losses as a scalar."""
    if free_unbacked_symbols(x) and not rest[0].is_floating_point():
        return _cross_entropy_of_selection(x, *rest)
    is_unreduced = len(rest) > 2 and rest[2] == 0
    is_dynamic = not all(isinstance(size, int) for size in x.shape)
    return decomposed(x, *rest) if is_unreduced and is_dynamic else NotImplemented


def decompositions() -> dict[Any, Callable[..., Any]]:
    """Decomposes to Core ATen, but an op with a lowering stays whole, to keep its structure."""
    table = torch.export.default_decompositions().materialize()
    table.update(get_decompositions([getattr(torch.ops.aten, name) for name in _BEYOND_CORE]))
    table.update({**FUSED_CELLS, torch.ops.aten.mse_loss.default: _mse_loss})
    table.update(foreach_decompositions())
    table[torch.ops.aten.embedding_renorm.default] = _renormalised
    table[torch.ops.aten.masked_select.default] = _masked_select
    loss = torch.ops.aten.cross_entropy_loss.default
    cross_entropy = partial(_cross_entropy, table[loss])
    table = {op: function for op, function in table.items() if not has_lowering(op)}
    table[loss] = cross_entropy
    table[torch.ops.aten.binary_cross_entropy.default] = _binary_cross_entropy
    # PyTorch removes an assertion that has no message as dead code, so give each one a message.
    asserts = torch.ops.aten._assert_async
    return {**table, asserts.default: lambda holds: asserts.msg(holds, "an assertion failed")}
