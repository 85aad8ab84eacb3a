"""Products of 8-bit floats, and products with 4-bit weights."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from served.case import Case, Maker

BF16, FP8 = torch.bfloat16, torch.float8_e4m3fn
BLOCK = 128


def _fp8(*shape: int) -> Tensor:
    return torch.randn(shape).to(FP8)


def fp8_by_rows(m: int, n: int, k: int) -> Case:
    x, w, row_scales, column_scales = _fp8(m, k), _fp8(n, k), torch.rand(m, 1), torch.rand(1, n)
    return Case(
        lambda x, rows, w, columns: (x.float() @ w.float().T * rows * columns).to(BF16),
        (x, row_scales, w, column_scales),
        weights=2,
        exact=lambda: x.double() @ w.double().T * row_scales * column_scales,
        peers={
            "scaled_mm": lambda: torch._scaled_mm(x, w.T, row_scales, column_scales, out_dtype=BF16)
        },
        flops=2 * m * n * k,
    )


def fp8_by_blocks(m: int, n: int, k: int) -> Case:
    """x has a scale for each 1 x 128, and w for each 128 x 128."""
    x, w = _fp8(m, k), _fp8(n, k)
    x_scales, w_scales = torch.rand(k // BLOCK, m).T, torch.rand(n // BLOCK, k // BLOCK)

    def product(x: Tensor, x_scales: Tensor, w: Tensor, w_scales: Tensor) -> Tensor:
        left = x.to(x_scales.dtype) * x_scales.repeat_interleave(BLOCK, 1)
        spread = w_scales.repeat_interleave(BLOCK, 0).repeat_interleave(BLOCK, 1)
        return left @ (w.to(w_scales.dtype) * spread).T

    return Case(
        lambda *inputs: product(*inputs).to(BF16),
        (x, x_scales, w, w_scales),
        weights=2,
        exact=lambda: product(x, x_scales.double(), w, w_scales.double()),
        peers={"scaled_mm": lambda: torch._scaled_mm(x, w.T, x_scales, w_scales.T, out_dtype=BF16)},
        flops=2 * m * n * k,
    )


def _unpacked(packed: Tensor, scales: Tensor) -> Tensor:
    codes = torch.stack((packed >> 4, packed & 15), -1).view(*scales.shape, BLOCK)
    return ((codes.to(scales.dtype) - 8) * scales[..., None]).flatten(1)


def int4_weights(m: int, n: int, k: int) -> Case:
    """A byte has two weights, the first in its upper half, and 128 weights have one scale."""
    x, scales = torch.randn(m, k, dtype=BF16), torch.randn(n, k // BLOCK, dtype=BF16)
    packed = torch.randint(256, (n, k // 2), dtype=torch.uint8)
    wide = _unpacked(packed, scales)
    peers = {"bf16_weights": lambda: F.linear(x, wide)}
    if x.is_cuda:
        tiled = torch._convert_weight_to_int4pack(packed, 8)
        with_zeros = torch.stack((scales.T, torch.zeros_like(scales.T)), -1).contiguous()
        peers["int4pack_mm"] = lambda: torch._weight_int4pack_mm(x, tiled, BLOCK, with_zeros)
    return Case(
        lambda x, packed, scales: F.linear(x, _unpacked(packed, scales)),
        (x, packed, scales),
        weights=2,
        peers=peers,
        baseline="bf16_weights",
        flops=2 * m * n * k,
    )


def _sized(make: Callable[[int, int, int], Case], m: int, n: int, k: int) -> Maker:
    return lambda tiny: make(min(m, 24), BLOCK, 2 * BLOCK) if tiny else make(m, n, k)


QUANTISED = {
    "fp8_rows_4096": _sized(fp8_by_rows, 4096, 7168, 4096),
    "fp8_rows_64": _sized(fp8_by_rows, 64, 14336, 8192),
    "fp8_blocks_4096": _sized(fp8_by_blocks, 4096, 7168, 4096),
    "int4_1": _sized(int4_weights, 1, 28672, 8192),
    "int4_16": _sized(int4_weights, 16, 28672, 8192),
    "int4_128": _sized(int4_weights, 128, 28672, 8192),
}
