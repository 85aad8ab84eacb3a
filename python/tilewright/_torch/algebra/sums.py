"""Moves a sum or a mean of a product's result onto the product's operands.

The sum of `linear(x, w)` over its features is `linear(x, w.sum(0))`: a matrix-vector product, whose
weights are summed once. The sum also passes through additions, constant factors and batch norms.

Eager's rounding errors average out over the terms of the sum. Those of the smaller product do not,
and they show where it cancels, as a filter with a mean of 0 does on positive inputs. So the smaller
product and all that follows it are computed in float64.
"""

import math
from typing import Any

import torch
from torch.fx import Node

from tilewright._torch.algebra.affine import (
    ADDITIONS,
    MOST_STEPS,
    Dims,
    affine_step,
    operands_of,
    varying_dims,
)
from tilewright._torch.algebra.writer import (
    WITHOUT_TF32,
    Convolution,
    Inapplicable,
    Writer,
    arguments_of,
    aten,
    convolution_of,
    require,
    shape_of,
)

_SUMS = (aten.sum.default, aten.sum.dim_IntList)
_POOLS = (
    *(aten.adaptive_avg_pool1d, aten.adaptive_avg_pool2d, aten.adaptive_avg_pool3d),
    *(aten._adaptive_avg_pool2d, aten._adaptive_avg_pool3d),
)
REDUCTIONS = (*_SUMS, aten.mean.default, aten.mean.dim, *(pool.default for pool in _POOLS))

_LEAST_SAVING = 16
"""The smaller product must do this many times less arithmetic, since it cannot use TF32: an operand
that is a sum has more significant bits than its terms had, and may cancel against its neighbours.
"""
_LEAST_WORK = 2**28
"""A product of fewer multiply-adds takes no longer than the launches that a rewrite adds."""
_WORK_OF_A_RESULT = 64
"""Storing and loading one element takes at least as long as this many multiply-adds."""


def move_sum_inwards(write: Writer, node: Node) -> Node:
    x, dims = node.args[0], _reduced_dims(node)
    write.dtype = torch.float64
    try:
        total = _summed(write, x, dims)
    except Inapplicable:  # A scale by channel lets only the other dimensions pass.
        require(1 in dims)
        total = write.sum(_summed(write, x, [dim for dim in dims if dim != 1]), [1])
    return total if node.target in _SUMS else write(aten.div.Tensor, total, _count(x, dims))


def _reduced_dims(node: Node) -> Dims:
    x, listed, *_ = arguments_of(node)
    shape, result = shape_of(x), shape_of(node)
    if node.target.overloadpacket in _POOLS:
        dims = [dim for dim, size in enumerate(shape) if size != result[dim]]
        require(all(result[dim] == 1 for dim in dims))
        return dims
    if isinstance(listed, list | tuple) and listed and shape:
        return sorted(dim % len(shape) for dim in listed)
    return [*range(len(shape))]


def _count(node: Node, dims: Dims) -> int:
    return math.prod(shape_of(node)[dim] for dim in dims)


def _summed(write: Writer, node: Node, dims: Dims, steps: int = MOST_STEPS) -> Node:
    """The sum of `node` over `dims`, which it keeps. The product is at most `steps` ops before."""
    require(len(node.users) == 1 and steps >= 0)
    if node.target in _PRODUCTS:
        return _PRODUCTS[node.target](write, node, dims)
    if node.target in ADDITIONS:  # The other operand may vary along `dims`.
        x, other = operands_of(node)
        total = _summed(write, x, dims, steps - 1)
        added = _sum_of_broadcast(write, other, shape_of(node), dims)
        return write(node.target, total, added, like=node)
    step, count = affine_step(write, node, dims), _count(node, dims)
    total = _summed(write, step.operand, dims, steps - 1)
    if not step.has_offset:
        return step.repeated_on(total)
    return write(aten.mul.Tensor, step.repeated_on(write(aten.div.Tensor, total, count)), count)


def _sum_of_broadcast(write: Writer, operand: Any, shape: list[int], dims: Dims) -> Any:
    varying = varying_dims(operand, shape, dims)
    repeats = math.prod(shape[dim] for dim in dims) // math.prod(shape[dim] for dim in varying)
    if not isinstance(operand, Node):
        return float(operand) * repeats
    total = write.sum(operand, varying)
    return total if repeats == 1 else write(aten.mul.Tensor, total, repeats)


