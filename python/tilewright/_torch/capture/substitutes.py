"""Replacements for the PyTorch functions whose own trace would differ from what eager does."""

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.modules import transformer
from torch.utils._pytree import tree_map

from tilewright._tensor.values import channels_last
from tilewright._torch.capture import indexing
from tilewright._torch.capture.dynamic_pools import dynamic_pool_for
from tilewright._torch.capture.sliding_caches import sliding_caches_counting_in_tensors
from tilewright._torch.capture.threads import replaced_here
from tilewright._torch.recurrent_layers import RECURRENT_LAYERS
from tilewright._torch.tensors import order_of


def _max_pool1d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    def of_a_row(setting: Any, for_rows: int) -> list[int]:
        return [for_rows, *(setting if isinstance(setting, list | tuple) else [setting])]

    kernel, step = of_a_row(kernel_size, 1), of_a_row(stride or kernel_size, 1)
    settings = kernel, step, of_a_row(padding, 0), of_a_row(dilation, 1), ceil_mode
    return torch.max_pool2d(input.unsqueeze(-2), *settings).squeeze(-2)


def _linspace(start: Any, end: Any, steps: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    share = torch.arange(steps, dtype=torch.float64, **options) / torch.sym_max(steps - 1, 1)
    return (start + (end - start) * share).to(dtype or torch.get_default_dtype())


def _bincount(input: Tensor, weights: Tensor | None = None, minlength: Any = 0) -> Tensor:
    """Takes `minlength` as the number of bins, so that the result's size is known. A call with a
    larger element, for which eager's result would be longer, fails on that index.
    """
    if input.dim() != 1 or input.is_floating_point() or input.dtype == torch.bool:
        raise ValueError("bincount takes a tensor of integers that has one dimension")
    if isinstance(minlength, int) and minlength <= 0:
        raise ValueError("bincount's size depends on data. Give a minlength above every element")
    if weights is None:
        weights = torch.ones_like(input, dtype=torch.int64)
    elif weights.dtype != torch.float32:
        weights = weights.double()
    return weights.new_zeros(minlength).index_add(0, input.long(), weights)


def _keeping_channels_last(convolve: Any) -> Any:
    """Keeps a convolution's result channels-last, as cuDNN does. The trace runs without cuDNN,
    where a GPU's convolution gives channels first.
    """

    def convolved(input: Tensor, weight: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result, rank = convolve(input, weight, *args, **kwargs), weight.dim()
        if result.dim() < rank or channels_last(rank) not in (order_of(input), order_of(weight)):
            return result
        wanted = torch.channels_last if rank == 4 else torch.channels_last_3d
        return result.contiguous(memory_format=wanted)

    return convolved


def _both_branches(pred: Any, true_fn: Any, false_fn: Any, operands: Any = ()) -> Any:
    """Replaces torch.cond by computing both branches, which PyTorch requires to have no effects."""
    if isinstance(pred, bool):
        return (true_fn if pred else false_fn)(*operands)
    taken = pred.reshape(()) if isinstance(pred, Tensor) else torch.scalar_tensor(pred)

    def chosen(a: Tensor, b: Tensor) -> Tensor:
        if a.shape != b.shape or a.dtype != b.dtype:
            raise ValueError("the branches of torch.cond must give the same shapes and types")
        return torch.where(taken.to(a.device, torch.bool), a, b)

    return tree_map(chosen, true_fn(*operands), false_fn(*operands))


def _is_declared_causal(mask: Any, is_causal: bool | None = None, size: Any = None) -> bool:
    """nn.Transformer reads the mask's values to detect a causal one. Applying it does as well."""
    return is_causal is True


def _symbolic(name: str) -> Callable[[Any], Any]:
    """The function `name` of math, for a SymInt or a SymFloat."""
    return lambda number: getattr(torch.sym_float(number), f"__sym_{name}__")()


def _log(number: Any, base: Any = math.e) -> Any:
    return math.log2(number) / math.log2(base)


def _on_sizes(plain: Callable[..., Any], symbolic: Callable[..., Any]) -> Callable[..., Any]:
    def function(*numbers: Any) -> Any:
        is_symbolic = any(isinstance(it, torch.SymInt | torch.SymFloat) for it in numbers)
        return (symbolic if is_symbolic else plain)(*numbers)

    return function


# The functions of math convert their arguments to floats, which would fix a dynamic size.
_SYMBOLIC_MATH: dict[str, Callable[..., Any]] = {
    **{name: _symbolic(name) for name in ("sqrt", "log2", "sin", "cos", "tanh")},
    "log": _log,
    "log10": lambda number: _log(number, 10),
    "log1p": lambda number: _log(number + 1),
    "exp": lambda number: math.e ** torch.sym_float(number),
    "pow": operator.pow,
}
_MATH = {name: _on_sizes(getattr(math, name), it) for name, it in _SYMBOLIC_MATH.items()}


def _random_(x: Tensor, *bounds: Any, **options: Any) -> Tensor:
    """PyTorch cannot trace the overload `random_.from`, whose name is a keyword of Python."""
    if len(bounds) == 2 and bounds[1] is not None:
        return x.copy_(torch.randint_like(x, *bounds))
    return x.random_(*bounds, **options)


@contextmanager
def plain_functions_substituted(is_dynamic: bool) -> Iterator[None]:
    """Replaces the functions that are plain Python, which no torch function mode intercepts."""
    with ExitStack() as stack:
        stack.enter_context(replaced_here(torch, "cond", _both_branches))
        stack.enter_context(
            replaced_here(transformer, "_detect_is_causal_mask", _is_declared_causal)
        )
        stack.enter_context(sliding_caches_counting_in_tensors(is_dynamic))
        for name, function in _MATH.items() if is_dynamic else ():
            stack.enter_context(replaced_here(math, name, function))
        yield


_CONVOLUTIONS = (torch.conv2d, torch.conv3d, torch.conv_transpose2d, torch.conv_transpose3d)
_ALWAYS = {
    **{each: _keeping_channels_last(each) for each in _CONVOLUTIONS},
    **RECURRENT_LAYERS,
    torch.bincount: _bincount,
    Tensor.bincount: _bincount,
    Tensor.random_: _random_,
    **dict.fromkeys((torch.narrow, Tensor.narrow), indexing.narrow),
    Tensor.__getitem__: indexing.get_item,
    Tensor.__setitem__: indexing.set_item,
}
# PyTorch's own versions of these would fix a dynamic size.
_IF_DYNAMIC = {
    functional.max_pool1d: _max_pool1d,
    torch.max_pool1d: _max_pool1d,
    torch.linspace: _linspace,
}


def substitute_for(func: Any, args: Any, kwargs: dict[str, Any], is_dynamic: bool) -> Any:
    if not is_dynamic:
        return _ALWAYS.get(func, func)
    return _ALWAYS.get(func) or dynamic_pool_for(func, args, kwargs) or _IF_DYNAMIC.get(func, func)
