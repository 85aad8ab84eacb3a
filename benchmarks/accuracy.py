"""The numerics rule: an RMS error against float64 within 4 times that of eager, or 4 ulp."""

from collections.abc import Callable

import torch
from torch import Tensor


def in_float64(function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    with torch.backends.cudnn.flags(enabled=False):  # Or it would tune for float64 too.
        return function(*(x.double() if x.is_floating_point() else x for x in inputs))


def _rms(values: Tensor) -> float:
    return values.square().mean().sqrt().item()


def share_of_allowed_error(ours: Tensor, eager: Tensor, exact: Tensor) -> float:
    """At most 1 for a right result. NaN if `ours` holds one."""
    if (ours.shape, ours.dtype) != (eager.shape, eager.dtype):
        raise ValueError(
            f"got {ours.dtype} {list(ours.shape)}, but eager has {eager.dtype} {list(eager.shape)}"
        )
    number = torch.finfo(eager.dtype)
    last_place = exact.abs().clamp(min=number.tiny).log2().floor().exp2() * number.eps
    allowed = 4 * max(_rms(eager.double() - exact), _rms(last_place))
    return _rms(ours.double() - exact) / allowed
