"""Indexing by positions that are tensors: `x[i]` with a 0-d `i`, `x[i : i + n]` and `narrow`.

PyTorch's own trace would ask for the tensor's value, or give the slice a size that depends on it.
Here each becomes a view of a known size, so that a write through the view reaches `x`.
"""

import operator
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.experimental.proxy_tensor import get_proxy_mode, get_proxy_slot
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from tilewright._tensor.values import is_one

aten = torch.ops.aten
_INDEX_TYPES = (torch.int8, torch.int16, torch.int32, torch.int64)
_SIGNS = {aten.add.Tensor: 1, aten.sub.Tensor: -1}


def _is_from_data(position: Any) -> bool:
    if isinstance(position, Tensor):
        return position.dtype in _INDEX_TYPES and all(map(is_one, position.shape))
    return isinstance(position, torch.SymInt) and bool(free_unbacked_symbols(position))


def _split(position: Any) -> tuple[Any, Any]:
    """The position as the node of a tensor, if any, and a number that is added to that tensor."""
    if not isinstance(position, Tensor):
        return None, position
    slot = get_proxy_slot(position, get_proxy_mode().tracer, None)
    node, offset = slot.proxy.node if slot else position, 0
    while getattr(node, "target", None) in _SIGNS and not node.kwargs:
        other = node.args[1].meta["val"] if isinstance(node.args[1], Node) else node.args[1]
        if not isinstance(other, int | torch.SymInt):
            break
        node, offset = node.args[0], offset + _SIGNS[node.target] * other
    return node, offset


def _length(part: slice) -> Any:
    """The length of a slice whose two ends come from data and lie a known distance apart."""
    if not _is_from_data(part.start) or part.stop is None or part.step not in (None, 1):
        return None
    (base, start), (other, stop) = _split(part.start), _split(part.stop)
    return stop - start if base is other and not _is_from_data(stop - start) else None


def _as_tensor(position: Any, x: Tensor) -> Tensor:
    if isinstance(position, Tensor):
        return position if position.dtype == torch.int64 else position.long()
    return torch.full((), position, dtype=torch.int64, device=x.device)


def _window(x: Tensor, dim: int, start: Tensor, length: Any) -> Tensor:
    """A call fails if the window does not fit, since eager's result then has another size."""
    first = torch.where(start < 0, start + x.shape[dim], start).item()
    torch._check(first >= 0)
    torch._check(first + length <= x.shape[dim])
    return aten.slice.Tensor(x, dim, first, first + length)


def _slice(x: Tensor, dim: int, part: slice, length: Any) -> Tensor:
    start, stop = _as_tensor(part.start, x), _as_tensor(part.stop, x)
    # An end may have been changed in place. Also, x[-2:0] is empty.
    is_plain = (stop - start == length) & ((start < 0) == (stop < 0))
    return _window(x, dim, torch.where(is_plain, start, x.shape[dim] + 1), length)


def narrow(input: Tensor, dim: int, start: Any, length: Any) -> Tensor:
    if _is_from_data(start) and not _is_from_data(length):
        return _window(input, dim, _as_tensor(start, input), length)
    return torch.narrow(input, dim, start, length)


def _dimensions_taken(part: Any) -> int:
    if isinstance(part, Tensor) and part.dtype in (torch.bool, torch.uint8):
        return int(part.dim())
    return int(part is not None and part is not ... and not isinstance(part, bool))


def _resolved(x: Tensor, key: Any) -> tuple[Tensor, Any]:
    """A view of `x` and a key for it that together mean `x[key]`. The key has no 0-d tensor."""
    parts = [*key] if isinstance(key, tuple) else [key]
    taken = [*map(_dimensions_taken, parts)]
    view = x
    for n, part in enumerate(parts):
        is_from_end = any(each is ... for each in parts[:n])
        dim = -sum(taken[n:]) if is_from_end else sum(taken[:n])
        if isinstance(part, slice) and (length := _length(part)) is not None:
            view, parts[n] = _slice(view, dim, part, length), slice(None)
        elif _is_from_data(part) and getattr(part, "ndim", 0) == 0:
            position = part.item() if isinstance(part, Tensor) else part
            view, parts[n] = view.select(dim, position).unsqueeze(dim), 0
    return (x, key) if view is x else (view, tuple(parts))


def get_item(x: Tensor, key: Any) -> Tensor:
    return operator.getitem(*_resolved(x, key))


def set_item(x: Tensor, key: Any, value: Any) -> None:
    operator.setitem(*_resolved(x, key), value)
