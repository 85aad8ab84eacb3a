"""Norms and softmax. Statistics are computed in f32 or wider, whatever `stash_type` says."""

from collections.abc import Callable
from typing import Any

import tilewright as tw
from tilewright._onnx.element_types import type_numbered
from tilewright._onnx.node import Node, described, dimension
from tilewright._onnx.ops.shapes import reshaped
from tilewright._onnx.ops.statistics import reduced_shape
from tilewright._onnx.registry import lowers
from tilewright._tensor.builder import Op
from tilewright._tensor.ops import norms, reductions, softmax
from tilewright._tensor.ops.rows import Rows
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import Expr, converted
from tilewright._tensor.values import Index, Value, count, holds, replaced

Maybe = Value | None


def _require_per_channel(node: Node, x: Value, *operands: Value) -> None:
    for operand in operands:
        (size,) = operand.shape
        node.equal(size, x.shape[1])


@lowers("LayerNormalization")
def layer_norm(
    node: Node, x: Value, scale: Value, bias: Maybe, *, axis: int, epsilon: float, stash_type: int
) -> Any:
    d = dimension(axis, x.rank)
    node.fits(scale, x.shape)
    node.fits(bias, x.shape)
    statistic = described(reduced_shape(x, range(d, x.rank), True), type_numbered(stash_type))
    op = node.several(described(x.shape, x.dtype), statistic, statistic)
    return norms.layer_norm(op, x, x.rank - d, scale, bias, epsilon)


@lowers("RMSNormalization")
def rms_norm(
    node: Node, x: Value, scale: Value, *, axis: int, epsilon: float, stash_type: int
) -> Any:
    node.fits(scale, x.shape)
    rank = x.rank - dimension(axis, x.rank)
    return norms.rms_norm(node.op(x.shape, scale.dtype), x, rank, scale, epsilon)


@lowers("GroupNormalization")
def group_norm(
    node: Node,
    x: Value,
    scale: Value,
    bias: Value,
    *,
    num_groups: int,
    epsilon: float,
    stash_type: int = 1,
) -> Any:
    if node.version < 21:  # It had a scale and a bias for each group, not for each channel.
        return node.expanded()
    _require_per_channel(node, x, scale, bias)
    node.equal(x.shape[1] // num_groups * num_groups, x.shape[1])
    return norms.group_norm(node.like(x), x, scale, bias, num_groups, epsilon)


@lowers("InstanceNormalization")
def instance_norm(node: Node, x: Value, scale: Value, bias: Value, *, epsilon: float) -> Any:
    _require_per_channel(node, x, scale, bias)
    groups = node.equal(x.shape[1], scale.shape[0])
    return norms.group_norm(node.like(x), x, scale, bias, groups, epsilon)


@lowers("BatchNormalization")
def batch_norm(
    node: Node,
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float,
    momentum: float,
    training_mode: int = 0,
    is_test: int = 1,
) -> Value:
    """`momentum` concerns only training."""
    if training_mode or not is_test or node.outputs > 1:
        raise Refusal("is in training mode. Export the model for inference")
    _require_per_channel(node, x, scale, bias, mean, variance)
    return norms.batch_norm(node.like(x), x, scale, bias, mean, variance, epsilon)


@lowers("LpNormalization")
def unit_vectors(node: Node, x: Value, *, axis: int, p: int) -> Value:
    op = node.like(x)
    length = reductions.p_norm(Rows(op, x, dimension(axis, x.rank)), x.read, p)
    return op.result(lambda at: tw.select(length(at) == 0, 0, x.read(at) / length(at)))


@lowers("LRN")
def local_response_norm(
    node: Node, x: Value, *, size: int, alpha: float, beta: float, bias: float
) -> Value:
    op = node.like(x)
    (r,), padded = op.axes([size], "r"), op.padded(x)

    def energy(at: Index) -> Expr:
        return tw.sum(r, padded(replaced(at, 1, at[1] + r - (size - 1) // 2)) ** 2)

    total = op.func("energy", x.shape, energy, x.order)
    return op.result(lambda at: x.read(at) / (bias + alpha / size * total.read(at)) ** beta)


def _log_softmax(op: Op, x: Value, d: int) -> Value:
    """In f64, where digits count for more than speed, the 1 that the maximum adds to the total is
    left to log1p. A log-probability near 0 then keeps its relative accuracy.
    """
    rows = Rows(op, x, d)
    if x.dtype != tw.f64 or holds(rows.count == 0):
        return softmax.log_softmax(op, x, d)
    peak = rows.reduce("peak", tw.max, x.read)
    winner = rows.reduce("position", tw.argmax, x.read)
    others = rows.reduce(
        "others", tw.sum, lambda at: tw.select(at[d] == winner(at), 0, tw.exp(x[at] - peak(at)))
    )
    return op.result(lambda at: x[at] - peak(at) - tw.log1p(others(at)))


def _hardmax(op: Op, x: Value, d: int) -> Value:
    winner = Rows(op, x, d).reduce("position", tw.argmax, x.read)
    return op.result(lambda at: converted(winner(at) == at[d], op.dtype))


_ALONG_AN_AXIS: dict[str, Callable[[Op, Value, int], Value]] = {
    "Softmax": softmax.softmax,
    "LogSoftmax": _log_softmax,
    "Hardmax": _hardmax,
}


@lowers(*_ALONG_AN_AXIS)
def along_an_axis(node: Node, x: Value, *, axis: int) -> Value:
    """Before opset 13, all the dimensions from `axis` on count as one."""
    d, function = dimension(axis, x.rank), _ALONG_AN_AXIS[node.op_type]
    if node.version >= 13 or d == x.rank - 1:
        return function(node.like(x), x, d)
    rows = reshaped(node, x, [*x.shape[:d], count(x.shape[d:])])
    return reshaped(node, function(node.step("rows", rows.shape, x.dtype), rows, d), x.shape)
