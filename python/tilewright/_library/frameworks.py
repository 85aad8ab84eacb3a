"""Checks and copies tensors that a call cannot take as they are. It never imports PyTorch."""

import ctypes
import functools
import hashlib
import sys
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from tilewright import _runtime
from tilewright._library.overlap import Footprint
from tilewright.errors import ArgumentError

ALIGNMENT = 16
_MANY_BYTES = 1 << 20

TYPE_NAMES = {
    "bool": "bool",
    "u8": "uint8",
    "i8": "int8",
    "u16": "uint16",
    "i16": "int16",
    "u32": "uint32",
    "i32": "int32",
    "i64": "int64",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
}

_OUR_TYPE_NAMES = {theirs: ours for ours, theirs in TYPE_NAMES.items()}

Order = tuple[int, ...] | None
"""A tensor's axes from outermost to contiguous, or None for row-major."""


class Framework(Protocol):
    """NumPy, PyTorch, or any other through DLPack. The caller puts the argument's name in front of
    each ArgumentError.
    """

    name: str
    native: Any
    """Its Framework in python/runtime_bindings/frameworks.h."""

    def conform(self, tensor: Any, order: Order) -> Any:
        """Returns the tensor if it is aligned and dense in `order`, or else such a copy."""

    def raw(self, tensor: Any) -> tuple[str, Any]:
        """Returns its type's name, such as 'f16', and its bits as a NumPy integer array."""

    def as_pairs(self, tensor: Any, is_written: bool) -> Any:
        """Views a complex tensor as a real one with a last dimension of 2."""

    def as_complex(self, pairs: Any) -> Any:
        """The inverse of `as_pairs`."""

    def footprint(self, tensor: Any) -> Footprint: ...

    def is_writable(self, tensor: Any) -> bool: ...

    def assign(self, target: Any, source: Any) -> None: ...

    def delivered(self, results: Sequence[Any]) -> Sequence[Any]:
        """Turns the results of a call, which it has just launched, into the framework's tensors."""

    def beside(self, tensor: Any, array: Any) -> Any:
        """A NumPy array as an argument for a call on `tensor`, on that tensor's device."""

    def refuse_backward(
        self, name: str, inputs: Sequence[Any], written: list[Any], trains: bool
    ) -> None:
        """Makes backward raise when it reaches `written`, if a gradient should flow on from there.

        That is so if a tensor of `inputs` or `written` requires a gradient, or if `trains` says
        that a weight does.
        """


