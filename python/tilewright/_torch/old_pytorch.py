"""Keeps the size of a slice a formula of the Dims where PyTorch would take it for data."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest import mock

from torch._subclasses import fake_impls
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols


def guarding_slices() -> AbstractContextManager[Any]:
    """PyTorch 2.11 gives up on a bound that may lie outside its tensor, as in `table[:n]`.

    Comparing the two adds guards instead, which are then proved, checked or refused like any other.
    """
    theirs = getattr(fake_impls, "_compute_slice_index", None)
    if theirs is None:
        return nullcontext()

    def position(size: Any, index: Any) -> Any:
        found = theirs(size, index)
        if found is not None or has_free_unbacked_symbols((size, index)):
            return found
        if index >= 0:
            return index if index <= size else size
        return index + size if index >= -size else 0

    return mock.patch.object(fake_impls, "_compute_slice_index", position)
