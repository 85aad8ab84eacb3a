"""Fourier transforms. A last dimension of 2 holds a complex number, and one of 1 a real number."""

from tilewright._onnx.node import Node, dimension
from tilewright._onnx.ops.shapes import permuted
from tilewright._onnx.registry import Numbers, Sizes, lowers
from tilewright._tensor.ops import creation, joins, signal
from tilewright._tensor.origins import Refusal
from tilewright._tensor.values import (
    Complex,
    Value,
    as_complex,
    as_pairs,
    holds,
    is_one,
    replaced,
    settled,
)

_UNSCALED, _BY_LENGTH = 0, 2


def _signal(x: Value) -> Value | Complex:
    if not is_one(x.shape[-1]) and not holds(x.shape[-1] == 2):
        raise Refusal("needs a last dimension of 1 or 2")
    parts = as_complex(x)
    return parts.real if is_one(x.shape[-1]) else parts


@lowers("DFT")
def transform(
    node: Node, x: Value, length: Sizes, axis: Numbers, *, inverse: int, onesided: int
) -> Value:
    d = dimension(axis[0] if axis else -2, x.rank)
    is_to_real = inverse and onesided
    points = length[0] if length else 2 * (x.shape[d] - 1) if is_to_real else x.shape[d]
    bins = settled(points // 2 + 1)
    fitted = node.step("input", replaced(x.shape, d, bins if is_to_real else points), x.dtype)
    given = _signal(joins.pad(fitted, x, [0] * x.rank))
    outputs = bins if onesided and not inverse else points
    op = node.step("part", replaced(x.shape[:-1], d, outputs), x.dtype)
    if isinstance(given, Value) and not inverse:
        y = signal.real_fft(op, given, [d], _UNSCALED, bool(onesided))
    else:
        if isinstance(given, Value):
            given = Complex(given, creation.filled(node.step("zero", given.shape, x.dtype), 0))
        if is_to_real:
            real = signal.inverse_real_fft(op, given, [d], _BY_LENGTH, points)
            return node.op([*op.shape, 1], x.dtype).view(lambda at: real.read(at[:-1]), real)
        if onesided:
            raise Refusal("is one-sided only for a real input")
        y = signal.complex_fft(op, given, [d], _BY_LENGTH if inverse else _UNSCALED, not inverse)
    return as_pairs(y, op.order)


@lowers("STFT")
def short_time_transform(
    node: Node, x: Value, step: Numbers, window: Value | None, length: Numbers, *, onesided: int
) -> Value:
    points = length[0] if length else window.shape[0] if window else x.shape[1]
    given = _signal(x)
    if not isinstance(points, int) or step[0] < 1 or (onesided and isinstance(given, Complex)):
        raise Refusal("needs a fixed frame, a positive step, and a real input if it is one-sided")
    if window is not None:
        node.equal(window.shape[0], points)
    frames = (x.shape[1] - points) // step[0] + 1
    node.require_positive(frames, "a signal that is as long as a frame")
    op = node.step("", [x.shape[0], points // 2 + 1 if onesided else points, frames, 2], x.dtype)
    return permuted(
        node, signal.stft(op, given, points, step[0], None, window, False), [0, 2, 1, 3]
    )
