"""Takes the tensors of any framework that has `__dlpack__`, and gives results back to it.

On a GPU, a call tells each argument which stream it will use, and the argument's framework makes
that stream wait for the argument. The protocol has no way to say when the call has finished with an
argument, so a call waits for its stream before it returns. CuPy needs no wait, since a call uses
its current stream and its allocator.
"""

import functools
import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tilewright import _runtime
from tilewright._library.frameworks import ALIGNMENT, Framework, Order, inverse
from tilewright._library.overlap import Footprint
from tilewright._library.views import COMPLEX, CUDA, HOST, REAL, View, allocated, row_major, view_in
from tilewright.errors import ArgumentError

_TYPES: dict[str, tuple[int, int]] = _runtime.dlpack_types()
_DEVICES = {HOST: HOST, 3: HOST, CUDA: CUDA, 13: CUDA}  # Pinned and managed memory count too.
_LEGACY_STREAM = 1
_IMMUTABLE = ("jax", "tensorflow")
"""The frameworks whose arrays must never change, although their capsules do not say so."""


class _DLPack:
    def __init__(self, namespace: Any) -> None:
        """`namespace` is the framework's module, if it has one with `from_dlpack`."""
        self._namespace = namespace
        self.name = namespace.__name__.partition(".")[0] if namespace else "DLPack"
        self.native = _runtime.through_dlpack(self)

    def stream(self, gpu: int) -> int:
        return 0

    def empty(self, shape: Any, strides: Any, type_name: str, device: tuple[int, int]) -> View:
        return replace(self._allocated(shape, _TYPES[type_name], device), strides=strides)

    def conform(self, tensor: Any, order: Order) -> Any:
        view = self._view(tensor)
        if view.dtype not in _TYPES.values():
            kind = getattr(tensor, "dtype", view.dtype)
            raise ArgumentError(f"has type {kind}, which Tilewright lacks. Convert it.")
        axes = order or tuple(range(len(view.shape)))
        if len(axes) != len(view.shape):
            return view  # The runtime reports the wrong rank.
        stored = view.permuted(axes)
        if stored.is_dense() and view.address % ALIGNMENT == 0:
            return view
        return self._dense_copy(stored).permuted(inverse(axes))

    def raw(self, tensor: Any) -> tuple[str, Any]:
        view = self._view(tensor)
        view = self.conform(self.as_pairs(view, False) if view.dtype[0] == COMPLEX else view, None)
        name = next(name for name, dtype in _TYPES.items() if dtype == view.dtype)
        if view.device[0] == HOST:
            return name, view.bits()
        bits = np.empty(view.shape, f"u{view.itemsize}")
        self._copy(view.device[1], bits.ctypes.data, view.address, bits.nbytes)
        return name, bits

    def as_pairs(self, tensor: Any, is_written: bool) -> Any:
        view = self._view(tensor)
        if view.dtype[0] != COMPLEX:
            raise ArgumentError("is real, but the model was imported with a complex tensor.")
        strides = (*(2 * stride for stride in view.strides), 1)
        return replace(
            view, dtype=(REAL, view.dtype[1] // 2), shape=(*view.shape, 2), strides=strides
        )

    def as_complex(self, pairs: Any) -> Any:
        view = self.conform(pairs, None)
        shape = view.shape[:-1]
        dtype = (COMPLEX, 2 * view.dtype[1])
        return self._tensor(replace(view, dtype=dtype, shape=shape, strides=row_major(shape)))

    def footprint(self, tensor: Any) -> Footprint:
        return self._view(tensor).footprint()

    def is_writable(self, tensor: Any) -> bool:
        return self._view(tensor).is_writable

    def assign(self, target: Any, source: Any) -> None:
        view = self._view(target)
        if view.address == source.address:
            return
        if view.device[0] == HOST:
            view.bits()[...] = source.bits()
        else:
            self._tensor(view)[...] = self._tensor(source)

    def delivered(self, results: Sequence[Any]) -> Sequence[Any]:
        if results and results[0].device[0] == CUDA:
            self._finish(results[0].device[1])
        # A result with no framework is new. Any other stands for one of the caller's tensors.
        return [it if it.framework else self._tensor(it) for it in results]

    def beside(self, tensor: Any, array: Any) -> Any:
        dtype = view_in(array.__dlpack__()).dtype
        view = self._allocated(array.shape, dtype, self._view(tensor).device)
        if view.device[0] == HOST:
            view.bits()[...] = array.view(f"u{array.itemsize}")
        else:
            self._copy(view.device[1], view.address, array.ctypes.data, array.nbytes)
        return replace(view, framework=self)

    def refuse_backward(
        self, name: str, inputs: Sequence[Any], written: list[Any], trains: bool
    ) -> None:
        pass

    def _view(self, tensor: Any) -> View:
        if isinstance(tensor, View):
            return tensor if tensor.framework else replace(tensor, framework=self)
        try:
            kind, number = tensor.__dlpack_device__()
            if kind not in _DEVICES:
                raise BufferError(f"it is on a device of DLPack type {int(kind)}")
            stream = (self.stream(number) or _LEGACY_STREAM) if _DEVICES[kind] == CUDA else None
            try:
                capsule = tensor.__dlpack__(stream=stream, max_version=(1, 0))
            except TypeError:  # The framework is older than DLPack 1.0.
                capsule = tensor.__dlpack__(stream=stream)
            view = replace(view_in(capsule), framework=self)
        except Exception as error:
            reason = str(error).strip().partition("\n")[0]
            raise ArgumentError(
                f"is a {type(tensor).__name__} that DLPack cannot give: {reason:.200}"
            ) from None
        return replace(view, is_writable=False) if self.name in _IMMUTABLE else view

    def _tensor(self, view: View) -> Any:
        """The view as a tensor of the framework. Some take only a row-major one, so the framework
        transposes that itself.
        """
        if self._namespace is None:
            return view
        order = view.order
        if order == sorted(order) or not hasattr(self._namespace, "permute_dims"):
            dense = replace(view, strides=row_major(view.shape)) if view.is_dense() else view
            return self._namespace.from_dlpack(dense)
        stored = self._tensor(view.permuted(order))
        return self._namespace.permute_dims(stored, tuple(inverse(order)))

    def _allocated(self, shape: Any, dtype: tuple[int, int], device: tuple[int, int]) -> View:
        return allocated(shape, dtype, device)

    def _dense_copy(self, view: View) -> View:
        if view.device[0] == HOST:
            copy = replace(self._allocated(view.shape, view.dtype, view.device), framework=self)
            copy.bits()[...] = view.bits()
            return copy
        if not hasattr(self._namespace, "stack"):
            raise ArgumentError("is strided or misaligned. Pass a dense copy of it.")
        self._finish(view.device[1])
        flat = self._namespace.stack([self._namespace.reshape(self._tensor(view), (-1,))])
        return replace(self._view(flat), shape=view.shape, strides=row_major(view.shape))

    def _copy(self, gpu: int, to: int, source: int, size: int) -> None:
        _runtime.copy_and_wait(gpu, self.stream(gpu), to, source, size)

    def _finish(self, gpu: int) -> None:
        """Makes the call's work so far visible to the framework."""
        self._copy(gpu, 0, 0, 0)


class _CuPy(_DLPack):
    def stream(self, gpu: int) -> int:
        return int(self._namespace.cuda.get_current_stream(gpu).ptr)

    def _allocated(self, shape: Any, dtype: tuple[int, int], device: tuple[int, int]) -> View:
        with self._namespace.cuda.Device(device[1]):
            memory = self._namespace.cuda.alloc(math.prod(shape) * dtype[1] // 8)
        return View(memory.ptr, device, dtype, shape, row_major(shape), True, memory)

    def _finish(self, gpu: int) -> None:
        pass


@functools.cache
def _framework_in(namespace: Any) -> Framework:
    is_cupy = getattr(namespace, "__name__", "") == "cupy"
    return _CuPy(namespace) if is_cupy else _DLPack(namespace)


def framework_of(tensor: Any) -> Framework:
    """The framework is the tensor's array namespace, or else the package that defines its class."""
    if isinstance(tensor, View):
        return tensor.framework or _framework_in(None)
    if hasattr(tensor, "__array_namespace__"):
        namespace = tensor.__array_namespace__()
    else:
        packages = (it.__module__.partition(".")[0] for it in type(tensor).__mro__)
        modules = (sys.modules.get(name) for name in packages)
        namespace = next((it for it in modules if hasattr(it, "from_dlpack")), None)
    return _framework_in(namespace if hasattr(namespace, "from_dlpack") else None)
