"""Ops that have a complex argument or result, and Fourier transforms."""

from collections.abc import Sequence
from typing import Any

from tilewright._tensor.ops import bits, complex_numbers, signal
from tilewright._tensor.values import Complex, Size, Value
from tilewright._torch.op import AtenOp
from tilewright._torch.ops.shapes import pad_constant
from tilewright._torch.registry import lowers, lowers_complex

lowers_complex("pow")(complex_numbers.power)
lowers_complex("where.self")(complex_numbers.where)
lowers_complex("scalar_tensor")(complex_numbers.full)
lowers_complex("matmul", "mm", "bmm", "mv", "dot")(complex_numbers.matmul)
lowers_complex("linear")(complex_numbers.linear)
lowers_complex("abs")(complex_numbers.magnitude)
lowers_complex("angle")(complex_numbers.angle)
lowers_complex("view_as_real")(complex_numbers.view_as_real)
lowers_complex("view_as_complex")(complex_numbers.view_as_complex)
lowers_complex("view.dtype", "view_copy.dtype")(bits.reinterpret_complex)
lowers_complex("_fft_r2c")(signal.real_fft)
lowers_complex("_fft_c2c")(signal.complex_fft)
lowers_complex("_fft_c2r")(signal.inverse_real_fft)

_OTHER_NAMES = {"_to_copy": "copy", "_conj": "conj", "_conj_physical": "conj"}


@lowers_complex(*_OTHER_NAMES, "neg", "exp", "reciprocal", "sqrt", "log", "sgn", "sin", "cos")
def unary(op: AtenOp, x: Any) -> Any:
    return complex_numbers.unary(op, _OTHER_NAMES.get(op.word, op.word), x)


@lowers_complex("mul", "div", "complex", "polar")
def binary(op: AtenOp, a: Any, b: Any) -> Complex:
    return complex_numbers.binary(op, op.word, a, b)


@lowers_complex("add", "sub")
def add(op: AtenOp, a: Any, b: Any, *, alpha: complex) -> Complex:
    return complex_numbers.add(op, a, b, alpha, subtracts=op.word == "sub")


@lowers_complex("copy")
def copy(op: AtenOp, destination: Any, x: Any, non_blocking: bool) -> Any:
    return complex_numbers.unary(op, "copy", x)


@lowers_complex("full", "full_like", "fill.Scalar")
def full(op: AtenOp, shape: Any, number: complex) -> Complex:
    return complex_numbers.full(op, number)


@lowers_complex("constant_pad_nd")
def pad(op: AtenOp, x: Complex, widths: Sequence[Size], fill: complex) -> Complex:
    return Complex(
        pad_constant(op, x.real, widths, fill.real), pad_constant(op, x.imag, widths, fill.imag)
    )


@lowers_complex("einsum")
def einsum(op: AtenOp, equation: str, tensors: Sequence[Any], *, path: Any) -> Complex:
    return complex_numbers.einsum(op, equation, tensors)


@lowers_complex("stft.default")
@lowers("stft.default")
def stft(
    op: AtenOp,
    x: Any,
    points: int,
    hop: int | None,
    length: int | None,
    window: Any,
    normalized: bool,
    onesided: Any,
    return_complex: Any,
) -> Any:
    return signal.stft(op, x, points, hop, length, window, normalized)


@lowers("unfold_backward", moves=True)
def overlap_add(op: AtenOp, frames: Value, shape: Any, dim: int, size: int, step: int) -> Value:
    return signal.overlap_add(op, frames, dim, size, step)
