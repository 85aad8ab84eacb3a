"""Fourier transforms, which all go to tw.fft and its relatives."""

from collections.abc import Callable, Sequence
from typing import Any

import tilewright as tw
from tilewright._tensor.builder import Op, held_in
from tilewright._tensor.ops.complex_numbers import from_parts, parts_of, times
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import Expr
from tilewright._tensor.values import Complex, Index, Size, Value, as_pairs, holds, replaced


def _transformed(
    op: Op, transform: Callable[..., Any], x: Any, dims: Sequence[int], scale: int, *length: Size
) -> Any:
    """`scale` is 0, 1 or 2, and means a factor of 1, 1 / sqrt(n) or 1 / n."""
    norms = ("backward", "ortho", "forward")
    norm = norms[scale if transform in (tw.fft, tw.rfft) else 2 - scale]
    tensors = (op.stored(x.real), op.stored(x.imag)) if isinstance(x, Complex) else op.stored(x)
    try:
        result = transform(tensors, *length, dims=dims, norm=norm, name=op.name() + "_")
    except tw.AlgorithmError as error:
        raise Refusal(f"fails: {str(error).partition(': ')[2].rstrip('.')}") from None
    order = tuple(range(len(result.shape if length else result[0].shape)))
    return held_in(result, order) if length else Complex(*(held_in(it, order) for it in result))


def _with_every_bin(x: Complex, dims: Sequence[int], points: Size) -> Complex:
    """Completes the transform of a real tensor, whose bin -k is the conjugate of its bin k."""
    shape = tuple(replaced(x.real.shape, dims[-1], points))

    def part(kept: Value, sign: int) -> Value:
        def read(at: Index) -> Expr:
            k = at[dims[-1]]
            is_kept = 2 * k <= points
            source = replaced(at, dims[-1], tw.minimum(tw.minimum(k, points - k), points // 2))
            opposite = [-i % shape[d] if d in dims[:-1] else i for d, i in enumerate(source)]
            return tw.select(is_kept, kept.read(source), sign * kept.read(opposite))

        return Value(shape, kept.dtype, read, kept.order)

    return Complex(part(x.real, 1), part(x.imag, -1))


def _finished(op: Op, x: Complex) -> Complex:
    return Complex(op.result(x.real.read), op.result(x.imag.read))


def real_fft(op: Op, x: Value, dims: Sequence[int], scale: int, onesided: bool) -> Complex:
    bins = _transformed(op, tw.rfft, x, dims, scale)
    return _finished(op, bins if onesided else _with_every_bin(bins, dims, x.shape[dims[-1]]))


def complex_fft(op: Op, x: Complex, dims: Sequence[int], scale: int, forward: bool) -> Complex:
    return _finished(
        op, _transformed(op, tw.fft if forward else tw.ifft, x, dims, scale) if dims else x
    )


def inverse_real_fft(op: Op, x: Complex, dims: Sequence[int], scale: int, points: Size) -> Value:
    def needed(part: Value) -> Value:
        shape = tuple(replaced(part.shape, dims[-1], points // 2 + 1))
        return Value(shape, part.dtype, part.read, part.order)

    bins = Complex(needed(x.real), needed(x.imag))
    return op.result(_transformed(op, tw.irfft, bins, dims, scale, points).read)


def stft(
    op: Op,
    x: Value | Complex,
    points: int,
    hop: int | None,
    length: int | None,
    window: Value | Complex | None,
    normalized: bool,
) -> Any:
    step, width = hop or points // 4, length or points
    rank = x.real.rank if isinstance(x, Complex) else x.rank
    *batch, bins, frames = op.shape[: rank + 1]

    def windowed(at: Index) -> tuple[Expr, Expr]:
        sample = parts_of(x, [*at[:-2], at[-2] * step + at[-1]], op.dtype)
        k = at[-1] - (points - width) // 2
        taper = (
            (1.0, 0.0)
            if window is None
            else parts_of(window, [tw.clamp(k, 0, width - 1)], op.dtype)
        )
        real, imag = (tw.select((k >= 0) & (k < width), it, 0) for it in taper)
        return times(sample, (real, imag)) if is_complex else (sample[0] * real, 0)

    is_complex = isinstance(x, Complex) or isinstance(window, Complex)
    rows = op.reshaped([*batch, frames, points])
    if is_complex:
        y = _transformed(op, tw.fft, from_parts(rows, windowed), [rank], normalized)
    else:
        y = _transformed(op, tw.rfft, rows.result(lambda at: windowed(at)[0]), [rank], normalized)
        y = _with_every_bin(y, [rank], points) if bins > points // 2 + 1 else y
    if op.is_complex:
        return from_parts(op, lambda at: parts_of(y, [*at[:-2], at[-1], at[-2]], op.dtype))
    pairs = as_pairs(y, y.real.order)
    return op.result(lambda at: pairs.read([*at[:-3], at[-2], at[-3], at[-1]]))


def overlap_add(op: Op, frames: Value, dim: int, size: int, step: int) -> Value:
    """Adds up frames that overlap, as istft does. Each result gathers from the frames that cover
    it, of which there are at most size / step. The other dimensions of `frames` broadcast.
    """
    if op.rank == 0:
        return op.result(lambda at: frames.read([0]))
    d, samples = dim % op.rank, op.padded(frames)
    (back,) = op.axes([-(-size // step)], "r")

    def total(at: Index) -> Expr:
        frame, offset = at[d] // step - back, at[d] % step + back * step
        rows = [0 if holds(extent == 1) else i for i, extent in zip(at, frames.shape, strict=False)]
        return tw.sum(back, samples([*replaced(rows, d, frame), offset]))

    return op.result(op.func("total", op.shape, total, op.order).read)
