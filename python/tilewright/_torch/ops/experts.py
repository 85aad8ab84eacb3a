"""Grouped products, and the pointwise ops between two of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from tilewright._tensor.ops import grouped, products
from tilewright._tensor.types import is_float
from tilewright._tensor.values import Value, same_shape
from tilewright._torch.op import AtenOp
from tilewright._torch.registry import lower, lowers
from tilewright._torch.tensors import hint


@lowers("_grouped_mm", "transformers.grouped_mm_fallback")
def grouped_product(
    op: AtenOp, a: Value, b: Value, ends: Value | None, bias: None = None, out_dtype: Any = None
) -> Value:
    """PyTorch itself refuses a bias."""
    if ends is None:
        return products.matmul(op, a, b)
    if a.rank == b.rank:
        return grouped.by_groups_of_terms(op, a, b, ends)
    rows, columns = map(hint, op.example.shape)
    if a.rank == 2:
        return grouped.by_groups_of_rows(op, a, b, ends, (rows, hint(op.argument(1).shape[0])))
    return grouped.by_groups_of_columns(op, a, b, ends, (columns, hint(op.argument(0).shape[0])))


def lower_in_tiles(op: AtenOp, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Value | None:
    """Lowers a pointwise op on the results of grouped products to a Func over their tiles, which
    can join their kernel. Returns None for any other op.
    """
    tensors = [it for it in (*args, *kwargs.values()) if isinstance(it, Value) and it.rank]
    tilings = {it.tiled and it.tiled.tiling for it in tensors}
    if len(tilings) != 1 or (tiling := tilings.pop()) is None or not _is_pointwise(op):
        return None
    if not all(same_shape(it.shape, op.shape) for it in tensors):
        return None

    def tiles(it: Any) -> Any:
        return it.tiled.tiles if isinstance(it, Value) and it.tiled else it

    in_tiles = op.reshaped([*tiling.shape, op.shape[1]])
    result = lower(in_tiles, [*map(tiles, args)], {key: tiles(it) for key, it in kwargs.items()})
    # The rows after the last group hold anything in eager, so they may stay 0.
    return grouped.Tiling.untiled(tiling, op, result)


def _is_pointwise(op: AtenOp) -> bool:
    target: Any = op.node.target
    is_tagged = torch.Tag.pointwise in target.tags or op.word == "_to_copy"
    return is_tagged and len(op) == 1 and not op.is_complex and is_float(op.dtype)
