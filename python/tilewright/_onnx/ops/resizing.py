"""Resize and GridSample."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import cast

import numpy as np

import tilewright as tw
from tilewright._onnx import registry
from tilewright._onnx.node import Node, chosen, dimensions
from tilewright._onnx.registry import Numbers, Sizes, lowers
from tilewright._tensor.builder import Op
from tilewright._tensor.ops import grid_sample, resize
from tilewright._tensor.ops.resize import Line, Side
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import Expr, is_float, real_for
from tilewright._tensor.values import Index, Size, Value, divisor, holds, replaced, settled

_ROUNDINGS: dict[str, Callable[[Expr, Size], Expr]] = {
    "floor": lambda over, under: over // under,
    "ceil": lambda over, under: -(-over // under),
    "round_prefer_floor": lambda over, under: -((under - 2 * over) // (2 * under)),
    "round_prefer_ceil": lambda over, under: (2 * over + under) // (2 * under),
}


@dataclass(eq=False)
class _Side:
    """One dimension that is resized. A pixel of the result spans over / under of the source's."""

    d: int
    size: Size
    outputs: Size
    over: Size
    under: Size

    def line(self, transformation: str) -> Line:
        over, under = self.over, self.under
        has_gaps = settled(tw.clamp(self.outputs - 1, 0, 1))
        excess = self.size * under - self.outputs * over
        lines = {
            "asymmetric": Line(over, 0, under),
            "half_pixel": Line(2 * over, over - under, 2 * under),
            "half_pixel_symmetric": Line(2 * over, over - under + excess, 2 * under),
            "pytorch_half_pixel": Line(2 * over, (over - under) * has_gaps, 2 * under),
            "tf_half_pixel_for_nn": Line(2 * over, over, 2 * under),
            "align_corners": Side(self.d, self.size, self.outputs, None).line(align_corners=True),
        }
        return cast(Line, chosen("coordinate_transformation_mode", transformation, lines))


def _by_scale(d: int, size: Size, scale: float) -> _Side:
    if not 0 < scale < 2**20:
        raise Refusal(f"has the scale {scale}")
    ratio = Fraction(scale).limit_denominator(1 << 12)  # An f32 of 0.6 stands for 3 / 5.
    ratio = ratio if np.float32(ratio) == np.float32(scale) else Fraction(scale)
    outputs = size * ratio.numerator // ratio.denominator
    if isinstance(size, int):  # Runtimes take this product in f32.
        outputs = int(np.float32(size) * np.float32(scale))
    return _Side(d, size, settled(outputs), ratio.denominator, ratio.numerator)


def _by_sizes(x: Value, dims: Sequence[int], sizes: Sequence[Size], policy: str) -> list[_Side]:
    sides = [Side(d, x.shape[d], size, None) for d, size in zip(dims, sizes, strict=True)]
    pick = {"stretch": None, "not_larger": min, "not_smaller": max}
    if (extreme := chosen("keep_aspect_ratio_policy", policy, pick)) is None:
        return [_Side(it.d, it.size, it.outputs, *it.ratio()) for it in sides]
    if not all(isinstance(it.size, int) and isinstance(it.outputs, int) for it in sides):
        raise Refusal("keeps the aspect ratio only of fixed sizes. Fix the dims")
    scale = extreme(Fraction(it.outputs, it.size) for it in sides)
    return [
        _Side(it.d, it.size, int(scale * it.size + 0.5), scale.denominator, scale.numerator)
        for it in sides
    ]


@lowers("Resize")
def resize_image(
    node: Node,
    x: Value,
    roi: Value | None,
    scales: Numbers,
    sizes: Sizes,
    *,
    mode: str,
    axes: list[int] | None,
    coordinate_transformation_mode: str = "asymmetric",
    nearest_mode: str = "",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    antialias: int = 0,
    keep_aspect_ratio_policy: str = "stretch",
    extrapolation_value: float = 0,
) -> Value:
    """`roi` and `extrapolation_value` concern only tf_crop_and_resize, which is refused. The
    defaults here are those of opset 10, whose second input is the scales.
    """
    if node.version < 11:
        scales = roi and registry.listed(node, roi, "scales", is_fixed=True)
    dims = dimensions(range(x.rank) if axes is None else axes, x.rank)
    if sizes:
        sides = _by_sizes(x, dims, sizes, keep_aspect_ratio_policy)
    else:
        sides = [_by_scale(d, x.shape[d], it) for d, it in zip(dims, scales or (), strict=True)]
    lines = {it: it.line(coordinate_transformation_mode) for it in sides}
    return _resized(node, x, lines, mode, nearest_mode, cubic_coeff_a, exclude_outside, antialias)


