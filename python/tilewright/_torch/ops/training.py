"""Layers that differ in training mode. Batch norm that updates its statistics is refused."""

from typing import Any

import torch

import tilewright as tw
from tilewright._torch.builder import Op
from tilewright._torch.ops.draws import Draws, dropout_factor
from tilewright._torch.ops.pointwise import leaky_relu
from tilewright._torch.origins import Refusal
from tilewright._torch.registry import lowers
from tilewright._torch.values import Expr, Index, Value, converted


@lowers("native_dropout")
def dropout(op: Op, x: Value, rate: float, train: bool | None) -> Any:
    if train is False or rate == 0:
        return x, op[1].view(lambda at: converted(True, torch.bool))
    draws = Draws(op)
    mask = op[1].result(lambda at: draws.chance(at, 1 - rate))
    # As in eager, a dropped infinity or NaN gives NaN.
    return op.result(lambda at: x.read(at) * dropout_factor(mask.read(at), rate, op.dtype)), mask


@lowers("rrelu_with_noise_functional")
def rrelu(op: Op, x: Value, noise: Value, lower: float, upper: float, training: bool) -> Any:
    if not training:
        return leaky_relu(op, x, (lower + upper) / 2), noise
    draws = Draws(op)

    def slope(at: Index) -> Expr:
        return tw.select(x.read(at) <= 0, lower + draws.uniform(at, op.dtype) * (upper - lower), 1)

    slopes = op[1].result(slope)
    return op.result(lambda at: x.read(at) * slopes.read(at)), slopes


@lowers("_batch_norm_with_update_functional")
def batch_norm_in_training(op: Op, *arguments: Any) -> Any:
    raise Refusal("updates its running statistics, as in training. Call model.eval() first")
