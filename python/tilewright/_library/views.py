"""A description of any tensor's memory, as DLPack gives it. A View is itself a DLPack tensor."""

import math
import types
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tilewright import _runtime
from tilewright._library.overlap import Footprint

HOST, CUDA = 1, 2
"""DLPack's codes for the kinds of device."""
REAL, COMPLEX = 2, 5
"""DLPack's codes for two kinds of element."""

_ALIGNMENT = 256
"""DLPack asks for this many bytes, and JAX copies a tensor that has too few."""


@dataclass(frozen=True, eq=False)
class View:
    address: int
    device: tuple[int, int]
    dtype: tuple[int, int]
    """DLPack's code for the kind of element, and its bits."""
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """They count elements."""
    is_writable: bool
    owner: Any
    """What keeps the memory alive."""
    framework: Any = None
    """The framework of the tensor that it stands for, or that it will become."""

    def __dlpack__(self, *, max_version: tuple[int, int] | None = None, **_: object) -> Any:
        """The stream is ignored, since a call hands out a View only once its work is done."""
        return _runtime.capsule_of(self, max_version is not None and max_version[0] >= 1)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device

    @property
    def itemsize(self) -> int:
        return self.dtype[1] // 8

    @property
    def order(self) -> list[int]:
        """The axes, from the outermost to the contiguous one."""
        if self.is_dense():
            return list(range(len(self.shape)))
        return sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis])

    def is_dense(self) -> bool:
        """Whether it is row-major, with no gaps."""
        axes = zip(self.shape, self.strides, row_major(self.shape), strict=True)
        return 0 in self.shape or all(extent == 1 or got == want for extent, got, want in axes)

    def permuted(self, axes: Sequence[int]) -> "View":
        shape, strides = (tuple(it[axis] for axis in axes) for it in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def footprint(self) -> Footprint:
        strides = tuple(self.itemsize * stride for stride in self.strides)
        return Footprint(str(self.device), self.address, self.shape, strides, self.itemsize)

    def bits(self) -> Any:
        """The elements of a tensor on the host, as a NumPy array of integers over its memory."""
        if 0 in self.shape:
            return np.empty(self.shape, f"u{self.itemsize}")
        interface = {
            "version": 3,
            "data": (self.address, not self.is_writable),
            "typestr": f"<u{self.itemsize}",
            "shape": self.shape,
            "strides": self.footprint().strides,
        }
        return np.asarray(types.SimpleNamespace(__array_interface__=interface, view=self))


def view_in(capsule: Any) -> View:
    """The tensor in a DLPack capsule, which stays valid for as long as the capsule lives."""
    address, device, dtype, shape, strides, is_writable = _runtime.read_capsule(capsule)
    return View(address, device, dtype, shape, strides, is_writable, capsule)


def row_major(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def allocated(shape: tuple[int, ...], dtype: tuple[int, int], device: tuple[int, int]) -> View:
    """A new row-major tensor, in memory that belongs to no framework."""
    size = math.prod(shape) * dtype[1] // 8
    if device[0] == HOST:
        owner: Any = np.empty(size + _ALIGNMENT, np.uint8)
        address = owner.ctypes.data + -owner.ctypes.data % _ALIGNMENT
    else:
        owner = _runtime.GpuMemory(device[1], size)
        address = owner.address
    return View(address, device, dtype, shape, row_major(shape), True, owner)