def _finished(write: Writer, node: Node, smaller: Node, bias: Any, dims: Dims, terms: int) -> Node:
    """Sums what is left of `dims` in `smaller`, which replaces `node` but for its bias."""
    shape = shape_of(node)
    require(math.prod(shape) * (terms + _WORK_OF_A_RESULT) >= _LEAST_WORK)
    require(math.prod(shape) >= _LEAST_SAVING * math.prod(shape_of(smaller)))
    smaller.meta[WITHOUT_TF32] = True
    total = write.sum(smaller, dims)
    if bias is None:
        return total
    return write(aten.add.Tensor, total, _sum_of_broadcast(write, bias, shape, dims), like=node)


def _in_two(write: Writer, w: Node, dim: int) -> Node:
    """Sums weights along `dim` into two shares, which keep the effect of an infinite input.

    In eager that input gives NaN unless all the weights have one sign. The second share has that
    sign, and is otherwise 0, which gives NaN too.
    """
    if shape_of(w)[dim] == 1:
        return w
    least, most = (write(op.default, w, [dim], True) for op in (aten.amin, aten.amax))
    above, below = write(aten.clamp.default, least, 0, 1), write(aten.clamp.default, most, -1, 0)
    sign = write(aten.add.Tensor, above, below)
    return write(aten.cat.default, [write(aten.sub.Tensor, write.sum(w, [dim]), sign), sign], dim)


def _linear(write: Writer, node: Node, dims: Dims) -> Node:
    x, w, bias = arguments_of(node)
    require(len(shape_of(w)) == 2)
    features = len(shape_of(x)) - 1
    x = write.sum(x, [dim for dim in dims if dim != features])
    smaller = write(node.target, x, _in_two(write, w, 0) if features in dims else w, like=node)
    return _finished(write, node, smaller, bias, dims, shape_of(w)[1])


def _matmul(write: Writer, node: Node, dims: Dims) -> Node:
    *bias, a, b = node.args
    require(len(shape_of(a)) > 1 and len(shape_of(b)) > 1 and not node.kwargs)
    rank = len(shape_of(node))
    a, b = write.sum(a, [-2] * (rank - 2 in dims)), _in_two(write, b, -1) if rank - 1 in dims else b
    smaller = write(aten.matmul.default, a, b, like=node)
    return _finished(write, node, smaller, bias[0] if bias else None, dims, shape_of(a)[-1])


def _convolution(write: Writer, node: Node, dims: Dims) -> Node:
    layer, shape = convolution_of(node), shape_of(node)
    if dims == [1]:  # One filter on the whole input has too much arithmetic for float64.
        write.dtype = torch.float32
    x, w = write.sum(layer.x, [0] * (0 in dims)), layer.w
    terms = math.prod(shape_of(w)) // shape[1]
    # The longest side goes first, since only the first fold reads the whole input.
    for dim in sorted((dim for dim in dims if dim > 1), key=lambda dim: -shape[dim]):
        x = _folded(write, x, dim, layer, shape[dim])
    if 1 in dims and layer.is_transposed:
        w = write.sum(w, [1])
    elif 1 in dims:
        w = write(aten.sum.dim_IntList, write.split(w, 0, layer.groups), [1])
    smaller = write(node.target, *layer._replace(x=x, w=w, bias=None), like=node)
    bias = layer.bias and write(aten.view.default, layer.bias, [shape[1], *[1] * (len(shape) - 2)])
    return _finished(write, node, smaller, bias, dims, terms)


def _folded(write: Writer, x: Node, dim: int, layer: Convolution, outputs: int) -> Node:
    """Shortens `x` along a side, and keeps the sum of the convolution's result along that side.

    Away from the borders, positions that are a stride apart meet the same taps, so they can be
    added up first. For 3 taps and a padding of 1, [a, b, c, d, e] becomes [a, b + c + d, e].
    """
    length, stride, padding = shape_of(x)[dim], layer.stride[dim - 2], layer.padding[dim - 2]
    reach = (shape_of(layer.w)[dim] - 1) * layer.dilation[dim - 2]
    if layer.is_transposed:
        period, start, end = 1, -(-padding // stride), (outputs - 1 + padding - reach) // stride + 1
    else:
        period, start, end = stride, max(reach - padding, 0), outputs * stride - padding
    periods = (min(end, length) - start) // period
    if periods < 2:
        return x
    end = start + periods * period
    interior = write.split(write.slice(x, dim, start, end), dim, periods)
    pieces = [write.slice(x, dim, 0, start)] if start else []
    pieces += [write(aten.sum.dim_IntList, interior, [dim])]
    pieces += [write.slice(x, dim, end, length)] if end < length else []
    return write(aten.cat.default, pieces, dim)


_PRODUCTS = {
    aten.linear.default: _linear,
    aten.convolution.default: _convolution,
    **{op.default: _matmul for op in (aten.matmul, aten.mm, aten.bmm, aten.addmm)},
}