def inverse(order: Sequence[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


@functools.cache
def numpy_type(name: str) -> Any:
    if name not in ("bf16", "f8e4m3", "f8e5m2"):
        return np.dtype(TYPE_NAMES[name])
    try:
        import ml_dtypes
    except ImportError:
        raise ArgumentError(
            f"NumPy has no {TYPE_NAMES[name]} of its own. Install ml_dtypes, or pass PyTorch "
            "tensors."
        ) from None
    return np.dtype(getattr(ml_dtypes, TYPE_NAMES[name]))


def _refuse_a_mask(array: Any) -> None:
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        raise ArgumentError("is a masked array, whose mask would be lost. Fill it first.")


def _not_complex(tensor: Any) -> ArgumentError:
    return ArgumentError(f"has type {tensor.dtype}, but the model was imported with a complex one.")


class _NumPy:
    name, native = "NumPy", _runtime.numpy()

    def conform(self, tensor: Any, order: Order) -> Any:
        _refuse_a_mask(tensor)
        if order and len(order) != tensor.ndim:
            return np.asarray(tensor)  # The runtime reports the wrong rank.
        stored = tensor.transpose(order) if order else tensor
        fits = isinstance(tensor, np.ndarray) and stored.flags.c_contiguous
        if fits and stored.ctypes.data % ALIGNMENT == 0:
            return tensor
        copied = np.array(stored, order="C")
        return copied.transpose(inverse(order)) if order else copied

    def raw(self, tensor: Any) -> tuple[str, Any]:
        _refuse_a_mask(tensor)
        if (name := _OUR_TYPE_NAMES.get(str(tensor.dtype))) is None:
            raise ArgumentError(f"has type {tensor.dtype}, which Tilewright lacks. Convert it.")
        return name, np.require(tensor, requirements={"A", "E"}).view(f"u{tensor.itemsize}")

    def as_pairs(self, tensor: Any, is_written: bool) -> Any:
        _refuse_a_mask(tensor)
        if tensor.dtype.kind != "c":
            raise _not_complex(tensor)
        return np.asarray(tensor)[..., np.newaxis].view(tensor.real.dtype)

    def as_complex(self, pairs: Any) -> Any:
        if pairs.itemsize < 4:
            raise ArgumentError("NumPy has no complex type of 16-bit parts. Pass PyTorch tensors.")
        return pairs.view(f"c{2 * pairs.itemsize}")[..., 0]

    def footprint(self, tensor: Any) -> Footprint:
        array = np.asarray(tensor)
        return Footprint("cpu", array.ctypes.data, array.shape, array.strides, array.itemsize)

    def is_writable(self, tensor: Any) -> bool:
        return bool(tensor.flags.writeable)

    def assign(self, target: Any, source: Any) -> None:
        target[...] = source

    def delivered(self, results: Sequence[Any]) -> Sequence[Any]:
        return results

    def beside(self, tensor: Any, array: Any) -> Any:
        return array

    def refuse_backward(
        self, name: str, inputs: Sequence[Any], written: list[Any], trains: bool
    ) -> None:
        pass


class _PyTorch:
    """Its attributes are also how python/runtime_bindings/frameworks.cpp reaches PyTorch."""

    name = "PyTorch"
    native: Any = None

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self.tensor_type, self.parameter_type = torch.Tensor, torch.nn.Parameter
        self.dtypes = {ours: getattr(torch, theirs) for ours, theirs in TYPE_NAMES.items()}
        shim = ctypes.CDLL(torch._C.__file__)
        self.storage_offset, self.storage_bytes = (
            ctypes.cast(function, ctypes.c_void_p).value
            for function in (shim.aoti_torch_get_storage_offset, shim.aoti_torch_get_storage_size)
        )
        self.exchange = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
        self.to_dlpack = torch.utils.dlpack.to_dlpack
        self.is_grad_enabled = torch.is_grad_enabled
        self.is_tracing, self.count_modes = torch._C._is_tracing, torch._C._len_torch_dispatch_stack
        self.forward_mode = torch.autograd.forward_ad
        self.current_gpu = getattr(torch._C, "_cuda_getDevice", torch.cuda.current_device)
        # Inductor's allocation functions take a third of the time of torch.empty.
        quick = getattr(getattr(torch._C, "_dynamo", None), "guards", None)
        on_cpu, on_gpu = (functools.partial(self.empty_on, it) for it in ("cpu", "cuda"))
        self.empty_on_cpu = getattr(quick, "_empty_strided_cpu", on_cpu)
        self.empty_on_current_gpu = getattr(quick, "_empty_strided_cuda", on_gpu)

    def empty_on(self, device: int | str, shape: Any, strides: Any, dtype: Any) -> Any:
        return self._torch.empty_strided(shape, strides, dtype=dtype, device=device)

    def stream(self, gpu: int) -> int:
        return int(self._torch.cuda.current_stream(gpu).cuda_stream)

    def note_written(self, tensor: Any) -> None:
        """Bumps the tensor's version, so that autograd notices if it has saved the tensor."""
        if not tensor.is_inference():
            self._torch.autograd.graph.increment_version(tensor)

    def _check(self, tensor: Any) -> None:
        if tensor.layout != self._torch.strided or not (tensor.is_cuda or tensor.is_cpu):
            raise ArgumentError(
                f"is a {tensor.layout} tensor on {tensor.device}, "
                "but expected a strided one on the CPU or a CUDA GPU."
            )
        if tensor.dtype not in self.dtypes.values():
            raise ArgumentError(f"has type {tensor.dtype}, which Tilewright lacks. Convert it.")
        is_wrapped = self._torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        dispatch = type(tensor).__torch_dispatch__
        if is_wrapped or tensor.is_nested or dispatch is not self.tensor_type.__torch_dispatch__:
            raise ArgumentError(
                f"is a {type(tensor).__name__} that is nested, traced or transformed, and has no "
                "memory of its own. Pass a plain tensor."
            )

    def _check_storage(self, tensor: Any) -> None:
        if tensor.numel() == 0:
            return
        storage, span = tensor.untyped_storage(), self.footprint(tensor).span()
        if span.start == tensor.storage_offset() * tensor.itemsize or span.start == 0:
            raise ArgumentError("has no data: its storage was freed, or never existed.")
        if span.stop > storage.data_ptr() + storage.nbytes():
            raise ArgumentError(
                f"reaches past its storage, which was shrunk to {storage.nbytes()} bytes."
            )

    def _check_unrecorded(self, tensor: Any) -> None:
        """PyTorch does not see a call, so a trace would hold its result as a constant."""
        proxy = self._torch._C._TorchDispatchModeKey.PROXY
        if self.is_tracing() or self._torch._C._get_dispatch_mode(proxy) is not None:
            raise ArgumentError(
                "is being traced, and the trace would miss this call. Register the library with "
                "tw.custom_op, and call that."
            )
        if self.forward_mode.unpack_dual(tensor).tangent is not None:
            raise ArgumentError("has a tangent, but a library computes no gradient. Detach it.")

    def conform(self, tensor: Any, order: Order) -> Any:
        self._check(tensor)
        self._check_unrecorded(tensor)
        self._check_storage(tensor)
        if order and len(order) != tensor.ndim:
            return tensor  # The runtime reports the wrong rank.
        stored = tensor.detach().permute(order) if order else tensor.detach()
        if stored.is_contiguous() and stored.data_ptr() % ALIGNMENT == 0 and not tensor.is_neg():
            return tensor
        copied = stored.clone(memory_format=self._torch.contiguous_format)
        return copied.permute(inverse(order)) if order else copied

    def as_pairs(self, tensor: Any, is_written: bool) -> Any:
        if not tensor.is_complex():
            raise _not_complex(tensor)
        if is_written and tensor.is_conj():
            raise ArgumentError("is written, but is a lazy conjugate. Call resolve_conj() first.")
        return self._torch.view_as_real(tensor.resolve_conj())

    def as_complex(self, pairs: Any) -> Any:
        return self._torch.view_as_complex(pairs)

    def raw(self, tensor: Any) -> tuple[str, Any]:
        if tensor.is_complex():  # An imported model holds a complex weight as pairs.
            tensor = self.as_pairs(tensor, is_written=False)
        self._check(tensor)
        self._check_storage(tensor)
        if tensor.is_cuda and self._torch.cuda.is_current_stream_capturing():
            raise ArgumentError("cannot be read while the stream is captured. Set it before.")
        bits = tensor.detach().resolve_neg().view(self.dtypes[f"i{8 * tensor.itemsize}"])
        if bits.is_cuda and bits.nbytes > _MANY_BYTES and bool(bits.amin() == bits.amax()):
            bits = bits[(0,) * bits.ndim].cpu().expand(bits.shape)  # An empty KV cache, say.
        name = _OUR_TYPE_NAMES[str(tensor.dtype).removeprefix("torch.")]
        return name, bits.cpu().numpy()

    def footprint(self, tensor: Any) -> Footprint:
        strides = tuple(tensor.itemsize * stride for stride in tensor.stride())
        shape = tuple(tensor.shape)
        return Footprint(str(tensor.device), tensor.data_ptr(), shape, strides, tensor.itemsize)

    def is_writable(self, tensor: Any) -> bool:
        return True

    def assign(self, target: Any, source: Any) -> None:
        with self._torch.inference_mode(target.is_inference()):
            target.detach().copy_(source)

    def delivered(self, results: Sequence[Any]) -> Sequence[Any]:
        return results

    def beside(self, tensor: Any, array: Any) -> Any:
        return self._torch.from_numpy(array).to(tensor.device)

    def refuse_backward(
        self, name: str, inputs: Sequence[Any], written: list[Any], trains: bool
    ) -> None:
        tracked = [tensor for tensor in (*inputs, *written) if tensor.requires_grad]
        if not ((tracked or trains) and self.is_grad_enabled()):
            return
        # The library holds a copy of the weights, so a leaf of our own stands for them.
        sources = tracked or [self._trainable]
        for tensor in written:
            if tensor.is_floating_point() and not tensor.is_inference() and not _is_trained(tensor):
                self._without_gradient.apply(tensor, name, *sources)

    @functools.cached_property
    def _trainable(self) -> Any:
        return self._torch.empty(0, requires_grad=True)

    @functools.cached_property
    def _without_gradient(self) -> Any:
        def forward(context: Any, written: Any, name: str, *tracked: Any) -> Any:
            context.library = name
            context.mark_dirty(written)
            return written

        def backward(context: Any, *gradients: Any) -> None:
            raise ArgumentError(
                f"{context.library} computes no gradient, but an input or a weight requires one. "
                "Call it under torch.no_grad(), or register it as a custom op with a backward."
            )

        members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        return type("Tilewright", (self._torch.autograd.Function,), members)


def _is_trained(tensor: Any) -> bool:
    """Whether it is a trainable leaf or a view of one, which an optimiser step may write."""
    base = tensor if tensor._base is None else tensor._base
    return bool(base.is_leaf and base.requires_grad)


NUMPY: Framework = _NumPy()


@functools.cache
def _pytorch() -> Framework:
    description = _PyTorch(sys.modules["torch"])
    _runtime.use_pytorch(description)
    description.native = _runtime.pytorch()
    return description


def meet_pytorch() -> None:
    """Registers PyTorch with the runtime if it is imported, so a first call takes the fast path."""
    if sys.modules.get("torch") is not None:
        _pytorch()


def framework_of(tensor: object) -> Framework:
    if isinstance(tensor, np.ndarray | np.generic):
        return NUMPY
    if sys.modules.get("torch") is not None and isinstance(tensor, sys.modules["torch"].Tensor):
        return _pytorch()
    if hasattr(tensor, "__dlpack__") and not isinstance(tensor, type):
        from tilewright._library import dlpack

        return dlpack.framework_of(tensor)
    kind = type(tensor).__name__
    article = "an" if kind[0] in "aeiouAEIOU" else "a"
    raise ArgumentError(
        f"is {article} {kind}, but expected a NumPy array, a PyTorch tensor or another tensor with "
        "__dlpack__."
    )


def digest_of(tensor: Any) -> str:
    """A hash of the tensor's elements."""
    _, bits = framework_of(tensor).raw(tensor)
    return hashlib.sha256(bits.tobytes()).hexdigest()
