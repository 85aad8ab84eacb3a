"""Conversions to and from quantised integers, and products of such integers."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import onnx

import tilewright as tw
from tilewright._onnx.element_types import type_numbered
from tilewright._onnx.node import Node, dimension
from tilewright._onnx.ops.layers import product_shape
from tilewright._onnx.ops.windows import Ints, Sliding, convolved
from tilewright._onnx.registry import lowers
from tilewright._tensor.builder import Op
from tilewright._tensor.ops import products
from tilewright._tensor.types import Expr, bytes_of, is_float, limits_of
from tilewright._tensor.values import Index, Read, Value, count, holds, replaced

Maybe = Value | None


def _spread(node: Node, parameter: Maybe, x: Value, axis: int, block_size: int = 0) -> Read:
    """Reads the scale or the zero point of each element of x. There is one for the whole tensor,
    one for each position along `axis`, or one for each block of positions along it.
    """
    if parameter is None or holds(count(parameter.shape) == 1):
        return lambda at: 0 if parameter is None else parameter.read([0] * parameter.rank)
    d = dimension(axis, x.rank)
    if block_size == 0:
        (size,) = parameter.shape
        node.equal(size, x.shape[d])
        return lambda at: parameter.read([at[d]])
    blocks = replaced(x.shape, d, (x.shape[d] + block_size - 1) // block_size)
    for sizes in zip(parameter.shape, blocks, strict=True):
        node.equal(*sizes)
    return lambda at: parameter.read(replaced(at, d, at[d] // block_size))


def _exactly(value: Expr, dtype: tw.Type) -> Expr:
    """Rounds to `dtype`, even in the reference interpreter. The last bit of a scale or a quotient
    decides which way a tie goes.
    """
    word = {2: tw.u16, 4: tw.u32, 8: tw.i64}[bytes_of(dtype)]
    return tw.bit_cast(dtype, tw.bit_cast(word, tw.cast(dtype, value)))


def _saturated(real: Expr, zero: Expr, dtype: tw.Type) -> Expr:
    limits = limits_of(dtype)
    return tw.clamp(tw.round(real) + zero, limits.min, limits.max)


@lowers("QuantizeLinear")
def quantise(
    node: Node,
    x: Value,
    scale: Value,
    zero: Maybe,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Value:
    """`saturate` concerns only types that are refused."""
    dtype = zero.dtype if zero else type_numbered(output_dtype or onnx.TensorProto.UINT8)
    real = (
        type_numbered(precision) if precision else scale.dtype if is_float(scale.dtype) else tw.f32
    )
    step, offset = (_spread(node, it, x, axis, block_size) for it in (scale, zero))
    return node.like(x, dtype).result(
        lambda at: _saturated(
            _exactly(x.read(at) / _exactly(step(at), scale.dtype), real), offset(at), dtype
        )
    )


@lowers("DequantizeLinear")
def dequantise(
    node: Node,
    x: Value,
    scale: Value,
    zero: Maybe,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    step, offset = (_spread(node, it, x, axis, block_size) for it in (scale, zero))
    op = node.like(x, type_numbered(output_dtype) if output_dtype else scale.dtype)
    return op.result(lambda at: (tw.cast(tw.i32, x.read(at)) - offset(at)) * step(at))


def _centred(node: Node, role: str, x: Value, zero: Maybe, axis: int) -> Value:
    """x minus its zero point, which an i16 holds."""
    if zero is None or node.constants.number(zero) == 0:
        return x
    offset = _per_line(node, zero, x, axis)
    op = node.step(role, x.shape, tw.i16, x.order)
    return op.result(lambda at: tw.cast(tw.i16, x.read(at)) - offset(at))


def _per_line(node: Node, parameter: Value, x: Value, axis: int) -> Read:
    """Like `_spread`. A matmul's parameter may also have its operand's rank, and broadcast."""
    if parameter.rank < 2:
        return _spread(node, parameter, x, axis)
    node.fits(parameter, x.shape)
    return parameter.__getitem__


def _integer_product(make: Callable[..., Op], node: Node, *operands: Any) -> Value:
    a, b, a_zero, b_zero = operands
    a, b = _centred(node, "a", a, a_zero, -2), _centred(node, "b", b, b_zero, -1)
    return products.matmul(make(product_shape(node, a, b), tw.i32), a, b)


@lowers("MatMulInteger")
def integer_matmul(node: Node, a: Value, b: Value, a_zero: Maybe, b_zero: Maybe) -> Value:
    return _integer_product(node.op, node, a, b, a_zero, b_zero)


def _requantised(node: Node, total: Value, scales: Sequence[Read], zero: Value) -> Value:
    """`scales` are those of the two operands and of the result."""

    def element(at: Index) -> Expr:
        left, right, own = (tw.cast(tw.f32, scale(at)) for scale in scales)
        real = total.read(at) * tw.cast(tw.f32, left * right / own)
        return _saturated(real, zero[[0] * zero.rank], zero.dtype)

    node.equal(count(zero.shape), 1)
    return node.like(total, zero.dtype).result(element)


@lowers("QLinearMatMul")
def quantised_matmul(
    node: Node,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    scale: Value,
    zero: Value,
) -> Value:
    total = _integer_product(functools.partial(node.step, "sum"), node, a, b, a_zero, b_zero)
    scales = [
        _per_line(node, it, total, d) for it, d in ((a_scale, -2), (b_scale, -1), (scale, -2))
    ]
    return _requantised(node, total, scales, zero)


@lowers("ConvInteger")
def integer_convolution(
    node: Node,
    x: Value,
    w: Value,
    x_zero: Maybe,
    w_zero: Maybe,
    *,
    strides: Ints,
    dilations: Ints,
    pads: Ints,
    auto_pad: str,
    group: int,
    kernel_shape: Ints,
) -> Value:
    operands = _centred(node, "x", x, x_zero, 1), _centred(node, "w", w, w_zero, 0), None
    sliding = Sliding(strides, dilations, pads, auto_pad)
    return convolved(node, node.op, tw.i32, operands, sliding, group, kernel_shape)


@lowers("QLinearConv")
def quantised_convolution(
    node: Node,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    w: Value,
    w_scale: Value,
    w_zero: Value,
    scale: Value,
    zero: Value,
    bias: Maybe,
    *,
    strides: Ints,
    dilations: Ints,
    pads: Ints,
    auto_pad: str,
    group: int,
    kernel_shape: Ints,
) -> Value:
    operands = _centred(node, "x", x, x_zero, 1), _centred(node, "w", w, w_zero, 0), bias
    sliding, make = Sliding(strides, dilations, pads, auto_pad), functools.partial(node.step, "sum")
    total = convolved(node, make, tw.i32, operands, sliding, group, kernel_shape)
    scales = [_spread(node, it, total, 1) for it in (x_scale, w_scale, scale)]
    return _requantised(node, total, scales, zero)
