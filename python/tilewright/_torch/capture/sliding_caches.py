"""The sliding-window layer of transformers' static cache, which counts its tokens in a Python int
and branches on that count. A trace would hold for one count only, so while a model is traced the
layer counts in its tensor `cumulative_length`, as the other static layers do.

A layer whose window is shorter than the cache becomes a ring: position p is in slot p % window.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from tilewright._torch.capture.threads import replaced_here

_OF_MASKS = ("prepare_padding_mask", "_ignore_causal_mask_sdpa")


@contextmanager
def sliding_caches_counting_in_tensors(is_dynamic: bool) -> Iterator[None]:
    """A trace with dynamic sizes must make the same calls at every length, so only another trace
    takes the shortcut for a single token.
    """
    caches = sys.modules.get("transformers.cache_utils")
    masks: Any = sys.modules.get("transformers.masking_utils")
    sliding: Any = getattr(caches, "StaticSlidingWindowLayer", object)
    with ExitStack() as stack:
        if all(hasattr(masks, it) for it in _OF_MASKS) and "is_croppable" in vars(sliding):
            methods: dict[str, Any] = {
                "get_seq_length": _get_seq_length,
                "get_mask_sizes": lambda layer, length: _mask_sizes(layer, length, is_dynamic),
                "update": lambda layer, k, v, *_, **__: _update(layer, k, v, is_dynamic),
            }
            for name, method in methods.items():
                stack.enter_context(replaced_here(sliding, name, method))
            pads, may_skip = _OF_MASKS
            stack.enter_context(replaced_here(masks, pads, _allowing_tensors(getattr(masks, pads))))
            # A trace never skips the mask, but asking compares a ring's size with the mask's.
            stack.enter_context(replaced_here(masks, may_skip, lambda *_, **__: False))
        yield


def _static(layer: Any) -> Any:
    """The layer's methods as a static layer with no window has them."""
    return super(sys.modules["transformers.cache_utils"].StaticSlidingWindowLayer, layer)


def _positions_in_ring(layer: Any, end: Tensor) -> Tensor:
    """The position in each slot once `end` tokens are written. An empty slot's is negative."""
    slots = torch.arange(layer.max_cache_len, device=end.device)
    return end - 1 - (end - 1 - slots) % layer.max_cache_len


def _get_seq_length(layer: Any) -> Any:
    if layer.cumulative_length_int > layer.max_cache_len:
        raise ValueError("the cache has slid past its window. Call its reset() before importing")
    return _static(layer).get_seq_length()


def _mask_sizes(layer: Any, length: Any, is_dynamic: bool) -> Any:
    """Returns the number of keys, and what to add to each key's index to get its position."""
    if layer.is_croppable:
        return _static(layer).get_mask_sizes(length)
    start = layer.cumulative_length
    end, is_written_first = start + length, not is_dynamic and length == 1
    positions = _positions_in_ring(layer, end if is_written_first else start)
    # An empty slot gets a position in the future, which the causal mask hides.
    positions = torch.where(positions < 0, end, positions)
    if not is_written_first:
        positions = torch.cat((positions, torch.arange(length, device=start.device) + start))
    return positions.shape[0], positions - torch.arange(positions.shape[0], device=start.device)


def _update(layer: Any, keys: Tensor, values: Tensor, is_dynamic: bool) -> Any:
    """Several new tokens would overwrite slots that the first of them still sees, so they attend to
    the old ring followed by themselves.
    """
    if layer.is_croppable:
        return _static(layer).update(keys, values)
    if not layer.is_initialized:
        layer.lazy_initialization(keys, values)
    start, length = layer.cumulative_length.clone(), keys.shape[-2]
    layer.cumulative_length.add_(length)

    def written(ring: Tensor, new: Tensor) -> Tensor:
        if not is_dynamic and length == 1:
            return ring.index_copy_(2, (start % layer.max_cache_len)[None], new)
        both, token = torch.cat((ring, new), 2), _positions_in_ring(layer, start + length) - start
        ring.copy_(torch.where(token[:, None] < 0, ring, new.index_select(2, token.clamp(min=0))))
        return both

    return written(layer.keys, keys), written(layer.values, values)


def _allowing_tensors(prepare: Any) -> Any:
    """transformers pads a 2-D attention mask up to the last position, which a ring knows only at
    run time. Only the empty slots' position can be past the mask, and by one.
    """

    def padded(mask: Tensor | None, length: Any, offset: Any) -> Any:
        if mask is not None and isinstance(offset, Tensor):
            return functional.pad(mask, (0, 1))
        return prepare(mask, length, offset)

    return padded