@lowers("Upsample")
def upsample(node: Node, x: Value, scales: Numbers, *, mode: str) -> Value:
    sides = (_by_scale(d, *it) for d, it in enumerate(zip(x.shape, scales or (), strict=True)))
    return _resized(node, x, {it: it.line("asymmetric") for it in sides}, mode)


def _resized(
    node: Node,
    x: Value,
    lines: Mapping[_Side, Line],
    mode: str,
    rounding: str = "",
    cubic_a: float = 0,
    skips_outside: int = 0,
    antialias: int = 0,
) -> Value:
    changed = {it: line for it, line in lines.items() if not _is_unchanged(it)}
    shape = list(x.shape)
    for side in changed:
        shape[side.d] = side.outputs
    op = node.op(shape, x.dtype, x.order)
    if mode == "nearest":
        return _nearest(op, x, changed, rounding)
    if not is_float(x.dtype):
        raise Refusal("blends only floats. Cast its input first")
    taps, kernel = chosen(
        "mode",
        mode,
        {
            "linear": (resize.linear_taps, resize.linear_kernel()),
            "cubic": (lambda it: resize.cubic_taps(it, cubic_a), resize.cubic_kernel(cubic_a)),
        },
    )
    real = real_for(x.dtype)
    if not skips_outside and not antialias:
        read = op.padded(x, tw.pad_edge)
        for side, line in reversed(changed.items()):
            read = resize.blended(read, side.d, line, taps, real)
        return op.result(read)
    for side, line in changed.items():
        if antialias and not (isinstance(side.over, int) and isinstance(side.under, int)):
            raise Refusal("antialiases only by a fixed scale. Fix the dims")
        stretch = max(side.over / side.under, 1) if antialias else 1
        one_side = node.step("side", replaced(x.shape, side.d, side.outputs), real, x.order)
        x = resize.windowed(one_side, x, side.d, line, kernel, stretch, bool(skips_outside))
    return op.result(x.read)


def _is_unchanged(side: _Side) -> bool:
    return holds(side.over == side.under) and holds(side.size == side.outputs)


def _nearest(op: Op, x: Value, lines: Mapping[_Side, Line], rounding: str) -> Value:
    """Opset 10 has no `rounding`. It rounds up where it shrinks, and down where it enlarges."""

    def read(at: Index) -> Expr:
        for side, line in lines.items():
            mode = rounding or ("ceil" if holds(side.over > side.under) else "floor")
            pixel = chosen("nearest_mode", mode, _ROUNDINGS)(
                at[side.d] * line.step + line.start, divisor(line.under)
            )
            at = replaced(at, side.d, tw.clamp(pixel, 0, side.size - 1))
        return x.read(at)

    read(op.axes(op.shape))  # A view is read later, when a refusal would name another node.
    return op.view(read, x)


@lowers("GridSample")
def sample(
    node: Node, x: Value, grid: Value, *, mode: str, padding_mode: str, align_corners: int
) -> Value:
    modes = {"bilinear": "linear", "bicubic": "cubic"}
    how = chosen("mode", mode, modes | {it: it for it in ("nearest", *modes.values())})
    chosen("padding_mode", padding_mode, dict.fromkeys(("zeros", "border", "reflection")))
    if not is_float(x.dtype) or x.rank > 5:
        raise Refusal("samples only floats, in up to three dimensions")
    node.equal(grid.shape[-1], x.rank - 2)
    op = node.op([node.equal(x.shape[0], grid.shape[0]), x.shape[1], *grid.shape[1:-1]], x.dtype)
    return grid_sample.grid_sample(op, x, grid, how, padding_mode, bool(align_corners))
