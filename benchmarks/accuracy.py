"""The numerics rule: the RMS error against float64 is at most 4 times eager's, or 4 ulp."""

import math
from collections.abc import Callable

import torch
from torch import Tensor


def in_float64(function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    # cuDNN would otherwise autotune float64 kernels too.
    with torch.backends.cudnn.flags(enabled=False):
        return function(*(x.double() if x.is_floating_point() else x for x in inputs))


def _rms(values: Tensor) -> float:
    return values.square().mean().sqrt().item()


def share_of_allowed_error(ours: Tensor, eager: Tensor, exact: Tensor) -> float:
    """Our RMS error divided by the allowed error: at most 1 if right, NaN if `ours` has a NaN."""
    if (ours.shape, ours.dtype) != (eager.shape, eager.dtype):
        raise ValueError(
            f"got {ours.dtype} {list(ours.shape)}, but eager has {eager.dtype} {list(eager.shape)}"
        )
    if not eager.is_floating_point():  # Indices, such as argmax gives, allow no error.
        return 0.0 if torch.equal(ours, eager) else math.inf
    number = torch.finfo(eager.dtype)
    last_place = exact.abs().clamp(min=number.tiny).log2().floor().exp2() * number.eps
    allowed = 4 * max(_rms(eager.double() - exact), _rms(last_place))
    return _rms(ours.double() - exact) / allowed
