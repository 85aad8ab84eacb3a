"""What a call needs from NumPy and from PyTorch. PyTorch is used only if the caller imported it."""

import functools
import sys
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from tilewright.errors import ArgumentError

HOST = -1
"""In place of a GPU's number."""

ALIGNMENT = 16

_TYPE_NAMES = {
    "bool": "bool",
    "u8": "uint8",
    "i8": "int8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
}

Order = tuple[int, ...] | None
"""A tensor's axes from outermost to contiguous, or None for row-major."""


class Framework(Protocol):
    def gpu_of(self, tensor: Any) -> int: ...

    def stream(self, gpu: int) -> int: ...

    def view(self, tensor: Any) -> object:
        """The tensor as _runtime takes it."""

    def conform(self, tensor: Any, order: Order) -> Any:
        """The tensor itself if it is dense in that order and aligned, else a copy that is."""

    def copy(self, tensor: Any, order: Order) -> Any: ...

    def empty(self, shape: Sequence[int], type_name: str, order: Order, gpu: int) -> Any: ...

    def is_writable(self, tensor: Any) -> bool: ...

    def assign(self, target: Any, source: Any) -> None: ...


def _inverse(order: tuple[int, ...]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


class _NumPy:
    def gpu_of(self, tensor: Any) -> int:
        return HOST

    def stream(self, gpu: int) -> int:
        return 0

    def view(self, tensor: Any) -> object:
        return tensor

    def conform(self, tensor: Any, order: Order) -> Any:
        if order and len(order) != tensor.ndim:
            return tensor  # The runtime refuses it.
        stored = tensor.transpose(order) if order else tensor
        fits = isinstance(tensor, np.ndarray) and stored.flags.c_contiguous
        return tensor if fits and stored.ctypes.data % ALIGNMENT == 0 else self.copy(tensor, order)

    def copy(self, tensor: Any, order: Order) -> Any:
        if not order:
            return np.array(tensor, order="C")
        return np.array(tensor.transpose(order), order="C").transpose(_inverse(order))

    def empty(self, shape: Sequence[int], type_name: str, order: Order, gpu: int) -> Any:
        dtype = _numpy_type(type_name)
        if not order:
            return np.empty(shape, dtype)
        return np.empty([shape[axis] for axis in order], dtype).transpose(_inverse(order))

    def is_writable(self, tensor: Any) -> bool:
        return bool(tensor.flags.writeable)

    def assign(self, target: Any, source: Any) -> None:
        target[...] = source


@functools.cache
def _numpy_type(name: str) -> Any:
    if name != "bf16":
        return np.dtype(_TYPE_NAMES[name])
    try:
        import ml_dtypes
    except ImportError:
        raise ArgumentError(
            "NumPy has no bfloat16 of its own. Install ml_dtypes, or pass PyTorch tensors."
        ) from None
    return np.dtype(ml_dtypes.bfloat16)


class _PyTorch:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._types = {ours: getattr(torch, theirs) for ours, theirs in _TYPE_NAMES.items()}
        # Spares making a torch.cuda.Stream at each call.
        self._raw_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)

    def gpu_of(self, tensor: Any) -> int:
        return int(tensor.get_device()) if tensor.is_cuda else HOST

    def stream(self, gpu: int) -> int:
        if gpu == HOST:
            return 0
        if self._raw_stream:
            return int(self._raw_stream(gpu))
        return int(self._torch.cuda.current_stream(gpu).cuda_stream)

    def view(self, tensor: Any) -> object:
        return self._torch.utils.dlpack.to_dlpack(tensor)

    def conform(self, tensor: Any, order: Order) -> Any:
        if tensor.layout != self._torch.strided or not (tensor.is_cuda or tensor.is_cpu):
            raise ArgumentError(
                f"is a {tensor.layout} tensor on {tensor.device}, "
                "but expected a strided one on the CPU or a CUDA GPU."
            )
        if order and len(order) != tensor.ndim:
            return tensor  # The runtime refuses it.
        stored = tensor.permute(order) if order else tensor
        fits = stored.is_contiguous() and stored.data_ptr() % ALIGNMENT == 0
        return tensor if fits and not tensor.is_neg() else self.copy(tensor, order)

    def copy(self, tensor: Any, order: Order) -> Any:
        stored = tensor.detach().permute(order) if order else tensor.detach()
        copied = stored.clone(memory_format=self._torch.contiguous_format)
        return copied.permute(_inverse(order)) if order else copied

    def empty(self, shape: Sequence[int], type_name: str, order: Order, gpu: int) -> Any:
        dtype, device = self._types[type_name], self._device(gpu)
        if not order:
            return self._torch.empty(shape, dtype=dtype, device=device)
        return self._torch.empty_permuted(shape, order, dtype=dtype, device=device)

    def _device(self, gpu: int) -> Any:
        return "cpu" if gpu == HOST else self._torch.device("cuda", gpu)

    def is_writable(self, tensor: Any) -> bool:
        return True

    def assign(self, target: Any, source: Any) -> None:
        target.detach().copy_(source)


NUMPY: Framework = _NumPy()
_by_type: dict[type, Framework] = {np.ndarray: NUMPY}


@functools.cache
def _pytorch() -> Framework:
    return _PyTorch(sys.modules["torch"])


def framework_of(tensor: object) -> Framework:
    """Raises an ArgumentError whose text is to follow the argument's name."""
    kind = type(tensor)
    if kind not in _by_type:
        if isinstance(tensor, np.ndarray | np.generic):
            _by_type[kind] = NUMPY
        elif "torch" in sys.modules and isinstance(tensor, sys.modules["torch"].Tensor):
            _by_type[kind] = _pytorch()
        else:
            raise ArgumentError(
                f"is a {kind.__name__}, but expected a NumPy array or a PyTorch tensor."
            )
    return _by_type[kind]
