"""Pools whose window, stride or padding is a dynamic size, as in avg_pool2d(x, x.shape[2:]).

ATen's pools take plain integers, so tracing one would fix that size. A trace records a twin of the
op instead, which takes SymInts. The twin has the same name in another namespace, and so has the
same lowering.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._pytree import tree_leaves

from tilewright._torch.ops.layers import per_side
from tilewright._torch.registry import TWINS
from tilewright._torch.tensors import order_of

_WINDOW = "Tensor x, SymInt[] kernel, SymInt[] stride, SymInt[] padding"
_twins = torch.library.Library(TWINS, "DEF")


def _empty_result(x: Tensor, *settings: Any, ceil_mode: bool) -> Tensor:
    """`settings` are the kernel, the stride, the padding and the dilation, each for every side."""
    shape = list(x.shape)
    for d, (size, step, pad, gap) in enumerate(zip(*settings, strict=True), -len(settings[0])):
        span = gap * (size - 1) + 1
        last_start = shape[d] + 2 * pad - span
        if ceil_mode:
            # The last window may overhang, but must start before the padding on the right. This is
            # min(step, span - pad) - 1, on which sym_min would add a guard.
            last_start += (step + span - pad - abs(step - span + pad)) // 2 - 1
        for least in (size - 1, step - 1, pad, span - 2 * pad, last_start):
            torch._check(least >= 0, lambda: "the pool's window, stride or padding does not fit")
        shape[d] = last_start // step + 1
    return torch.empty_permuted(shape, order_of(x), dtype=x.dtype, device=x.device)


def _fake_average(x: Tensor, kernel: Any, stride: Any, pad: Any, ceil_mode: bool, *_: Any) -> Any:
    return _empty_result(x, kernel, stride, pad, [1] * len(kernel), ceil_mode=ceil_mode)


def _fake_max(x: Tensor, *settings: Any) -> tuple[Tensor, Tensor]:
    y = _empty_result(x, *settings[:-1], ceil_mode=settings[-1])
    return y, torch.empty_like(y, dtype=torch.int64)


def _stride(given: Any, kernel: Any) -> Any:
    is_left_out = given is None or (isinstance(given, list | tuple) and not given)
    return kernel if is_left_out else given


def _twin(name: str, rest_of_schema: str, fake: Callable[..., Any]) -> Any:
    _twins.define(f"{name}({_WINDOW}, {rest_of_schema}")
    torch.library.register_fake(f"{TWINS}::{name}", fake, lib=_twins)
    return getattr(getattr(torch.ops, TWINS), name).default


def _substitutes(sides: int) -> dict[Any, Callable[..., Any]]:
    average_twin = _twin(
        f"avg_pool{sides}d",
        "bool ceil, bool counts_padding, int? divisor) -> Tensor",
        _fake_average,
    )
    max_twin = _twin(
        f"max_pool{sides}d_with_indices", "SymInt[] gap, bool ceil) -> (Tensor, Tensor)", _fake_max
    )

    def average(
        input: Tensor,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Any:
        window = (kernel_size, _stride(stride, kernel_size), padding)
        settings = (per_side(it, sides) for it in window)
        return average_twin(input, *settings, ceil_mode, count_include_pad, divisor_override)

    def greatest(
        input: Tensor,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        window = (kernel_size, _stride(stride, kernel_size), padding, dilation)
        both = max_twin(input, *(per_side(it, sides) for it in window), ceil_mode)
        return both if return_indices else both[0]

    name = f"max_pool{sides}d"
    return {
        getattr(functional, f"avg_pool{sides}d"): average,
        getattr(functional, name): greatest,
        getattr(torch, name): greatest,
        getattr(functional, f"{name}_with_indices"): functools.partial(
            greatest, return_indices=True
        ),
    }


_SUBSTITUTES = _substitutes(1) | _substitutes(2) | _substitutes(3)


def dynamic_pool_for(func: Any, args: Any, kwargs: dict[str, Any]) -> Callable[..., Any] | None:
    """The substitute for this call, if it is a pool with a dynamic size among its settings."""
    if func not in _SUBSTITUTES:
        return None
    # A torch.Size is no container to PyTorch's tree functions.
    settings = [list(it) if isinstance(it, tuple) else it for it in (*args, *kwargs.values())]
    is_dynamic = any(isinstance(it, torch.SymInt) for it in tree_leaves(settings))
    return _SUBSTITUTES[func] if is_dynamic else None
