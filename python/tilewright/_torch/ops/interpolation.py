"""`interpolate` in the linear and cubic modes, and `grid_sample`."""

from typing import Any

from tilewright._tensor.ops import grid_sample, resize
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import is_float
from tilewright._tensor.values import Value
from tilewright._torch.op import AtenOp
from tilewright._torch.ops.resized_sides import resizing_of
from tilewright._torch.registry import lowers


@lowers("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d", "upsample_bicubic2d")
def interpolate(op: AtenOp, x: Value, shape: Any, align_corners: bool, *scales: Any) -> Value:
    resizing = resizing_of(op, x, scales)
    taps = resize.cubic_taps if "cubic" in op.word else resize.linear_taps
    return resize.interpolate(op, x, resizing.sides, align_corners, taps, resizing.ignores_factor)


@lowers("_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa")
def antialiased(op: AtenOp, x: Value, shape: Any, align_corners: bool, *scales: Any) -> Value:
    if not is_float(op.dtype):
        raise Refusal("takes only floats with antialias=True. Convert with .float()")
    resizing, is_cubic = resizing_of(op, x, scales), "cubic" in op.word
    return resize.antialiased(
        op, x, resizing.sides, align_corners, is_cubic, resizing.ignores_factor
    )


@lowers("grid_sampler_3d")
def sample_volume(op: AtenOp, x: Value, grid: Value, mode: int, padding: int, align: bool) -> Value:
    """PyTorch decomposes the op on images itself."""
    how, outside = "nearest" if mode == 1 else "linear", ("zeros", "border", "reflection")[padding]
    return grid_sample.grid_sample(op, x, grid, how, outside, align)
